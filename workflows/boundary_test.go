package workflows_test

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/abilities/agent"
	"github.com/belay/belay/abilities/workspace"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/model"
	"github.com/belay/belay/model/script"
	"github.com/belay/belay/workflows"
)

func TestAFailedEditTellsNothingOfAFileThatMayNotBeRead(t *testing.T) {
	t.Parallel()
	s := with(workspace.Workspace{Access: workspace.Write})
	s.request.Workspace, s.request.Approve = t.TempDir(), approvals.AllowNone
	for _, name := range []string{".env", "notes.txt"} {
		require.NoError(t, os.WriteFile(filepath.Join(s.request.Workspace, name), []byte("KEY=abc\n"), 0o600))
	}
	guess := func(path, text string) script.Reply {
		return call("edit_file", `{"path": "`+path+`", "old_text": "`+text+`", "new_text": "x"}`)
	}
	run := s.start(t, together(guess(".env", "KEY=a"), guess(".env", "KEY=z"), guess("notes.txt", "KEY=z")), done)
	run.completes()
	assert.Equal(t, []string{harness.FailDenied, harness.FailDenied, "no_match"}, run.outcomes())
}

func TestAllowingAToolForTheSessionLiftsNoRuleThatAsks(t *testing.T) {
	t.Parallel()
	s := with()
	s.Policies = []approvals.Policy{approvals.Rules{{Tool: "write", When: "args.n > 5", Action: approvals.Ask}}}
	run := s.start(t, together(call("write", `{"n": 1}`), call("write", `{"n": 2}`), call("write", `{"n": 9}`)), done)
	run.Await(harness.ApprovalRequested)
	require.NoError(t, run.Approve(t.Context(), "", belay.ForSession()))
	assert.JSONEq(t, `{"n": 9}`, string(run.request(harness.ApprovalRequested).Arguments))
	require.NoError(t, run.Deny(t.Context(), "", ""))
	run.completes()
	assert.Equal(t, []string{"write 1", "write 2"}, run.noted())
}

func TestArgumentsThatGiveANameTwiceAreRefused(t *testing.T) {
	t.Parallel()
	run := with().unattended().driven(func(run *workflows.Run) (workflows.Text, error) {
		result, err := run.CallTool("write", workflows.Literal(`{"n": 9, "n": 1}`))
		return result.Text, err
	}).start(t)
	assert.Contains(t, run.completes().Text, "twice")
	assert.Empty(t, run.noted())
}

func TestARunOfAnotherDriverIsNotContinued(t *testing.T) {
	t.Parallel()
	run := with().unattended().driven(func(run *workflows.Run) (workflows.Text, error) {
		result, err := run.CallTool("write", workflows.Literal(`{}`))
		return result.Text, err
	}).start(t)
	run.completes()
	_, err := run.Continue(t.Context(), belay.Request{})
	assert.ErrorIs(t, err, belay.ErrInvalid)
}

func TestAChildThatIsCancelledBeforeItsWorkflowStartsDoesNothing(t *testing.T) {
	t.Parallel()
	run := delegating(call("write", `{}`), done).unattended().start(t, delegation, done)
	run.Await(harness.RunStarted)
	child, err := run.env.Client.Run(t.Context(), run.Await(harness.RunStarted).RunID)
	require.NoError(t, err)
	require.NoError(t, child.Cancel(t.Context()))
	run.completes()
	assert.Empty(t, run.noted())
}

func TestAQuestionsTimeDoesNotRunWhileItWaitsBehindAnother(t *testing.T) {
	t.Parallel()
	s := with(agent.RequestInput{})
	s.request.InputTimeout = time.Hour
	run := s.start(t, together(question, question), done)
	for range 2 {
		run.Await(harness.InputRequested)
		run.Skip(50 * time.Minute)
		require.NoError(t, run.Reply(t.Context(), "", "Red"))
	}
	run.completes()
}

func TestAForkTakesUpTheRequestOfItsOwnTurn(t *testing.T) {
	t.Parallel()
	var judged []string
	s := with()
	s.Completion = []harness.CompletionPolicy{harness.CompletionFunc(func(_ context.Context, c harness.Candidate) (harness.Verdict, error) {
		judged = append(judged, c.Request)
		return harness.Verdict{Action: harness.Accept}, nil
	})}
	run := s.start(t, call("read", `{}`), done, done)
	at := run.Await(harness.ToolFinished).Seq
	require.NoError(t, run.FollowUp(t.Context(), "Another task."))
	run.completes()
	run.next(run.Fork(t.Context(), at, belay.Request{})).completes()
	assert.Equal(t, []string{"Do the task.", "Another task.", "Do the task."}, judged)
}

func TestAnAttachmentThatNoModelCanReadIsRefusedAtOnce(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t, belay.WorkerOptions{}, script.Script{})
	_, err := env.Client.Upload(t.Context(), "s", "a.zip", "application/zip", []byte("PK\x03\x04\xff"))
	assert.ErrorIs(t, err, belay.ErrInvalid)
	drawing, err := env.Client.Upload(t.Context(), "s", "a.svg", "image/svg+xml", []byte("<svg/>"))
	require.NoError(t, err)
	assert.Equal(t, model.FilePart, drawing.Type, "it goes as text")
}

func TestAReplyThatCannotBeStoredIsNotPaidForAgain(t *testing.T) {
	t.Parallel()
	s := with()
	s.model = func(model.Request) (model.Reply, error) {
		return model.Reply{Message: model.Message{Continuation: json.RawMessage("{")}, Stop: model.Complete}, nil
	}
	s.start(t).ends(harness.Failed, harness.ReasonModelError)
}
