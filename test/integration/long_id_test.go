package integration

import (
	"strings"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/testkit/temporaltest"
	"github.com/belay/belay/internal/testkit/testenv"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model/script"
)

func TestNoRunGetsAWorkflowIDThatTemporalCannotStore(t *testing.T) {
	t.Parallel()
	r := temporaltest.New(t, belay.WorkerOptions{Providers: temporaltest.Script(script.Script{Replies: []script.Reply{
		{ToolCalls: []script.Call{{Name: "task", Arguments: map[string]any{"prompt": "Help."}}}}, {Text: "Done."},
	}})})
	r.Client = r.AsTenant(r.Tenant + strings.Repeat("t", 128-len(r.Tenant)))
	workspace := t.TempDir()
	testenv.Repository(t, workspace)

	_, err := r.Start(r.Ctx, belay.Request{ID: strings.Repeat("r", 127), Input: "Work."})
	require.ErrorIs(t, err, belay.ErrInvalid)
	assert.ErrorContains(t, err, "over 255 bytes")

	delegating := r.Begin(belay.Request{ID: strings.Repeat("d", 126), Workspace: workspace, Approve: approvals.AllowAll})
	assert.Equal(t, harness.Completed, r.Result(delegating).Status)
	assert.Contains(t, string(r.Await(delegating, harness.ToolFinished, 1).Data), "cannot be nested any deeper in this run")

	attempts := r.Result(r.Begin(belay.Request{ID: strings.Repeat("a", 126), Workspace: workspace, Attempts: 2}))
	assert.Equal(t, harness.ReasonInvalidRequest, attempts.Reason)
	assert.Contains(t, attempts.Error, "over 255 bytes")
}

func TestTheLongestWatchAndScheduleFitTemporalsLimit(t *testing.T) {
	tenant, id := strings.Repeat("t", 128), strings.Repeat("i", 64)
	watch := wire.NewWatchKey(tenant, id)
	for _, workflow := range []string{
		watch.Workflow("schedule-" + uuid.NewString()), wire.ScheduledID(watch.Workflow("poll")),
		wire.ScheduledID(wire.ScheduleKey{Tenant: tenant, ID: id}.TemporalID()),
	} {
		assert.NoError(t, runid.CheckWorkflowID(workflow))
	}
}
