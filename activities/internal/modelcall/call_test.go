package modelcall_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/belay/belay/activities/internal/modelcall"
	"github.com/belay/belay/activities/internal/runenv"
	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/activities/internal/transcript"
	"github.com/belay/belay/activities/internal/turn"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/providers"
	"github.com/belay/belay/internal/providers/catalogue"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/telemetry"
	"github.com/belay/belay/internal/testkit/storetest"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

const key = runid.Key("acme/run")

// testRun is one run, and the provider that serves it OpenAI's models. The provider's
// filter blocks the reply to any request that has the word "forbidden" in it.
type testRun struct {
	t        *testing.T
	config   runenv.Config
	worker   *runenv.Worker
	attempts int
	requests []model.Request
}

func (*testRun) Capabilities(_ context.Context, name string) (model.Capabilities, error) {
	m, _ := catalogue.Find(catalogue.OpenAI, name)
	return m.Capabilities(), nil
}

func (r *testRun) Generate(_ context.Context, req model.Request, _ func(string)) (model.Reply, error) {
	r.requests = append(r.requests, req)
	usage := &model.Usage{InputTokens: 2000, CacheReadTokens: 1000, OutputTokens: 100}
	if slices.ContainsFunc(req.Messages, func(m model.Message) bool { return strings.Contains(m.Text(), "forbidden") }) {
		return model.Reply{Stop: model.Refused, Usage: usage}, nil
	}
	return model.Reply{Message: model.NewMessage(model.Assistant, "Done."), Stop: model.Complete, Usage: usage}, nil
}

func begin(t *testing.T, input string, settings store.Settings) *testRun {
	recorder, err := telemetry.New(nil, nil)
	require.NoError(t, err)
	builtin, err := providers.New(nil)
	require.NoError(t, err)
	r := &testRun{t: t}
	r.config = runenv.Config{
		Store: storetest.Open(t, storetest.SQLite(t)), Logger: zap.NewNop(), Telemetry: recorder, HeartbeatTimeout: time.Minute,
		Harnesses: map[string]harness.Definition{"test": {ID: "test"}}, Providers: map[string]model.Provider{"openai": r}, Price: builtin.Price,
	}
	r.startWorker()
	require.NoError(t, r.config.Store.CreateRun(t.Context(), store.NewRun{
		Key: key, Identity: harness.Identity{Tenant: key.Tenant(), User: "ann", Session: "s"},
		Spec: store.Spec{Harness: "test", Input: model.NewMessage(model.User, input).Parts, Settings: settings},
	}))
	_, err = turn.Begin(t.Context(), r.worker, r.attempt("begin"), struct{}{})
	require.NoError(t, err)
	return r
}

func (r *testRun) startWorker() {
	r.worker = runenv.NewWorker(r.config)
	r.t.Cleanup(r.worker.Close)
}

func (r *testRun) attempt(stepName string) *step.Attempt {
	run, err := r.config.Store.Run(r.t.Context(), key)
	require.NoError(r.t, err)
	r.attempts++
	a := r.worker.Steps.NewAttempt(run, stepName, step.AttemptID{Attempt: r.attempts})
	r.t.Cleanup(a.Close)
	return a
}

// callModel runs a step until it no longer asks to be run again, as the workflow does.
func (r *testRun) callModel() (wire.Reply, error) {
	stepName := fmt.Sprint(r.attempts)
	for {
		reply, err := modelcall.CallModel(r.t.Context(), r.worker, r.attempt(stepName), wire.ModelCall{})
		if _, again := errors.AsType[*wire.Wait](err); !again {
			return reply, err
		}
	}
}

// ask starts another turn, and returns the reply.
func (r *testRun) ask(input string) wire.Reply {
	ctx := r.t.Context()
	require.NoError(r.t, r.attempt(input).Update(ctx, func(tx *store.RunTx) error {
		tx.Run.SourcesTurn++ // The harness has no context sources to load.
		return transcript.StartTurn(ctx, tx, model.NewMessage(model.User, input).Parts, input)
	}))
	reply, err := r.callModel()
	require.NoError(r.t, err)
	return reply
}

func TestARunKeepsTheCataloguePriceThatItBeganWith(t *testing.T) {
	r := begin(t, "Go.", store.Settings{Model: "openai/gpt-4.1", Budgets: budgets.Limits{Cost: new(budgets.Dollar)}})
	r.config.Price = func(string) *budgets.Price { return &budgets.Price{Input: 100 * budgets.Dollar} }
	r.startWorker()
	_, err := r.callModel()
	require.NoError(t, err)

	account, err := r.config.Store.Ledger(t.Context(), key)
	require.NoError(t, err)
	// For a million tokens, fresh input costs $2, cached input $0.50 and output $8.
	assert.Equal(t, 33*budgets.Cent/100, account.Cost)
}

func TestARequestIsNotSentWithoutWhatAnOlderAttemptHasJustAdded(t *testing.T) {
	ctx, r := t.Context(), begin(t, "Go.", store.Settings{Model: "openai/gpt-4.1"})
	older, newer := r.attempt("call"), r.attempt("call")
	require.NoError(t, older.Update(ctx, func(tx *store.RunTx) error {
		tx.Run.SourcesTurn++ // The harness has no context sources to load.
		return transcript.StartTurn(ctx, tx, model.NewMessage(model.User, "Hurry.").Parts, "Hurry.")
	}))
	_, err := modelcall.CallModel(ctx, r.worker, newer, wire.ModelCall{})
	require.ErrorContains(t, err, "the conversation has grown")
	require.Empty(t, r.requests)

	_, err = modelcall.CallModel(ctx, r.worker, r.attempt("call"), wire.ModelCall{})
	require.NoError(t, err)
	require.Len(t, r.requests, 1)
	messages := r.requests[0].Messages
	assert.Contains(t, messages[len(messages)-1].Text(), "Hurry.")
}

func TestALargeInputWidensOnlyTheDefaultWindow(t *testing.T) {
	input := strings.Repeat("x", 900_000)
	for name, c := range map[string]struct {
		settings store.Settings
		fits     bool
	}{
		"a model with a large window":      {store.Settings{Model: "openai/gpt-5.5"}, true},
		"a model newer than the catalogue": {store.Settings{Model: "openai/gpt-6"}, true},
		"a model that holds no more":       {store.Settings{Model: "openai/o3"}, false},
		"an unknown model":                 {store.Settings{Model: "openai/mine"}, false},
		"the user's own window":            {store.Settings{Model: "openai/gpt-5.5", ContextWindow: 200_000}, false},
		"a limit on cost":                  {store.Settings{Model: "openai/gpt-5.5", Budgets: budgets.Limits{Cost: new(9 * budgets.Dollar)}}, false},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := begin(t, input, c.settings).callModel()
			if c.fits {
				assert.NoError(t, err)
			} else {
				assert.True(t, step.Is(err, harness.ReasonContextOverflow), err)
			}
		})
	}
}

func TestAModelWithAnUnknownLimitOnOutputIsAskedForLess(t *testing.T) {
	for name, want := range map[string]int{"openai/gpt-5.5": 32_768, "openai/mine": 16_384} {
		r := begin(t, "Go.", store.Settings{Model: name})
		_, err := r.callModel()
		require.NoError(t, err)
		assert.Equal(t, want, r.requests[0].MaxOutputTokens, name)
	}
}

func TestAMessageThatAFilterBlocksEndsOnlyItsOwnTurn(t *testing.T) {
	r := begin(t, "Say something forbidden.", store.Settings{Model: "openai/gpt-5.5"})
	reply, err := r.callModel()
	require.NoError(t, err)
	assert.NotNil(t, reply.Ending)
	assert.Len(t, r.requests, 1)

	assert.NotNil(t, r.ask("More that is forbidden.").Ending, "the turn's own message is never left out")
	assert.Nil(t, r.ask("Say hello.").Ending)
	before := len(r.requests)
	assert.Nil(t, r.ask("Say goodbye.").Ending)
	assert.Len(t, r.requests, before+1, "the conversation remembers what was blocked")
}
