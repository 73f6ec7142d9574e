package fleet_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/temporaltest"
	"github.com/belay/belay/model/script"
)

// pasted returns the JSON that the details offer.
func pasted(details string) json.RawMessage {
	_, payload, _ := strings.Cut(details, "```json\n")
	payload, _, _ = strings.Cut(payload, "\n```")
	return json.RawMessage(payload)
}

func TestRootShowsAChildsRequestOnANamespaceWithoutAttributes(t *testing.T) {
	t.Parallel()
	s := replies(call("task", "prompt", "Touch the file."))
	s.Conversations = []script.Conversation{{When: "Touch the file.", Replies: replies(shell("touch made")).Replies}}
	r := temporaltest.New(t, belay.WorkerOptions{Providers: temporaltest.Script(s)})
	workspace := t.TempDir()
	run := r.Begin(belay.Request{Workspace: workspace})

	details := awaitDetails(t, r.Temporal, run, "`shell` `touch made`")
	assert.Contains(t, details, "in `"+run.ID()+"/task-")
	assert.Contains(t, details, "signal `approval`")
	require.NoError(t, r.Temporal.SignalWorkflow(r.Ctx, info(t, run).WorkflowID, "", "approval", pasted(details)))

	assert.Equal(t, harness.Completed, r.Result(run).Status)
	assert.FileExists(t, workspace+"/made")
	for _, event := range events(t, r.Temporal, run) {
		assert.Nil(t, event.GetUpsertWorkflowSearchAttributesEventAttributes())
	}
	assert.Empty(t, awaitDetails(t, r.Temporal, run, ""))
}

func TestSummariesShowTheModelsTextAsText(t *testing.T) {
	t.Parallel()
	r := temporaltest.New(t, belay.WorkerOptions{Providers: temporaltest.Script(replies(
		shell("echo test ./..."), shell("echo '[a](b)' `true`"), shell("echo www.example.com"), shell("echo \u202eab"),
		shell("echo '"+strings.Repeat("<", 100)+"'"),
	))})
	run := r.Begin(belay.Request{Workspace: t.TempDir(), Approve: approvals.AllowAll, Timeout: time.Hour})

	assert.Equal(t, harness.Completed, r.Result(run).Status)
	all := events(t, r.Temporal, run)
	assert.Subset(t, summaries(t, all), []string{
		"deadline", "shell: echo test ./...", "shell: `` echo '[a](b)' `true` ``", "shell: `echo www.example.com`", "shell: `echo \ufffdab`", "shell",
	})
	assert.Equal(t, r.Tenant, all[0].GetWorkflowExecutionStartedEventAttributes().GetPriority().GetFairnessKey())
}
