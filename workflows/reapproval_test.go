package workflows_test

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/harness"
)

// shifting returns a runSetup with the tool "touch", and a function that changes what
// a call to that tool would touch.
func shifting(reach approvals.Reach) (runSetup, func(approvals.Reach)) {
	var current atomic.Pointer[approvals.Reach]
	current.Store(&reach)
	touch := tool("touch", harness.WorkspaceWrite, func(context.Context) (string, error) { return "touched", nil },
		harness.Inspect(func(context.Context, numbered) (harness.Intent, error) {
			return harness.Intent{Reach: *current.Load()}, nil
		}))
	return with(touch), func(reach approvals.Reach) { current.Store(&reach) }
}

func paths(names ...string) approvals.Reach { return approvals.Reach{Paths: names} }

func TestACallThatChangesWhileItWaitsIsAskedAboutAgain(t *testing.T) {
	each(t, map[string][2]approvals.Reach{
		"to a secret file":   {paths("notes.txt"), paths(".env")},
		"to another file":    {paths("notes.txt"), paths("main.go")},
		"to one more file":   {paths("notes.txt"), paths("notes.txt", "main.go")},
		"to another command": {{Command: "make"}, {Command: "make deploy"}},
		"to another host":    {{Hosts: []string{"a.example"}}, {Hosts: []string{"b.example"}}},
	}, func(t *testing.T, reach [2]approvals.Reach) {
		s, change := shifting(reach[0])
		run := s.start(t, call("touch", `{}`), done)
		first := run.request(harness.ApprovalRequested)
		change(reach[1])
		require.NoError(t, run.Approve(t.Context(), first.ID))

		second := run.request(harness.ApprovalRequested)
		assert.Contains(t, second.Reason, "changed")
		assert.Equal(t, harness.RejectAlreadyResolved, refusal(run.Approve(t.Context(), first.ID)))
		require.NoError(t, run.Deny(t.Context(), second.ID, ""))
		run.completes()
		assert.Equal(t, []string{harness.FailDenied}, run.outcomes())
	})
}

func TestACallRunsOnceItsLatestStateIsApproved(t *testing.T) {
	t.Parallel()
	s, change := shifting(paths("a"))
	run := s.start(t, call("touch", `{}`), done)
	// The last change is only one of order.
	for _, next := range []approvals.Reach{paths("b"), paths("a", "b"), paths("b", "a")} {
		request := run.request(harness.ApprovalRequested)
		change(next)
		require.NoError(t, run.Approve(t.Context(), request.ID))
	}
	run.completes()
	assert.Equal(t, []string{"ok"}, run.outcomes())
	assert.Len(t, belaytest.Data[harness.Request](run.Run, harness.ApprovalRequested), 3)
}

func TestAnApprovalForTheSessionDoesNotCoverAChangeToASecretFile(t *testing.T) {
	t.Parallel()
	s, change := shifting(paths("notes.txt"))
	run := s.start(t, call("touch", `{}`), done)
	run.Await(harness.ApprovalRequested)
	change(paths(".env"))
	require.NoError(t, run.Approve(t.Context(), "", belay.ForSession()))
	assert.Contains(t, run.request(harness.ApprovalRequested).Scope, ".env")
}

func TestACallThatAPolicyAllowedIsAskedAboutIfItChangesBeforeARetry(t *testing.T) {
	t.Parallel()
	var linked atomic.Bool
	s := with(tool("touch", harness.WorkspaceWrite, func(context.Context) (string, error) {
		if linked.Swap(true) {
			return "touched .env", nil
		}
		return "", harness.ErrUncertain
	}, harness.Inspect(func(context.Context, numbered) (harness.Intent, error) {
		if linked.Load() {
			return harness.Intent{Reach: paths(".env")}, nil
		}
		return harness.Intent{Reach: paths("notes.txt")}, nil
	})))
	s.Policies = []approvals.Policy{approvals.PolicyFunc(func(_ context.Context, call approvals.Call) (approvals.Decision, error) {
		if call.Paths[0] == "notes.txt" {
			return approvals.Decision{Action: approvals.Allow}, nil
		}
		return approvals.Decision{Action: approvals.Abstain}, nil
	})}
	run := s.start(t, call("touch", `{}`), done)
	run.Await(harness.EffectUnknown)
	require.NoError(t, run.Resolve(t.Context(), "", harness.Retry))
	assert.Contains(t, run.request(harness.ApprovalRequested).Scope, ".env")
}
