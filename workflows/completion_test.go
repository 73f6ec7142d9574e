package workflows_test

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/model"
	"github.com/belay/belay/model/script"
)

var revise = harness.Verdict{Action: harness.Revise, Instruction: "Do better."}

// judged accepts the answer "Done.", and gives any other the verdict.
func judged(revisions int, verdict harness.Verdict) runSetup {
	s := within(budgets.Limits{Revisions: &revisions}).unattended()
	s.Completion = []harness.CompletionPolicy{harness.CompletionFunc(func(_ context.Context, c harness.Candidate) (harness.Verdict, error) {
		if c.Answer == "Done." {
			return harness.Verdict{Action: harness.Accept}, nil
		}
		return verdict, nil
	})}
	return s
}

func TestAVerdictCanEndTheRun(t *testing.T) {
	type want struct {
		verdict harness.Verdict
		status  harness.Status
		reason  string
	}
	each(t, map[string]want{
		"stop":              {harness.Verdict{Action: harness.Stop, Reason: "hopeless"}, harness.Stopped, harness.ReasonNotAccepted},
		"no revision left":  {revise, harness.Stopped, harness.ReasonRevisionLimit},
		"unknown action":    {harness.Verdict{Action: "maybe"}, harness.Failed, harness.ReasonInvalidCompletion},
		"too much evidence": {harness.Verdict{Action: harness.Accept, Evidence: make([]string, 33)}, harness.Failed, harness.ReasonInvalidCompletion},
		"too long":          {harness.Verdict{Action: harness.Accept, Reason: strings.Repeat("x", 8192)}, harness.Failed, harness.ReasonInvalidCompletion},
	}, func(t *testing.T, want want) {
		assert.Equal(t, "Draft.", judged(0, want.verdict).start(t, say("Draft.")).ends(want.status, want.reason).Text)
	})
}

func TestARevisionRunsNoToolsAndTheBanEndsWithItsTurn(t *testing.T) {
	t.Parallel()
	write := call("write", `{"n": "{{round}}"}`)
	run := judged(1, revise).start(t, say("Draft."), write, done, write, done)
	require.NoError(t, run.FollowUp(t.Context(), "Next."))
	assert.Equal(t, 1, run.completes().Budget.Revisions.Used)
	assert.Equal(t, "user: Do better.", run.lastConversation()[2])
	assert.Equal(t, []string{"write 4"}, run.noted())
}

func TestTheHostCanAllowEffectsInARevision(t *testing.T) {
	t.Parallel()
	s := judged(1, revise)
	s.RevisionEffects = true
	run := s.start(t, say("Draft."), call("write", `{}`), done)
	run.completes()
	assert.Equal(t, []string{"write 0"}, run.noted())
}

func TestAVerdictCanAskTheUser(t *testing.T) {
	t.Parallel()
	run := judged(0, harness.Verdict{Action: harness.AwaitInput, Instruction: "Which year?"}).start(t, say("Draft."), done)
	assert.Equal(t, "Which year?", run.request(harness.InputRequested).Question.Text)
	require.NoError(t, run.Reply(t.Context(), "", "1999"))
	run.completes()
	assert.Contains(t, last(run.lastConversation()), "1999")
}

func TestAnAnswerOvertakenBySteeringIsNotJudged(t *testing.T) {
	t.Parallel()
	run := judged(0, revise).start(t, say("Draft."), done)
	run.Await(harness.ModelFinished)
	require.NoError(t, run.Steer(t.Context(), "Wait."))
	run.completes()
	assert.Len(t, belaytest.Data[harness.Verdict](run.Run, harness.CompletionDecided), 1)
}

func TestAnAnswerThatFitsTheSchemaBecomesTheOutput(t *testing.T) {
	t.Parallel()
	s := within(budgets.Limits{Revisions: new(1)})
	s.Completion = []harness.CompletionPolicy{harness.OutputSchema{Schema: []byte(`{"type": "object", "required": ["total"]}`)}}
	assert.JSONEq(t, `{"total": 3}`, string(s.start(t, say(`{}`), say(`{"total": 3}`)).completes().Output))
}

func TestACriticSharesTheBudgetAndPassesNoHooks(t *testing.T) {
	t.Parallel()
	var d callLog
	s := controlled(func(harness.Step) harness.Choice { d.note("controller"); return harness.Choice{} })
	s.Abilities = []harness.Ability{middleware(harness.Middleware{Request: func(context.Context, *model.Request) error { d.note("middleware"); return nil }})}
	s.Completion, s.script.Control = []harness.CompletionPolicy{harness.Critic{}}, []script.Reply{say(`{"verdict": "accept"}`)}
	run := s.start(t, done)
	assert.Equal(t, 2, run.completes().Budget.ModelCalls.Used)
	assert.Empty(t, run.sent(model.ForControl)[0].Tools)
	assert.Equal(t, []string{"controller", "middleware"}, d.noted())
}

func TestACriticFailsClosed(t *testing.T) {
	each(t, map[string]script.Reply{
		"malformed":    say("Looks fine."),
		"calls a tool": {Text: `{"verdict": "accept"}`, ToolCalls: call("write", `{}`).ToolCalls},
	}, func(t *testing.T, review script.Reply) {
		s := runSetup{}.unattended()
		s.Completion, s.script.Control = []harness.CompletionPolicy{harness.Critic{}}, []script.Reply{review}
		run := s.start(t, done)
		run.ends(harness.Stopped, harness.ReasonNotAccepted)
		assert.Empty(t, run.noted())
	})
}

// verified has a shell whose nth run gives what check returns.
func verified(check func(nth int) (harness.Output, error)) runSetup {
	var d callLog
	type args struct {
		Command string `json:"command"`
	}
	s := with(harness.NewTool("shell", "A shell.", harness.Process, func(_ context.Context, in args) (harness.Output, error) {
		d.note(in.Command)
		return check(len(d.noted()))
	}))
	s.request = belay.Request{Verify: "make check", Approve: approvals.AllowEdits}
	return s
}

func TestAFailedVerifyCommandGoesBackToTheAgentUntilItPasses(t *testing.T) {
	t.Parallel()
	run := verified(func(nth int) (harness.Output, error) {
		return harness.Output{Text: "FAIL: TestSum", ExitCode: new(2 - nth)}, nil
	}).start(t, done, call("write", `{}`), say("Fixed."))
	result := run.completes()
	assert.Equal(t, "Fixed.", result.Text)
	assert.Contains(t, run.lastConversation()[2], "FAIL: TestSum")
	assert.Equal(t, []string{"write 0"}, run.noted())
	assert.Equal(t, 1, result.Budget.ToolCalls.Used, "the command needs neither approval nor budget")
}

func TestVerifyNeverPassesWithoutExitStatusZero(t *testing.T) {
	each(t, map[string]func(int) (harness.Output, error){
		"it fails":   func(int) (harness.Output, error) { return harness.Output{ExitCode: new(1)}, nil },
		"no status":  func(int) (harness.Output, error) { return harness.Output{Text: "ok"}, nil },
		"it is lost": func(int) (harness.Output, error) { return harness.Output{}, harness.ErrUncertain },
	}, func(t *testing.T, check func(int) (harness.Output, error)) {
		result := verified(check).start(t, times(9, done)).ends(harness.Stopped, harness.ReasonRevisionLimit)
		assert.Equal(t, 3, result.Budget.Revisions.Used)
	})
}

func TestVerifyYieldsToTheRunsRevisionLimitAndToADenial(t *testing.T) {
	t.Parallel()
	s := verified(func(int) (harness.Output, error) { return harness.Output{ExitCode: new(1)}, nil })
	s.request.Budgets.Revisions = new(0)
	s.start(t, done).ends(harness.Stopped, harness.ReasonRevisionLimit)
	s.Policies = []approvals.Policy{always(approvals.Deny, nil)}
	s.start(t, done).ends(harness.Stopped, harness.ReasonNotAccepted)
}

func TestVerifyNeedsAShell(t *testing.T) {
	t.Parallel()
	run := runSetup{request: belay.Request{Verify: "make check"}}.start(t, done)
	assert.Contains(t, run.ends(harness.Failed, harness.ReasonInvalidRequest).Error, "shell")
}
