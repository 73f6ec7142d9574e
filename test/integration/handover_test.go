package integration

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/temporaltest"
	"github.com/belay/belay/model/script"
)

// outputFilter is an ability whose middleware passes output on unless the function fails.
type outputFilter func(context.Context) error

func (outputFilter) Describe() (harness.Description, error) {
	return harness.Description{ID: "filter"}, nil
}

func (f outputFilter) Bind(context.Context, *harness.Env) (harness.Binding, error) {
	output := func(ctx context.Context, _, text string) (string, error) { return text, f(ctx) }
	return harness.Binding{Middleware: []harness.Middleware{{ID: "filter", Output: output}}}, nil
}

func TestAnEffectThatFinishesAsItsWorkerStopsDoesNotFailTheRun(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		filter  func(context.Context) error
		failure string
	}{
		"a quick filter": {filter: context.Context.Err},
		"a filter that outlasts the worker": {
			filter:  func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() },
			failure: harness.FailUnknown,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var sent atomic.Int32
			r := temporaltest.New(t, scripted(harness.Definition{Abilities: []harness.Ability{
				effectTool("send", func(ctx context.Context) { sent.Add(1); <-ctx.Done() }),
				outputFilter(c.filter),
			}}, script.Script{Replies: []script.Reply{calling("send"), {Text: "Done."}}}))
			run := r.Begin(belay.Request{Harness: "test", Approve: approvals.AllowAll})
			eventually(t, "the effect", func() bool { return sent.Load() > 0 })
			r.Worker.Stop()
			r.StartWorker()

			result := r.Result(run)
			require.Equal(t, harness.Completed, result.Status, result.Error)
			assert.EqualValues(t, 1, sent.Load())
			failure := temporaltest.All[harness.ToolResult](t, r.Events(run), harness.ToolFinished)[0].Error
			if c.failure == "" {
				assert.Nil(t, failure)
			} else {
				require.NotNil(t, failure)
				assert.Equal(t, c.failure, failure.Kind)
			}
		})
	}
}
