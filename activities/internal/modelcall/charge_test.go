package modelcall_test

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/activities/internal/modelcall"
	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/providers/meter"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/store/ledger"
	"github.com/belay/belay/internal/testkit/fakellm"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// words returns text that Belay estimates at n tokens.
func words(n int) string { return strings.Repeat("ab ", n) }

// beginWith begins a run on the given provider. A token costs it a cent.
func beginWith(t *testing.T, p model.Provider, limits budgets.Limits) *testRun {
	perMillion := 1_000_000 * budgets.Cent
	r := begin(t, "Go.", store.Settings{
		Model: "openai/fake", Budgets: limits, Prices: map[string]budgets.Price{"openai/fake": {Input: perMillion, Output: perMillion}},
	})
	r.config.Providers = map[string]model.Provider{"openai": p}
	r.startWorker()
	return r
}

// charged returns the ledger, which must agree with the run and hold no reservation.
func (r *testRun) charged() ledger.Ledger {
	r.t.Helper()
	account, err := r.config.Store.Ledger(r.t.Context(), key)
	require.NoError(r.t, err)
	assert.Empty(r.t, account.Reservations)
	assert.Equal(r.t, account.Usage, r.attempt("read").Run.Usage)
	assert.Equal(r.t, budgets.Money(account.Usage.Total())*budgets.Cent, account.Cost)
	return account
}

// try makes one attempt at a call.
func (r *testRun) try(a *step.Attempt, purpose model.Purpose) error {
	_, err := modelcall.CallModel(r.t.Context(), r.worker, a, wire.ModelCall{Purpose: purpose, Prompt: []wire.Text{{Preview: "Judge."}}})
	return err
}

func TestAFailedAttemptIsChargedWhatItHadStreamed(t *testing.T) {
	for _, api := range fakellm.APIs {
		for _, purpose := range []model.Purpose{model.ForAgent, model.ForControl} {
			t.Run(string(api)+"/"+string(purpose), func(t *testing.T) {
				t.Parallel()
				llm := fakellm.Start(t, fakellm.Options{AllowViolations: true}, fakellm.InOrder(
					fakellm.Reply{Status: http.StatusServiceUnavailable},
					fakellm.Reply{Thinking: words(300), Text: []string{words(100)}, Cut: true},
					fakellm.Reply{Text: []string{words(200)}, StreamError: "Overloaded"},
				))
				r := beginWith(t, llm.Providers()[string(api)], budgets.Limits{})
				require.Error(t, r.try(r.attempt("call"), purpose))
				assert.Zero(t, r.charged().Usage, "a refused request is free")

				require.Error(t, r.try(r.attempt("call"), purpose))
				require.Error(t, r.try(r.attempt("call"), purpose))
				account := r.charged()
				assert.Positive(t, account.Usage.InputTokens)
				assert.InDelta(t, 600, account.Usage.OutputTokens, 50)
				assert.Equal(t, 2, account.UnknownUsageCalls)
				assert.Zero(t, account.ModelCalls)
			})
		}
	}
}

// ownProvider is a provider that an application has written.
type ownProvider func(ctx context.Context, onText func(string)) (model.Reply, error)

func (ownProvider) Capabilities(context.Context, string) (model.Capabilities, error) {
	return model.Capabilities{}, nil
}

func (p ownProvider) Generate(ctx context.Context, _ model.Request, onText func(string)) (model.Reply, error) {
	return p(ctx, onText)
}

func TestStreamsThatBreakOffUseUpTheBudget(t *testing.T) {
	for name, limits := range map[string]budgets.Limits{"tokens": {Tokens: new(1000)}, "money": {Cost: new(1000 * budgets.Cent)}} {
		t.Run(name, func(t *testing.T) {
			r := beginWith(t, ownProvider(func(_ context.Context, onText func(string)) (model.Reply, error) {
				onText(words(495))
				return model.Reply{}, &model.Error{Kind: model.Transient, Message: "cut"}
			}), limits)
			for range 2 {
				require.Error(t, r.try(r.attempt("call"), model.ForAgent))
			}
			err := r.try(r.attempt("call"), model.ForAgent)
			assert.True(t, step.Is(err, harness.ReasonBudgetExhausted), err)
			assert.Equal(t, 990, r.charged().Usage.OutputTokens)
		})
	}
}

func TestAStreamThatGoesPastItsReservationIsCutOff(t *testing.T) {
	r := beginWith(t, ownProvider(func(ctx context.Context, onText func(string)) (model.Reply, error) {
		for i := 0; ctx.Err() == nil && i < 10_000; i++ {
			onText(words(10))
		}
		return model.Reply{}, ctx.Err()
	}), budgets.Limits{Tokens: new(1000)})
	reply, err := r.callModel()
	require.NoError(t, err)
	require.NotNil(t, reply.Ending)
	assert.Equal(t, harness.ReasonBudgetExhausted, reply.Ending.Reason)
	account := r.charged()
	assert.InDelta(t, 1010, account.Usage.Total(), 10)
	assert.Equal(t, []int{1, 1}, []int{account.ModelCalls, account.UnknownUsageCalls})
}

func TestACallThatThinksAwayTheBudgetStopsTheRun(t *testing.T) {
	r := beginWith(t, ownProvider(func(context.Context, func(string)) (model.Reply, error) {
		return model.Reply{Stop: model.Length}, nil
	}), budgets.Limits{Tokens: new(1000)})
	for range 2 { // The second attempt finds the stored reply.
		err := r.try(r.attempt("call"), model.ForControl)
		assert.True(t, step.Is(err, harness.ReasonBudgetExhausted), err)
	}
	assert.Equal(t, 1000, r.charged().Usage.Total())
}

func TestALostAttemptIsChargedWhatItHadStreamedUntilItKnowsBetter(t *testing.T) {
	for name, stream := range map[string]func(context.Context, func(string)){
		"text":     func(_ context.Context, onText func(string)) { onText(words(300)) },
		"thinking": func(ctx context.Context, _ func(string)) { meter.FromContext(ctx).AddOutput(words(300)) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var calls atomic.Int32
				thaw, ended := make(chan struct{}), make(chan error)
				r := beginWith(t, ownProvider(func(ctx context.Context, onText func(string)) (model.Reply, error) {
					reply := model.Reply{Message: model.NewMessage(model.Assistant, "Done."), Usage: &model.Usage{OutputTokens: 1}}
					if calls.Add(1) == 1 {
						stream(ctx, onText)
						<-thaw
						reply.Usage.OutputTokens = 450
					}
					return reply, nil
				}), budgets.Limits{})
				first := r.attempt("call")
				go func() { ended <- r.try(first, model.ForAgent) }()
				time.Sleep(time.Second)

				assert.NoError(t, r.try(r.attempt("call"), model.ForAgent))
				assert.Equal(t, 301, r.charged().Usage.OutputTokens)
				assert.Equal(t, 1, r.charged().UnknownUsageCalls)

				close(thaw)
				assert.ErrorIs(t, <-ended, step.ErrSuperseded)
				assert.Equal(t, model.Usage{OutputTokens: 451}, r.charged().Usage)
				assert.Zero(t, r.charged().UnknownUsageCalls)
			})
		})
	}
}
