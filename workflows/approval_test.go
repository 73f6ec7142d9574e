package workflows_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/model"
	"github.com/belay/belay/model/script"
	"github.com/belay/belay/workflows"
)

const day = 24 * time.Hour

func always(action approvals.Action, err error) approvals.Policy {
	return approvals.PolicyFunc(func(context.Context, approvals.Call) (approvals.Decision, error) {
		return approvals.Decision{Action: action}, err
	})
}

func TestNoOneWidensAnothersGrants(t *testing.T) {
	each(t, map[string]int{"worker": 0, "harness": 1, "request": 2}, func(t *testing.T, narrow int) {
		s := runSetup{}.unattended()
		grants := []*harness.Grants{&s.worker.Grants, &s.Grants, &s.request.Grants}
		for _, g := range grants {
			g.Tools = []string{"*"}
		}
		grants[narrow].Tools = []string{"read"}
		run := s.start(t, call("write", `{}`), done)
		run.completes()
		assert.Equal(t, []string{"read"}, offered(run.env.Requests()[0]))
		assert.Equal(t, []string{harness.FailDenied}, run.outcomes())
	})
}

func TestACriticOrADriverCallsNoRoleThatIsNotGranted(t *testing.T) {
	each(t, map[string]runSetup{
		"a critic": {Definition: harness.Definition{Completion: []harness.CompletionPolicy{harness.Critic{}}}},
		"a driver": runSetup{}.driven(func(run *workflows.Run) (text, error) {
			reply, err := run.CallControlModel("critic", "", run.Task())
			return reply.Text, err
		}),
	}, func(t *testing.T, s runSetup) {
		s.request.Grants.ModelRoles, s.script.Control = []string{harness.MainRole}, []script.Reply{say(`{"verdict": "accept"}`)}
		run := s.start(t, done)

		assert.Contains(t, run.ends(harness.Failed, harness.ReasonHostError).Error, `"critic" is not granted`)
		assert.Empty(t, run.sent(model.ForControl))
	})
}

func TestTheStrictestPolicyWinsAndABrokenOneDenies(t *testing.T) {
	each(t, map[string]approvals.Policy{
		"deny": always(approvals.Deny, nil), "error": always(approvals.Allow, errors.New("down")), "invalid": always("perhaps", nil),
	}, func(t *testing.T, policy approvals.Policy) {
		s := runSetup{}.unattended()
		s.Policies, s.worker.Policies = []approvals.Policy{always(approvals.Allow, nil)}, []approvals.Policy{policy}
		run := s.start(t, call("read", `{}`), done)
		run.completes()
		assert.Equal(t, []string{harness.FailDenied}, run.outcomes())
	})
}

func TestTheModeAnswersForAPerson(t *testing.T) {
	ran := map[approvals.Mode][]string{
		approvals.AllowAll: {"read 0", "write 0"}, approvals.AllowEdits: {"read 0", "write 0"},
		approvals.AllowNone: {"read 0"}, approvals.PlanOnly: {"read 0"},
	}
	each(t, map[string]approvals.Mode{"all": "all", "edits": "edits", "none": "none", "plan": "plan"}, func(t *testing.T, mode approvals.Mode) {
		run := runSetup{request: belay.Request{Approve: mode}}.start(t, together(call("read", `{}`), call("write", `{}`)), done)
		run.completes()
		assert.Equal(t, ran[mode], run.noted())
	})
}

func TestAnApprovalPermitsOneDispatchAndTheFirstDecisionWins(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	run := runSetup{request: belay.Request{Reviewers: []string{"rita"}}}.start(t, times(2, call("write", `{"n": 1}`)), done)
	first := run.request(harness.ApprovalRequested)
	assert.Equal(t, []string{"default", "default", run.ID(), "write"}, []string{first.Tenant, first.User, first.RunID, first.Tool})
	assert.JSONEq(t, `{"n": 1}`, string(first.Arguments))

	_, err := run.env.Client.As("default", "stranger").Run(ctx, run.ID())
	assert.ErrorIs(t, err, belay.ErrNotFound)
	reviewed, err := run.env.Client.As("default", "rita").Run(ctx, run.ID())
	require.NoError(t, err)
	assert.Equal(t, harness.RejectWrongReviewer, refusal(reviewed.Steer(ctx, "Mine now.")))
	assert.Equal(t, harness.RejectMismatch, refusal(reviewed.Approve(ctx, first.ID, belay.WithHash("other"))))
	assert.Equal(t, harness.RejectNotPending, refusal(reviewed.Approve(ctx, "req-other")))
	require.NoError(t, reviewed.Approve(ctx, first.ID, belay.WithHash(first.Hash)))
	assert.Equal(t, harness.RejectAlreadyResolved, refusal(run.Deny(ctx, first.ID, "too late")))

	second := run.request(harness.ApprovalRequested)
	assert.Equal(t, harness.RejectAlreadyResolved, refusal(run.Approve(ctx, first.ID)))
	require.NoError(t, run.Deny(ctx, second.ID, "once is enough"))
	run.completes()
	assert.Equal(t, []string{"write 1"}, run.noted())
	assert.Contains(t, last(run.lastConversation()), "once is enough")
	decision := belaytest.Data[harness.Decision](run.Run, harness.ApprovalDecided)[0]
	assert.Equal(t, "rita", decision.By)
	assert.False(t, decision.At.Before(first.CreatedAt))
}

func TestAnswersReachTheRightOneOfParallelRequests(t *testing.T) {
	t.Parallel()
	s := runSetup{}
	s.Policies = []approvals.Policy{always(approvals.Ask, nil)}
	run := s.start(t, together(call("read", `{"n": 1}`), call("read", `{"n": 2}`)), done)
	ids := map[string]string{}
	for range 2 {
		request := run.request(harness.ApprovalRequested)
		ids[string(request.Arguments)] = request.ID
	}
	assert.Equal(t, harness.RejectInvalid, refusal(run.Approve(t.Context(), "")), "it is ambiguous")
	require.NoError(t, run.Deny(t.Context(), ids[`{"n":2}`], ""))
	require.NoError(t, run.Approve(t.Context(), ids[`{"n":1}`]))
	assert.Equal(t, harness.RejectAlreadyResolved, refusal(run.Approve(t.Context(), ids[`{"n":1}`])))
	run.completes()
	assert.Equal(t, []string{"read 1"}, run.noted())
}

func TestAnApprovalExpiresIntoADenialAfterSevenDays(t *testing.T) {
	t.Parallel()
	run := runSetup{}.start(t, times(2, call("write", `{"n": "{{round}}"}`)), done)
	run.Await(harness.ApprovalRequested)
	run.Skip(7*day - time.Hour)
	require.NoError(t, run.Approve(t.Context(), ""))
	request := run.request(harness.ApprovalRequested)
	run.Skip(7 * day)
	run.Await(harness.ToolFinished)
	assert.Equal(t, harness.RejectAlreadyResolved, refusal(run.Approve(t.Context(), request.ID)))
	run.completes()
	assert.Equal(t, []string{"write 1"}, run.noted())
	assert.Contains(t, last(run.lastConversation()), "expired")
}

func TestAnApprovalForTheSessionCoversItsLaterRunsOnly(t *testing.T) {
	t.Parallel()
	write := call("write", `{}`)
	run := runSetup{request: belay.Request{Session: "chat"}}.start(t, write, write, done, write, done)
	run.Await(harness.ApprovalRequested)
	require.NoError(t, run.Approve(t.Context(), "", belay.ForSession()))
	run.completes()
	run.env.Start(belay.Request{Session: "chat", Input: "Again."}).Result()
	assert.Len(t, run.noted(), 3)
	run.env.Start(belay.Request{Session: "other", Input: "Again."}).Await(harness.ApprovalRequested)
}

func TestAFinalDenialStopsTheRun(t *testing.T) {
	t.Parallel()
	run := runSetup{}.start(t, together(call("write", `{}`), call("read", `{}`)))
	run.Await(harness.ApprovalRequested)
	require.NoError(t, run.Deny(t.Context(), "", "never", belay.Final()))
	assert.Contains(t, run.ends(harness.Stopped, harness.ReasonDenied).Error, "never")
	assert.Equal(t, []string{harness.FailDenied, harness.FailNotStarted}, run.outcomes())
}

func TestAnApprovalDoesNotLiftTheToolBudget(t *testing.T) {
	t.Parallel()
	run := within(budgets.Limits{ToolCalls: new(0)}).start(t, call("write", `{}`), done)
	run.Await(harness.ApprovalRequested)
	require.NoError(t, run.Approve(t.Context(), ""))
	run.completes()
	assert.Equal(t, []string{harness.FailBudget}, run.outcomes())
}
