package integration

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"

	"github.com/belay/belay"
	"github.com/belay/belay/abilities/agent"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/temporaltest"
	"github.com/belay/belay/model/script"
)

func calling(tools ...string) (reply script.Reply) {
	for _, name := range tools {
		reply.ToolCalls = append(reply.ToolCalls, script.Call{Name: name})
	}
	return reply
}

func effectTool(name string, run func(context.Context)) harness.Tool {
	return harness.NewTool(name, "A tool.", harness.Network, func(ctx context.Context, _ struct{}) (string, error) {
		run(ctx)
		return "done", nil
	})
}

func scripted(def harness.Definition, s script.Script) belay.WorkerOptions {
	def.ID = "test"
	return belay.WorkerOptions{Harnesses: []harness.Definition{def}, Providers: temporaltest.Script(s)}
}

// cancelLosing is a Temporal client whose connection breaks whenever it cancels.
type cancelLosing struct{ client.Client }

func (cancelLosing) CancelWorkflow(context.Context, string, string) error {
	return errors.New("the connection was lost")
}

// cancelInStoreOnly cancels a run as a caller does that dies before it tells Temporal.
func cancelInStoreOnly(t *testing.T, r *temporaltest.Rig, id string) {
	config := r.Config
	config.Temporal = cancelLosing{r.Temporal}
	c, err := belay.Connect(r.Ctx, config)
	require.NoError(t, err)
	defer c.Close()
	run, err := c.AsTenant(r.Tenant).Run(r.Ctx, id)
	require.NoError(t, err)
	require.Error(t, run.Cancel(r.Ctx))
}

func TestAWorkerFinishesACancelThatNeverReachedTemporal(t *testing.T) {
	t.Parallel()
	r := temporaltest.New(t, scripted(harness.Definition{Abilities: []harness.Ability{effectTool("send", func(context.Context) {})}},
		script.Script{Replies: []script.Reply{calling("send")}}))
	run := r.Begin(belay.Request{Harness: "test"})
	r.Await(run, harness.ApprovalRequested, 1)
	cancelInStoreOnly(t, r, run.ID())
	assert.Equal(t, harness.Cancelled, r.Result(run).Status)
}

func TestNoEffectStartsOnceACancelIsStored(t *testing.T) {
	t.Parallel()
	work := []script.Reply{calling("first", "second"), {Text: "Done."}}
	for name, s := range map[string]script.Script{
		"in the run": {Replies: work},
		"in a child": {
			Replies:       []script.Reply{{ToolCalls: []script.Call{{Name: "task", Arguments: map[string]any{"prompt": "Assist."}}}}, calling("second")},
			Conversations: []script.Conversation{{When: "Assist.", Replies: work}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var sent atomic.Bool
			started, cancelled := make(chan struct{}), make(chan struct{})
			r := temporaltest.New(t, scripted(harness.Definition{Abilities: []harness.Ability{
				agent.Subagents{},
				effectTool("first", func(context.Context) { close(started); <-cancelled }),
				effectTool("second", func(context.Context) { sent.Store(true) }),
			}}, s))
			run := r.Begin(belay.Request{Harness: "test", Approve: approvals.AllowAll})
			<-started
			cancelInStoreOnly(t, r, run.ID())
			close(cancelled)
			assert.Equal(t, harness.Cancelled, r.Result(run).Status)
			assert.False(t, sent.Load())
		})
	}
}
