package workflows_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/model"
	"github.com/belay/belay/model/script"
	"github.com/belay/belay/workflows"
)

type text = workflows.Text

var literal = workflows.Literal

func TestTheAgentDriverKeepsTheContract(t *testing.T) {
	t.Parallel()
	def := harness.Definition{ID: "test", Abilities: []harness.Ability{new(callLog).tool("read", harness.ReadOnly)}}
	belaytest.CheckDriver(t, workflows.AgentCopy(), def, belaytest.Script(together(call("read", `{"n": 1}`), call("read", `{"n": 2}`)), done))
}

func TestAStepBeforeTwoQuestionsRunsOnce(t *testing.T) {
	t.Parallel()
	run := runSetup{}.unattended().driven(func(run *workflows.Run) (text, error) {
		_, written := run.CallTool("write", literal(`{"n": 1}`))
		choice, chosen := run.AskChoice([]string{"tea", "coffee"}, literal("Which?"))
		name, named := run.Ask(literal(fmt.Sprint("Who takes choice ", choice, "?")))
		return name, errors.Join(written, chosen, named)
	}).start(t)
	run.Await(harness.InputRequested)
	require.NoError(t, run.Reply(t.Context(), "", "Coffee"))
	assert.Equal(t, "Who takes choice 1?", run.request(harness.InputRequested).Question.Text)
	require.NoError(t, run.Reply(t.Context(), "", "Ada"))
	assert.Equal(t, "Ada", run.completes().Text)
	assert.Equal(t, []string{"write 1"}, run.noted())
}

func TestADriversOwnCallsPassTheSameChecks(t *testing.T) {
	t.Parallel()
	run := runSetup{}.driven(func(run *workflows.Run) (answer text, err error) {
		for _, call := range [][2]string{{"absent", `{}`}, {"read", `{"n":`}, {"read", `[]`}, {"read", ``}, {"write", `{}`}} {
			result, err := run.CallTool(call[0], literal(call[1]))
			if answer = result.Text; err != nil {
				return answer, err
			}
		}
		return answer, nil
	}).start(t)
	run.Await(harness.ApprovalRequested)
	require.NoError(t, run.Deny(t.Context(), "", "not today"))
	assert.Contains(t, run.completes().Text, "not today")
	invalid := harness.FailInvalidArguments
	assert.Equal(t, []string{harness.FailUnknownTool, invalid, invalid, "ok", harness.FailDenied}, run.outcomes())
}

func TestADriverTakesOnlyTheControlsThatItDeclares(t *testing.T) {
	t.Parallel()
	run := runSetup{}.driven(func(run *workflows.Run) (text, error) {
		inputs, err := run.TakeInput()
		if err != nil {
			return text{}, err
		}
		return inputs[0], nil
	}, workflows.Steer).start(t)
	assert.Equal(t, harness.RejectUnsupported, refusal(run.FollowUp(t.Context(), "Later.")))
	require.NoError(t, run.Steer(t.Context(), "Now."))
	assert.Equal(t, "Now.", run.completes().Text)
}

func TestWorkThatADriverStartsIsAwaited(t *testing.T) {
	t.Parallel()
	run := runSetup{}.unattended().driven(func(run *workflows.Run) (text, error) {
		run.Go(func(run *workflows.Run) error {
			_, err := run.CallTool("write", text{})
			return err
		})
		return literal("Left early."), nil
	}).start(t)
	run.completes()
	assert.Equal(t, []string{"ok"}, run.outcomes())
}

func TestADriversErrorCancelsItsOtherWork(t *testing.T) {
	t.Parallel()
	run := with(endless).unattended().driven(func(run *workflows.Run) (text, error) {
		run.Go(func(run *workflows.Run) error {
			_, err := run.CallTool("endless", text{})
			return err
		})
		_, err := run.Ask(literal("Give up?"))
		return text{}, errors.Join(err, errors.New("it gave up"))
	}).start(t)
	run.Await(harness.ToolStarted)
	if len(run.info().Pending) == 0 {
		run.Await(harness.InputRequested)
	}
	require.NoError(t, run.Reply(t.Context(), "", "Yes."))
	assert.Equal(t, "it gave up", run.ends(harness.Failed, harness.ReasonHostError).Error)
	assert.Equal(t, []string{harness.FailUnknown}, run.outcomes())
}

func TestADriverReadsItsOptionsBudgetAndHistory(t *testing.T) {
	t.Parallel()
	s := runSetup{}.driven(func(run *workflows.Run) (text, error) {
		var options struct{ Greeting string }
		optionsErr := run.Options(&options)
		appendErr := run.Append(model.Assistant, literal(options.Greeting), run.Task())
		_, controlErr := run.CallControlModel("router", "Route it.", run.Task())
		budget, budgetErr := run.Budget()
		history, historyErr := run.History(5)
		said, err := run.Read(last(history).Text)
		if err := errors.Join(optionsErr, appendErr, controlErr, budgetErr, historyErr, err); err != nil {
			return text{}, err
		}
		return text{}, workflows.Stop("own_reason", fmt.Sprint(budget.ModelCalls.Used, len(history), " ", said))
	})
	s.Driver.Options, s.script.Control = []byte(`{"greeting": "I will: "}`), []script.Reply{done}
	assert.Equal(t, "1 2 I will: Do the task.", s.start(t).ends(harness.Stopped, "own_reason").Error)
}

func TestADriverRunsChildrenAndMayHandleTheirFailure(t *testing.T) {
	t.Parallel()
	s := delegating(failing(model.Permanent)).driven(func(run *workflows.Run) (text, error) {
		_, err := run.RunChild(workflows.Child{Prompt: []text{literal("Small job.")}})
		if ending, ok := errors.AsType[*workflows.Ending](err); !ok || ending.Reason != harness.ReasonModelError {
			return text{}, fmt.Errorf("the child did not fail: %w", err)
		}
		return run.RunChild(workflows.Child{Name: "second", Prompt: []text{run.Task()}})
	})
	assert.Equal(t, "Done.", s.start(t, done).completes().Text)
}

func TestADriverMakesProgressHoweverShortItsHistoryMayBe(t *testing.T) {
	t.Parallel()
	s := runSetup{}.driven(func(run *workflows.Run) (text, error) {
		var n, options int
		if err := errors.Join(run.Options(&options), run.Restore(&n)); err != nil {
			return text{}, err
		}
		for ; n < options; n++ {
			if err := run.Checkpoint(n); err != nil {
				return text{}, fmt.Errorf("wrapped: %w", err)
			}
			if _, err := run.CallTool("read", literal(fmt.Sprintf(`{"n": %d}`, n))); err != nil {
				return text{}, err
			}
		}
		return literal("Counted."), nil
	})
	s.Driver.Options, s.worker.MaxHistoryEvents = []byte("3"), 1
	run := s.start(t)
	run.completes()
	assert.Equal(t, []string{"read 0", "read 1", "read 2"}, run.noted())
}

func TestADriverThatTheWorkerLacksFailsTheRun(t *testing.T) {
	t.Parallel()
	run := runSetup{Definition: harness.Definition{Driver: harness.Driver{Name: "absent"}}}.start(t)
	assert.Contains(t, run.ends(harness.Failed, harness.ReasonInvalidRequest).Error, `"absent"`)
}
