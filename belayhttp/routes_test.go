package belayhttp

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/mailtest"
	"github.com/belay/belay/internal/testkit/temporaltest"
	"github.com/belay/belay/watch"
)

// addWatch adds ada's watch "w".
func (s *site) addWatch() {
	_, err := s.As(s.Tenant, ada).AddWatch(s.Ctx, mailtest.NewHook(s.t).QuietWatch("w"))
	require.NoError(s.t, err)
}

func TestAnApprovalGoesFromTheInboxToTheRecord(t *testing.T) {
	s := newSite(t, nil)
	run := s.start(`{"id": "r", "input": "refund", "reviewers": ["bob"], "approval_timeout_seconds": 3600}`)
	s.Await(run, harness.ApprovalRequested, 1)
	waiting := decoded[inboxPage](t, s.do(bob, "GET /v1/inbox", "").body)
	require.Len(t, waiting.Items, 1)
	request := waiting.Items[0].Request
	assert.InDelta(t, 3600, request.ExpiresAt.Sub(request.CreatedAt).Seconds(), 1)
	assert.Empty(t, decoded[inboxPage](t, s.must("GET /v1/inbox?offset=9", "").body).Items)

	assert.Equal(t, "400 invalid_input", s.refusal(bob, "POST /v1/runs/r/approve", `{"arguments": {"amount": 1}}`))
	assert.Equal(t, http.StatusNoContent, s.do(bob, "POST /v1/runs/r/approve", `{"arguments": {}, "reason": "Checked."}`).status)
	s.Result(run)
	assert.Zero(t, decoded[inboxPage](t, s.must("GET /v1/inbox", "").body).Total)
	records := decoded[decisionsBody](t, s.must("GET /v1/runs/r/decisions", "").body).Decisions
	require.Len(t, records, 1)
	assert.Equal(t, []string{bob, "Checked."}, []string{records[0].Decision.By, records[0].Decision.Reason})
	assert.Contains(t, string(s.must("GET /v1/runs/r/trace", "").body), `"refund"`)
}

func TestTwoUsersCanGiveTheirInputsTheSameID(t *testing.T) {
	s := newSite(t, nil)
	run := s.start(`{"id": "r", "input": "refund", "reviewers": ["bob"]}`)
	s.Await(run, harness.ApprovalRequested, 1)
	s.must("POST /v1/runs/r/steer", `{"id": "1", "text": "Be brief."}`)
	assert.Equal(t, http.StatusNoContent, s.do(bob, "POST /v1/runs/r/approve", `{"id": "1"}`).status)
	s.Result(run)
	assert.EqualValues(t, 1, s.refunds.Load())
}

func TestASessionIsUploadedToContinuedForkedAndListed(t *testing.T) {
	s := newSite(t, nil)
	file := s.must("POST /v1/sessions/s/uploads?name=notes.txt", "Some notes.", "Content-Type", "text/plain").body
	first := s.start(`{"id": "first", "session": "s", "input": "Read it.", "attachments": [` + string(file) + `]}`)
	require.Equal(t, harness.Completed, s.Result(first).Status)

	assert.Equal(t, "403 forbidden", s.refusal(ada, "POST /v1/runs/first/continue", `{"input": "More.", "approve": "all"}`))
	sessionOf := func(request, body string) string {
		info := decoded[belay.Info](t, s.must(request, body).body)
		s.follow(ada, "/v1/runs/"+info.ID+"/events").until(harness.RunFinished)
		return info.Session
	}
	assert.Equal(t, "s", sessionOf("POST /v1/runs/first/continue", `{"input": "More."}`))
	assert.NotEqual(t, "s", sessionOf("POST /v1/runs/first/fork", fmt.Sprintf(`{"input": "Otherwise.", "at": %d}`, s.show("first").LastSeq)))

	newest := decoded[sessionPage](t, s.must("GET /v1/sessions?limit=1", "").body)
	older := decoded[sessionPage](t, s.must("GET /v1/sessions?cursor="+newest.Next, "").body)
	require.Len(t, older.Sessions, 1)
	assert.Equal(t, "s", older.Sessions[0].ID)
	assert.Len(t, decoded[page](t, s.must("GET /v1/runs?q=OTHER&status=completed", "").body).Runs, 1)
}

func TestAGraphsChangesAreShownUndoneAndRedone(t *testing.T) {
	dir := t.TempDir()
	s := newSite(t, func(o *Options) {
		o.Harnesses, o.AllowGraphs, o.Template.Workspace, o.Template.Approve = []string{"coder"}, true, dir, approvals.AllowEdits
	})
	run := s.start(`{"id": "r", "graph": {"nodes": [{"id": "write", "tool": "write_file", "args": {"path": "a.txt", "content": "new\n"}}]}}`)
	require.Equal(t, harness.Completed, s.Result(run).Status)
	assert.Equal(t, harness.NodeCompleted, decoded[graphBody](t, s.must("GET /v1/runs/r/graph", "").body).Nodes[0].Status)
	assert.Equal(t,
		temporaltest.Data[harness.ToolResult](t, s.Await(run, harness.ToolFinished, 1)).CallID,
		temporaltest.Data[harness.NodeReport](t, s.Await(run, harness.NodeStarted, 1)).CallID)
	assert.Contains(t, decoded[diffBody](t, s.must("GET /v1/runs/r/diff", "").body).Patch, "+new")

	file := filepath.Join(dir, "a.txt")
	assert.Equal(t, "400 invalid_request", s.refusal(ada, "POST /v1/runs/r/push", ""), "the run has no clone")
	s.must("POST /v1/runs/r/undo", "")
	assert.NoFileExists(t, file)
	s.must("POST /v1/runs/r/redo", "")
	require.FileExists(t, file)
	require.NoError(t, os.WriteFile(file, []byte("mine\n"), 0o600))
	assert.Equal(t, "409 files_conflict", s.refusal(ada, "POST /v1/runs/r/undo", ""))
}

func TestAWatchIsPolledPausedAndDeleted(t *testing.T) {
	s := newSite(t, nil)
	s.addWatch()
	assert.Len(t, decoded[struct{ Watches []json.RawMessage }](t, s.must("GET /v1/watches", "").body).Watches, 1)
	assert.NotZero(t, decoded[watch.Status](t, s.must("POST /v1/watches/w/poll", "").body).LastPoll)
	assert.Equal(t, "400 invalid_request", s.refusal(ada, "POST /v1/watches/w/resolve", `{"as": "skip"}`))
	for _, step := range [][2]string{{"pause", "paused"}, {"resume", "active"}, {"delete", "deleted"}} {
		assert.EqualValues(t, step[1], decoded[watch.Status](t, s.must("POST /v1/watches/w/"+step[0], "").body).State)
	}
}
