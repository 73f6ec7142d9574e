package activities

import (
	"context"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/temporal"
	"go.uber.org/zap"

	"github.com/belay/belay/activities/internal/finish"
	"github.com/belay/belay/activities/internal/modelcall"
	"github.com/belay/belay/activities/internal/runenv"
	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/activities/internal/toolcall"
	"github.com/belay/belay/activities/internal/turn"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/telemetry"
	"github.com/belay/belay/internal/testkit/storetest"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// These tests hold attempts at one step in an order that Temporal brings about
// only when a worker is frozen.

const (
	key       = runid.Key("acme/run")
	estimated = 100
)

// provider is a model that answers with a function.
type provider func(context.Context) (model.Reply, error)

func (provider) Capabilities(context.Context, string) (model.Capabilities, error) {
	return model.Capabilities{Tools: true}, nil
}

func (p provider) Generate(ctx context.Context, _ model.Request, _ func(string)) (model.Reply, error) {
	return p(ctx)
}

func costing(input int) model.Reply {
	return model.Reply{Message: model.NewMessage(model.Assistant, "Done."), Stop: model.Complete, Usage: &model.Usage{InputTokens: input}}
}

// begun is a run that has taken its first step. A token costs it a cent, and its
// first call reserves all of its budget.
type begun struct {
	*testing.T
	worker *runenv.Worker
}

func begin(t *testing.T, def harness.Definition, p provider) begun {
	t.Parallel()
	def.ID, def.Budgets = "test", budgets.Limits{Tokens: new(1000), ModelCalls: new(1)}
	def.Context.Estimate = func(model.Request) int { return estimated }
	def.Models = map[string]harness.Model{harness.MainRole: {Name: "own/model", Price: &budgets.Price{Input: 10_000 * budgets.Dollar}}}
	recorder, err := telemetry.New(nil, nil)
	require.NoError(t, err)
	r := begun{t, runenv.NewWorker(Config{
		Store: storetest.Open(t, storetest.SQLite(t)), Logger: zap.NewNop(), Telemetry: recorder, HeartbeatTimeout: time.Minute,
		Harnesses: map[string]harness.Definition{def.ID: def}, Providers: map[string]model.Provider{"own": p},
	})}
	t.Cleanup(r.worker.Close)

	require.NoError(t, r.worker.Store.CreateRun(t.Context(), store.NewRun{
		Key: key, Identity: harness.Identity{Tenant: key.Tenant(), User: "ann", Session: "s"},
		Spec: store.Spec{Harness: def.ID, Input: model.NewMessage(model.User, "Do the task.").Parts, Settings: store.Settings{Approve: approvals.AllowAll}},
	}))
	_, err = turn.Begin(t.Context(), r.worker, r.attempt(1, 1).Attempt, struct{}{})
	require.NoError(t, err)
	return r
}

// attempt calls activities as one attempt at one step.
type attempt struct {
	*step.Attempt
	worker *runenv.Worker
}

func (r begun) attempt(number, nth int) attempt {
	run, err := r.worker.Store.Run(r.Context(), key)
	require.NoError(r, err)
	a := r.worker.Steps.NewAttempt(run, strconv.Itoa(number), step.AttemptID{Attempt: nth})
	r.Cleanup(a.Close)
	return attempt{a, r.worker}
}

func (a attempt) callModel(ctx context.Context, in wire.ModelCall) (wire.Reply, error) {
	return modelcall.CallModel(ctx, a.worker, a.Attempt, in)
}

func (a attempt) callTool(ctx context.Context, in wire.ToolCall) (wire.ToolResult, error) {
	return toolcall.CallTool(ctx, a.worker, a.Attempt, in)
}

func (a attempt) withdrawStep(ctx context.Context, in wire.Cancelled) (struct{}, error) {
	return finish.WithdrawStep(ctx, a.worker, a.Attempt, in)
}

func (a attempt) summarise(ctx context.Context) error {
	env, err := a.worker.Bind(ctx, a.Attempt)
	if err != nil {
		return err
	}
	prompt := modelcall.Prompt{Part: "summary", Role: harness.MainRole, Purpose: model.ForSummary, Text: "Sum it up."}
	_, err = modelcall.CallOutsideConversation(ctx, env, a.Attempt, prompt)
	return err
}

// spent checks the budget, of which nothing may be reserved.
func (r begun) spent(tokens, unknown int) {
	r.Helper()
	ledger, err := r.worker.Store.Ledger(r.Context(), key)
	require.NoError(r, err)
	s := ledger.Snapshot()
	assert.Equal(r, []int{1, tokens, 0, unknown}, []int{s.ModelCalls.Used, s.Tokens.Used, s.Tokens.Reserved, s.UnknownUsageCalls})
	assert.Equal(r, budgets.Money(ledger.Usage.InputTokens)*budgets.Cent, s.Cost.Used)
	assert.Equal(r, ledger.Usage, r.attempt(0, 0).Run.Usage)
}

// background runs f, and returns what waits for its error.
func background(f func() error) (wait func() error) {
	done := make(chan error, 1)
	go func() { done <- f() }()
	return func() error { return <-done }
}

func (a attempt) tryModel(ctx context.Context) error {
	_, err := a.callModel(ctx, wire.ModelCall{})
	return err
}

func TestALostAttemptIsChargedItsInputUntilItReportsAfterAll(t *testing.T) {
	var calls atomic.Int32
	sent, thaw := make(chan struct{}), make(chan struct{})
	r := begin(t, harness.Definition{}, func(context.Context) (model.Reply, error) {
		if calls.Add(1) > 1 {
			return costing(7), nil
		}
		close(sent)
		<-thaw
		return costing(300), nil
	})
	first := r.attempt(2, 1)
	frozen := background(func() error { return first.tryModel(t.Context()) })
	<-sent
	assert.NoError(t, r.attempt(2, 2).tryModel(t.Context()), "the retry has the call and the output")
	r.spent(estimated+7, 1)

	close(thaw)
	assert.ErrorIs(t, frozen(), step.ErrSuperseded)
	r.spent(300+7, 0)
	assert.Equal(t, 2, r.attempt(0, 0).Run.Length, "the conversation has one reply")
}

func TestAnInterruptedAttemptIsChargedWhatItHadReported(t *testing.T) {
	ctx, stopWorker := context.WithCancel(t.Context())
	r := begin(t, harness.Definition{}, func(ctx context.Context) (model.Reply, error) {
		stopWorker()
		return costing(30), ctx.Err()
	})
	require.Error(t, r.attempt(2, 1).tryModel(ctx))
	require.NoError(t, r.attempt(2, 2).tryModel(t.Context()))
	r.spent(60, 0)
}

func TestACancelledCallSettlesItsReservationThoughTheRunGoesOn(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	r := begin(t, harness.Definition{}, func(ctx context.Context) (model.Reply, error) {
		cancel(temporal.NewCanceledError())
		return model.Reply{}, ctx.Err()
	})
	require.Error(t, r.attempt(2, 1).tryModel(ctx))
	r.spent(estimated, 1)
	_, err := r.attempt(3, 1).withdrawStep(t.Context(), wire.Cancelled{Step: 2})
	require.NoError(t, err)
	r.spent(estimated, 1)
}

func TestAFrozenAttemptAddsNothingAfterItsCallWasWithdrawn(t *testing.T) {
	sent, thaw := make(chan struct{}), make(chan struct{})
	r := begin(t, harness.Definition{}, func(context.Context) (model.Reply, error) {
		close(sent)
		<-thaw
		return costing(7), nil
	})
	first := r.attempt(2, 1)
	frozen := background(func() error { return first.tryModel(t.Context()) })
	<-sent
	_, err := r.attempt(3, 1).withdrawStep(t.Context(), wire.Cancelled{Step: 2})
	assert.NoError(t, err)
	close(thaw)

	assert.Error(t, frozen())
	r.spent(estimated, 1)
	assert.Equal(t, 1, r.attempt(0, 0).Run.Length, "the conversation has no reply")
}

func TestAFrozenAttemptBeginsNothingAfterItsStepWasWithdrawn(t *testing.T) {
	var begun atomic.Int32
	r := begin(t, harness.Definition{
		Abilities: []harness.Ability{harness.NewTool("send", "Send.", harness.Network, func(context.Context, struct{}) (string, error) {
			begun.Add(1)
			return "sent", nil
		})},
	}, func(context.Context) (model.Reply, error) {
		begun.Add(1)
		return costing(7), nil
	})
	_, err := r.attempt(3, 1).withdrawStep(t.Context(), wire.Cancelled{Step: 2})
	require.NoError(t, err)

	assert.ErrorIs(t, r.attempt(2, 1).tryModel(t.Context()), step.ErrSuperseded)
	_, err = r.attempt(2, 1).callTool(t.Context(), wire.ToolCall{Tool: "send"})
	assert.ErrorIs(t, err, step.ErrSuperseded)
	_, err = step.AwaitDecision(t.Context(), r.attempt(2, 1).Attempt, harness.Request{ID: "ask", Kind: harness.QuestionRequest})
	assert.ErrorIs(t, err, step.ErrSuperseded)
	assert.Zero(t, begun.Load())
}

func TestAFrozenAttemptsEndingLeavesItsSuccessorsCallAlone(t *testing.T) {
	sent, answer := make(chan struct{}), make(chan struct{})
	r := begin(t, harness.Definition{}, func(context.Context) (model.Reply, error) {
		close(sent)
		<-answer
		return costing(7), nil
	})
	second := r.attempt(2, 2)
	calling := background(func() error { return second.tryModel(t.Context()) })
	<-sent
	assert.Error(t, step.Report(t.Context(), r.attempt(2, 1).Attempt, step.Stop("enough", "the controller stopped the run")))
	close(answer)

	require.NoError(t, calling())
	r.spent(7, 0)
}

func TestAFrozenAttemptClosesNoCallOfALaterRound(t *testing.T) {
	r := begin(t, harness.Definition{}, func(context.Context) (model.Reply, error) {
		reply := costing(7)
		reply.Message.Calls = []model.ToolCall{{Name: "send", Arguments: []byte("{}")}}
		return reply, nil
	})
	_, err := r.attempt(3, 1).withdrawStep(t.Context(), wire.Cancelled{Step: 2})
	require.NoError(t, err)
	require.NoError(t, r.attempt(4, 1).tryModel(t.Context()))

	for _, purpose := range []model.Purpose{model.ForAgent, model.ForFinishing} {
		_, err := r.attempt(2, 1).callModel(t.Context(), wire.ModelCall{Purpose: purpose})
		assert.ErrorIs(t, err, step.ErrSuperseded)
	}
	open, err := r.worker.Store.OpenCalls(t.Context(), key)
	require.NoError(t, err)
	assert.Len(t, open, 1)
}

func TestAFrozenAttemptAddsNoReplyAfterItsSuccessorEndedTheStep(t *testing.T) {
	r := begin(t, harness.Definition{}, func(context.Context) (model.Reply, error) { return costing(7), nil })
	require.Error(t, step.Report(t.Context(), r.attempt(2, 2).Attempt, step.Stop("enough", "the controller stopped the run")))
	assert.ErrorIs(t, r.attempt(2, 1).tryModel(t.Context()), step.ErrSuperseded)
}

func TestAFrozenAttemptLeavesTheReservationOfItsSuccessorsOtherCall(t *testing.T) {
	var calls atomic.Int32
	sent, answer := make(chan struct{}), []chan struct{}{make(chan struct{}), make(chan struct{})}
	r := begin(t, harness.Definition{}, func(context.Context) (model.Reply, error) {
		nth := calls.Add(1)
		sent <- struct{}{}
		<-answer[nth-1]
		return costing(10 * int(nth)), nil
	})
	first, retry := r.attempt(2, 1), r.attempt(2, 2)
	frozen := background(func() error { return first.tryModel(t.Context()) })
	<-sent
	summing := background(func() error { return retry.summarise(t.Context()) })
	<-sent

	close(answer[0])
	assert.ErrorIs(t, frozen(), step.ErrSuperseded)
	close(answer[1])
	require.NoError(t, summing())
	r.spent(10+20, 0)
}

func TestOnlyAFailureIsReportedToTemporalAsAnError(t *testing.T) {
	r := begin(t, harness.Definition{}, nil)
	for end, want := range map[*step.Ending]temporal.ApplicationErrorCategory{
		step.Stop(harness.ReasonBudgetExhausted, "spent"): temporal.ApplicationErrorCategoryBenign,
		step.Fail(harness.ReasonHostError, "broken"):      temporal.ApplicationErrorCategoryUnspecified,
	} {
		var reported *temporal.ApplicationError
		require.ErrorAs(t, step.Report(t.Context(), r.attempt(2, 1).Attempt, end), &reported)
		assert.Equal(t, want, reported.Category(), end.Reason)
	}
}

func TestALostAttemptIsChargedThoughTheRetryMakesAnotherCall(t *testing.T) {
	var calls atomic.Int32
	r := begin(t, harness.Definition{}, func(context.Context) (model.Reply, error) {
		if calls.Add(1) == 1 {
			runtime.Goexit() // The worker is lost.
		}
		return costing(7), nil
	})
	var lost sync.WaitGroup
	lost.Go(func() { _ = r.attempt(2, 1).tryModel(t.Context()) })
	lost.Wait()

	require.NoError(t, r.attempt(2, 2).summarise(t.Context()))
	r.spent(estimated+7, 1)
}

func TestAStoredReplyIsNeitherRequestedNorChargedAgain(t *testing.T) {
	for _, purpose := range []model.Purpose{model.ForAgent, model.ForControl, model.ForFinishing} {
		t.Run(string(purpose), func(t *testing.T) {
			calls := 0
			r := begin(t, harness.Definition{}, func(context.Context) (model.Reply, error) {
				calls++
				return costing(7), nil
			})
			for nth := range 2 {
				reply, err := r.attempt(2, 1+nth).callModel(t.Context(), wire.ModelCall{Purpose: purpose})
				require.NoError(t, err)
				assert.Equal(t, "Done.", reply.Text.Preview)
			}
			assert.Equal(t, 1, calls)
			r.spent(7, 0)
		})
	}
}

func TestASupersededAttemptCannotFreeItsSuccessorsSlot(t *testing.T) {
	r := begin(t, harness.Definition{}, nil)
	releaseOld, err := step.AcquireSlot(t.Context(), r.attempt(2, 1).Attempt, 1)
	require.NoError(t, err)
	releaseNew, err := step.AcquireSlot(t.Context(), r.attempt(2, 2).Attempt, 1)
	require.NoError(t, err)
	defer releaseNew()

	releaseOld()
	_, err = step.AcquireSlot(t.Context(), r.attempt(3, 1).Attempt, 1)
	assert.ErrorAs(t, err, new(*wire.Wait))
}

func TestTheDelayBetweenRetriesDoublesUpToAMinuteIfPausingIsOff(t *testing.T) {
	r := begin(t, harness.Definition{}, func(context.Context) (model.Reply, error) {
		return model.Reply{}, &model.Error{Kind: model.Transient, Message: "overloaded"}
	})
	r.worker.Steps = step.NewRunner(step.Config{Store: r.worker.Store, MaxPause: -1})
	for nth, seconds := range []float64{0.5, 1, 2, 4, 8, 16, 32, 60, 60} {
		var retry *temporal.ApplicationError
		require.ErrorAs(t, r.attempt(2, 1+nth).tryModel(t.Context()), &retry)
		assert.InDelta(t, seconds*7/8, retry.NextRetryDelay().Seconds(), seconds/8, "less up to a quarter of jitter")
	}
}

func TestAProvidersRetryAfterBecomesTheNextDelay(t *testing.T) {
	r := begin(t, harness.Definition{}, func(context.Context) (model.Reply, error) {
		return model.Reply{}, &model.Error{Kind: model.Transient, Message: "slow down", RetryAfter: 7 * time.Second}
	})
	var retry *temporal.ApplicationError
	require.ErrorAs(t, r.attempt(2, 1).tryModel(t.Context()), &retry)
	assert.Equal(t, 7*time.Second, retry.NextRetryDelay())
}

func TestARefusalNeverReplacesTheResultOfAnEffectThatAnotherAttemptRuns(t *testing.T) {
	var asked atomic.Int32
	deciding, running, mayFinish := make(chan struct{}), make(chan struct{}), make(chan struct{})
	r := begin(t, harness.Definition{
		Abilities: []harness.Ability{harness.NewTool("send", "Send.", harness.Network, func(context.Context, struct{}) (string, error) {
			close(running)
			<-mayFinish
			return "sent", nil
		})},
		Policies: []approvals.Policy{approvals.PolicyFunc(func(context.Context, approvals.Call) (approvals.Decision, error) {
			if asked.Add(1) > 1 {
				return approvals.Decision{Action: approvals.Allow}, nil
			}
			close(deciding)
			<-running
			return approvals.Decision{Action: approvals.Deny}, nil
		})},
	}, nil)
	send := func(a attempt) func() error {
		return background(func() error {
			_, err := a.callTool(t.Context(), wire.ToolCall{Tool: "send"})
			return err
		})
	}

	refusing := send(r.attempt(2, 1))
	<-deciding
	sending := send(r.attempt(2, 2))
	assert.ErrorIs(t, refusing(), step.ErrSuperseded)
	close(mayFinish)
	require.NoError(t, sending())

	result, err := r.attempt(2, 3).callTool(t.Context(), wire.ToolCall{Tool: "send"})
	require.NoError(t, err)
	assert.Equal(t, "sent", result.Text.Preview)
	_, err = r.attempt(2, 4).callTool(t.Context(), wire.ToolCall{Tool: "send", Arguments: wire.Text{Preview: `{"to": "bob"}`}})
	assert.ErrorContains(t, err, "the same idempotency key and other arguments")
}

func TestAReplyThatWasPaidForOutlastsAStallOfTheStore(t *testing.T) {
	const heartbeatTimeout = 20 * time.Millisecond
	var (
		r       begun
		stalled func() error
	)
	r = begin(t, harness.Definition{}, func(context.Context) (model.Reply, error) {
		locked := make(chan struct{})
		stalled = background(func() error {
			return r.worker.Store.UpdateRun(t.Context(), key, func(*store.RunTx) error {
				close(locked)
				time.Sleep(10 * heartbeatTimeout)
				return nil
			})
		})
		<-locked
		return costing(7), nil
	})
	r.worker.HeartbeatTimeout = heartbeatTimeout
	require.NoError(t, r.attempt(2, 1).tryModel(t.Context()))
	require.NoError(t, stalled())
	r.spent(7, 0)
}
