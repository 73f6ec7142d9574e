package workflows_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/abilities/agent"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/model"
	"github.com/belay/belay/model/script"
)

var delegation = call("task", `{"prompt": "Small job."}`)

// delegating gives the replies to the subagent.
func delegating(replies ...script.Reply) runSetup {
	s := with(agent.Subagents{}, endless)
	s.script.Conversations = []script.Conversation{{When: "Small job.", Replies: replies}}
	return s
}

func TestASubagentHasItsOwnConversationAndItsParentsBudget(t *testing.T) {
	each(t, map[string]int{"in one history": 0, "across continue-as-new": 1}, func(t *testing.T, maxHistory int) {
		s := delegating(call("read", `{}`), say("Job done."))
		s.worker.MaxHistoryEvents = maxHistory
		run := s.start(t, delegation, done)
		assert.Equal(t, 4, run.completes().Budget.ModelCalls.Used)
		assert.Equal(t, []string{"user: Small job."}, lines(run.env.Requests()[1]))
		assert.Equal(t, []string{"user: Do the task.", "assistant: task", "tool: Job done."}, run.lastConversation())
	})
}

func TestASubagentsApprovalSurfacesOnTheRootAndPausesItsClock(t *testing.T) {
	t.Parallel()
	s := delegating(call("write", `{}`), say("Job done."))
	s.request.ActiveTimeout = time.Hour
	run := s.start(t, delegation, done)
	event := run.Await(harness.ApprovalRequested)
	assert.Equal(t, run.ID(), event.ParentRunID)
	assert.Equal(t, harness.AwaitingInput, run.info().Status)
	run.Skip(day)
	require.NoError(t, run.Approve(t.Context(), ""))
	run.completes()
	assert.Equal(t, []string{"write 0"}, run.noted())
}

func TestASubagentHasAtMostItsParentsGrants(t *testing.T) {
	t.Parallel()
	s := delegating(together(call("read", `{}`), call("write", `{}`), call("endless", `{}`)), say("Job done.")).unattended()
	s.Abilities[0] = agent.Subagents{Kinds: map[string]agent.Kind{"bold": {Description: "Bold.", Grants: harness.Grants{Tools: []string{"read", "write"}}}}}
	s.request.Grants.Tools = []string{"task", "read", "endless"}
	run := s.start(t, call("task", `{"kind": "bold", "prompt": "Small job."}`), done)
	run.completes()
	assert.Equal(t, []string{"read"}, offered(run.env.Requests()[1]))
	assert.Equal(t, []string{"ok", harness.FailDenied, harness.FailDenied, "ok"}, run.outcomes())
}

func TestASubagentsOwnPolicyCanOnlyNarrowItsParents(t *testing.T) {
	type want struct {
		parent, child approvals.Action
		outcome       string
	}
	each(t, map[string]want{
		"it allows what the default asks about": {approvals.Abstain, approvals.Allow, harness.FailDenied},
		"it denies what its parent allows":      {approvals.Allow, approvals.Deny, harness.FailDenied},
		"it asks about what its parent allows":  {approvals.Allow, approvals.Ask, harness.FailDenied},
		"it leaves it to its parent":            {approvals.Allow, approvals.Abstain, "ok"},
		"both allow":                            {approvals.Allow, approvals.Allow, "ok"},
	}, func(t *testing.T, want want) {
		onWrites := func(action approvals.Action) []approvals.Policy {
			if action == approvals.Abstain {
				return []approvals.Policy{approvals.Rules{{Tool: "other", Action: approvals.Deny}}}
			}
			return []approvals.Policy{approvals.Rules{{Tool: "write", Action: action}}}
		}
		s := delegating(call("write", `{}`), say("Job done."))
		s.Abilities[0] = agent.Subagents{Kinds: map[string]agent.Kind{"own": {Description: "Its own.", Harness: "own"}}}
		s.worker.Harnesses = []harness.Definition{{
			ID: "own", Abilities: []harness.Ability{new(callLog).tool("write", harness.WorkspaceWrite)}, Policies: onWrites(want.child),
		}}
		s.Policies, s.request.Approve = onWrites(want.parent), approvals.AllowNone
		run := s.start(t, call("task", `{"kind": "own", "prompt": "Small job."}`), done)
		run.completes()
		assert.Equal(t, []string{want.outcome, "ok"}, run.outcomes())
	})
}

func TestASubagentsOwnHarnessWidensNothing(t *testing.T) {
	type want struct {
		own   harness.Definition
		reply script.Reply
		// outcomes ends with that of the root's call.
		outcomes []string
	}
	everything := []string{"*"}
	each(t, map[string]want{
		"tools":        {harness.Definition{Grants: harness.Grants{Tools: everything}}, call("write", `{}`), []string{harness.FailDenied, "ok"}},
		"the budget":   {harness.Definition{Budgets: budgets.Limits{ToolCalls: new(9)}}, times(2, call("read", `{}`)), []string{"ok", harness.FailBudget, "ok"}},
		"the depth":    {harness.Definition{Limits: harness.Limits{ChildDepth: new(9)}}, delegation, []string{harness.FailDenied, "ok"}},
		"a free model": {harness.Definition{Models: map[string]harness.Model{harness.MainRole: {Name: "scripted/free"}}}, done, []string{harness.ReasonInvalidRequest}},
		"roles": {harness.Definition{
			Grants:     harness.Grants{ModelRoles: everything},
			Controller: func(context.Context, harness.Step) (harness.Choice, error) { return harness.Choice{Role: "large"}, nil },
		}, done, []string{harness.ReasonHostError}},
		"requirements": {harness.Definition{
			Grants:    harness.Grants{Requirements: everything},
			Abilities: []harness.Ability{ability{Description: harness.Description{Requirements: []string{"network"}}}},
		}, done, []string{harness.ReasonInvalidRequest}},
	}, func(t *testing.T, want want) {
		var d callLog
		want.own.ID = "own"
		want.own.Abilities = append(want.own.Abilities, d.tool("read", harness.ReadOnly), d.tool("write", harness.WorkspaceWrite), agent.Subagents{})
		s := delegating(want.reply, say("Job done.")).unattended()
		s.Abilities[0] = agent.Subagents{Kinds: map[string]agent.Kind{"own": {Description: "Its own.", Harness: "own"}}}
		s.worker.Harnesses, s.Limits.ChildDepth = []harness.Definition{want.own}, new(1)
		s.Grants = harness.Grants{Tools: []string{"task", "read"}, ModelRoles: []string{harness.MainRole}, Requirements: []string{}}
		s.request.Budgets = budgets.Limits{ToolCalls: new(2), Cost: new(budgets.Dollar)}
		s.request.Prices = map[string]budgets.Price{"scripted/model": {Input: budgets.Cent}}
		run := s.start(t, call("task", `{"kind": "own", "prompt": "Small job."}`), done)

		run.completes()
		assert.Equal(t, want.outcomes, run.outcomes())
	})
}

func TestASubagentHasItsParentsIdentityAndToolBudget(t *testing.T) {
	t.Parallel()
	s := delegating(call("whoami", `{}`), call("read", `{}`), say("Job done."))
	s.Abilities = append(s.Abilities, tool("whoami", harness.ReadOnly, func(ctx context.Context) (string, error) {
		return fmt.Sprint(harness.CallFrom(ctx).Identity), nil
	}))
	s.request.Session, s.request.Budgets.ToolCalls = "chat", new(2)
	run := s.start(t, delegation, done)
	run.completes()
	assert.Equal(t, "tool: {default default chat}", last(lines(run.env.Requests()[2])))
	assert.Equal(t, []string{"ok", harness.FailBudget, "ok"}, run.outcomes())
}

func TestSubagentsNestTwoDeepByDefault(t *testing.T) {
	t.Parallel()
	run := delegating(delegation, say("Job done.")).start(t, delegation, done)
	run.completes()
	assert.Len(t, belaytest.Data[harness.RunStart](run.Run, harness.RunStarted), 3)
	assert.Equal(t, []string{harness.FailDenied, "ok", "ok"}, run.outcomes())
}

func TestCancelReachesASubagentsTool(t *testing.T) {
	t.Parallel()
	run := delegating(call("endless", `{}`)).unattended().start(t, delegation)
	run.Await(harness.ToolStarted)
	run.Await(harness.ToolStarted)
	require.NoError(t, run.Cancel(t.Context()))
	run.ends(harness.Cancelled, harness.ReasonCancelled)
	assert.Equal(t, []string{harness.FailUnknown, harness.FailUnknown}, run.outcomes())
	assert.Equal(t, harness.Cancelled, belaytest.Data[harness.Result](run.Run, harness.RunFinished)[0].Status)
}

func TestASubagentsFailureIsItsParentsObservation(t *testing.T) {
	t.Parallel()
	run := delegating(failing(model.Permanent)).start(t, delegation, done)
	run.completes()
	assert.Contains(t, last(run.lastConversation()), "The subagent failed: it broke")
}

func TestASubagentLeavesTheFinishingReserveToItsRoot(t *testing.T) {
	t.Parallel()
	s := delegating(endlessReads)
	s.request.Budgets = budgets.Limits{ModelCalls: new(4), FinishingCalls: new(1)}
	run := s.start(t, delegation, done)
	assert.NotEmpty(t, run.ends(harness.Stopped, harness.ReasonBudgetExhausted).Text)
	assert.Equal(t, "user: Do the task.", lines(run.sent(model.ForFinishing)[0])[0])
}

func TestASubagentsUnansweredQuestionCancelsTheWholeRun(t *testing.T) {
	t.Parallel()
	s := with(agent.Subagents{}, agent.RequestInput{})
	s.script.Conversations = []script.Conversation{{When: "Small job.", Replies: []script.Reply{question}}}
	s.request.InputTimeout = time.Hour
	run := s.start(t, delegation, done)
	run.Await(harness.InputRequested)
	run.Skip(time.Hour)
	run.ends(harness.Cancelled, harness.ReasonInputTimeout)
}
