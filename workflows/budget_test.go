package workflows_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/model"
	"github.com/belay/belay/model/script"
	"github.com/belay/belay/workflows"
)

var endlessReads = times(99, call("read", `{"n": "{{round}}"}`))

func within(limits budgets.Limits) runSetup { return runSetup{request: belay.Request{Budgets: limits}} }

func TestTheFinishingReserveLetsAStoppedRunSayWhereItStands(t *testing.T) {
	t.Parallel()
	s := within(budgets.Limits{ModelCalls: new(3), FinishingCalls: new(1)})
	s.script.Finishing = new(say("Two of three are read."))
	run := s.start(t, endlessReads)
	result := run.ends(harness.Stopped, harness.ReasonBudgetExhausted)
	assert.Equal(t, "Two of three are read.", result.Text)
	assert.Equal(t, 3, result.Budget.ModelCalls.Used)
	assert.Len(t, run.sent(model.ForAgent), 2)
	assertExtends(t, run.env.Requests())
}

func TestALastWordIsJudgedAndNoVerdictCompletesTheRun(t *testing.T) {
	const word, exhausted = "Half is read.", "budget exhausted: 1 of 2 model calls are used"
	verdict := func(v harness.Verdict) harness.CompletionPolicy {
		return harness.CompletionFunc(func(_ context.Context, c harness.Candidate) (harness.Verdict, error) {
			assert.Equal(t, word, c.Answer)
			return v, nil
		})
	}
	type want struct {
		policy          harness.CompletionPolicy
		text, objection string
	}
	each(t, map[string]want{
		"accept":      {verdict(harness.Verdict{Action: harness.Accept}), word, ""},
		"revise":      {verdict(revise), word, "Do better."},
		"await input": {verdict(harness.Verdict{Action: harness.AwaitInput, Instruction: "Which?", Reason: "unclear"}), word, "unclear"},
		"stop":        {verdict(harness.Verdict{Action: harness.Stop, Reason: "it leaks"}), "", "it leaks"},
		"a critic":    {harness.Critic{}, word, "no budget was left to judge it"},
	}, func(t *testing.T, want want) {
		s := within(budgets.Limits{ModelCalls: new(2), FinishingCalls: new(1), Revisions: new(1)})
		s.Completion, s.script.Finishing = []harness.CompletionPolicy{want.policy}, new(say(word))
		run := s.start(t, endlessReads)
		result := run.ends(harness.Stopped, harness.ReasonBudgetExhausted)
		cause, objection, _ := strings.Cut(result.Error, "; the last word was not accepted: ")
		assert.Equal(t, []string{want.text, exhausted, want.objection}, []string{result.Text, cause, objection})
		assert.Zero(t, result.Budget.Revisions.Used)
		assert.Len(t, run.env.Requests(), 2)
	})
}

func TestALastWordNeedsAGrantedRoleAndAWholeReply(t *testing.T) {
	type want struct {
		roles []string
		stop  model.StopReason
		text  string
		calls int
	}
	each(t, map[string]want{
		"granted":     {[]string{"main", "finishing"}, model.Complete, "small", 2},
		"not granted": {[]string{"main"}, model.Complete, "", 1},
		"cut off":     {nil, model.Length, "", 2},
	}, func(t *testing.T, want want) {
		s := within(budgets.Limits{ModelCalls: new(2), FinishingCalls: new(1)})
		s.request.Grants.ModelRoles, s.Models = want.roles, map[string]harness.Model{harness.FinishingRole: {Name: "scripted/small"}}
		s.model = func(req model.Request) (model.Reply, error) {
			if req.Purpose != model.ForFinishing {
				return answer("", toolCall("read", 1)), nil
			}
			reply := answer(req.Model)
			reply.Stop = want.stop
			return reply, nil
		}
		result := s.start(t).ends(harness.Stopped, harness.ReasonBudgetExhausted)
		assert.Equal(t, want.text, result.Text)
		assert.Equal(t, want.calls, result.Budget.ModelCalls.Used)
	})
}

func TestALastWordThatCallsAToolIsDropped(t *testing.T) {
	t.Parallel()
	s := within(budgets.Limits{ModelCalls: new(2), FinishingCalls: new(1)}).unattended()
	s.script.Finishing = &script.Reply{Text: "One more.", ToolCalls: call("write", `{}`).ToolCalls}
	run := s.start(t, endlessReads)
	assert.Empty(t, run.ends(harness.Stopped, harness.ReasonBudgetExhausted).Text)
	assert.Equal(t, []string{"read 1"}, run.noted())
}

func TestWithNoReserveThereIsNoFinishingCall(t *testing.T) {
	t.Parallel()
	run := within(budgets.Limits{ModelCalls: new(2)}).start(t, endlessReads)
	run.ends(harness.Stopped, harness.ReasonBudgetExhausted)
	assert.Len(t, run.env.Requests(), 2)
}

func TestAnExhaustedToolBudgetDeniesTheCallAndTheRunGoesOn(t *testing.T) {
	t.Parallel()
	s := within(budgets.Limits{ToolCalls: new(1)})
	s.request.Approve = "none"
	run := s.start(t, call("write", `{}`), call("read", `{"n": 1}`), call("read", `{"n": 2}`), done)
	run.completes()
	assert.Equal(t, []string{harness.FailDenied, "ok", harness.FailBudget}, run.outcomes(), "the denied call is free")
}

func TestMoneyIsCountedExactlyAndStopsTheRun(t *testing.T) {
	t.Parallel()
	s := within(budgets.Limits{Cost: new(3 * budgets.Cent)})
	s.request.Prices = map[string]budgets.Price{"scripted/model": {Input: 100 * budgets.Cent, Output: 100 * budgets.Cent}}
	reply := endlessReads
	reply.Usage = &model.Usage{InputTokens: 9_990, OutputTokens: 10}
	budget := s.start(t, reply).ends(harness.Stopped, harness.ReasonBudgetExhausted).Budget
	assert.Equal(t, 3*budgets.Cent, budget.Cost.Used)
	assert.Equal(t, 3, budget.ModelCalls.Used)
}

func TestACallThatEndsWithNoWordLeavesNothingReservedForADriverThatGoesOn(t *testing.T) {
	t.Parallel()
	s := runSetup{model: func(model.Request) (model.Reply, error) { panic("oops") }}.driven(func(run *workflows.Run) (text, error) {
		_, _ = run.CallModel()
		budget, err := run.Budget()
		return literal(fmt.Sprint(budget.ModelCalls.Used, " used, ", budget.ModelCalls.Reserved, " reserved")), err
	})
	assert.Equal(t, "1 used, 0 reserved", s.start(t).completes().Text)
}

func TestALimitOnMoneyNeedsAPriceForEveryRoleAndFallback(t *testing.T) {
	each(t, map[string]map[string]harness.Model{
		"a role":     {harness.SummaryRole: {Name: "scripted/free"}},
		"a fallback": {harness.MainRole: {Fallback: []harness.Model{{Name: "scripted/free"}}}},
	}, func(t *testing.T, models map[string]harness.Model) {
		s := within(budgets.Limits{Cost: new(budgets.Cent)})
		s.Models, s.request.Prices = models, map[string]budgets.Price{"scripted/model": {Input: budgets.Cent}}
		assert.Contains(t, s.start(t, done).ends(harness.Failed, harness.ReasonInvalidRequest).Error, `"scripted/free" has no price`)
	})
}

func TestALimitOnMoneyNeedsAPrice(t *testing.T) {
	t.Parallel()
	run := within(budgets.Limits{Cost: new(budgets.Cent)}).start(t, done)
	assert.Contains(t, run.ends(harness.Failed, harness.ReasonInvalidRequest).Error, "has no price")
	assert.Empty(t, run.env.Requests())
}

func TestOutputIsClampedToTheTokensThatAreLeft(t *testing.T) {
	t.Parallel()
	run := within(budgets.Limits{Tokens: new(500)}).start(t, done)
	run.completes()
	require.Len(t, run.env.Requests(), 1)
	req := run.env.Requests()[0]
	assert.Equal(t, 500, model.EstimateTokens(req)+req.MaxOutputTokens)
}

func TestARunsOwnSettingsBeatTheDefaultsOfItsHarness(t *testing.T) {
	t.Parallel()
	s := within(budgets.Limits{ModelCalls: new(2)})
	s.request.Model = "scripted/chosen"
	s.Budgets = budgets.Limits{ModelCalls: new(1), ToolCalls: new(7)}
	s.Models = map[string]harness.Model{harness.MainRole: {Name: "scripted/default"}}
	run := s.start(t, call("read", `{}`), done)
	assert.Equal(t, 7, *run.completes().Budget.ToolCalls.Limit)
	assert.Equal(t, "chosen", run.env.Requests()[0].Model)
}
