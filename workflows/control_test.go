package workflows_test

import (
	"context"
	"fmt"
	"io"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/belay/belay"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/model"
	"github.com/belay/belay/workflows"
)

// router chooses a role and one tool for the run, and then what each step's function says.
type router struct {
	asked *atomic.Int32
	step  harness.Controller
}

func (r router) ChooseForRun(context.Context, harness.Step) (harness.Choice, error) {
	r.asked.Add(1)
	return harness.Choice{Role: "small", Tools: []string{"read"}}, nil
}

func (r router) ChooseForStep(ctx context.Context, step harness.Step) (harness.Choice, error) {
	return r.step(ctx, step)
}

func routed(asked *atomic.Int32, step harness.Controller) runSetup {
	return runSetup{model: reader(2), Definition: harness.Definition{
		Control: router{asked, step}, Models: map[string]harness.Model{"small": {Name: "scripted/small"}},
	}}
}

func TestAChoiceForTheRunIsMadeOnceAndAStepCanNarrowIt(t *testing.T) {
	t.Parallel()
	var asked atomic.Int32
	spans := tracetest.NewInMemoryExporter()
	setup := routed(&asked, func(_ context.Context, step harness.Step) (harness.Choice, error) {
		if step.Round == 2 && len(step.Tools) == 1 {
			return harness.Choice{Role: harness.MainRole, Tools: []string{}}, nil
		}
		return harness.Choice{}, nil
	})
	setup.worker.Spans, setup.worker.MaxHistoryEvents = spans, 1
	t.Run("run", func(t *testing.T) { // The spans are flushed when its worker stops.
		run := setup.start(t)
		run.completes()
		var calls []string
		for _, req := range run.sent(model.ForAgent) {
			calls = append(calls, fmt.Sprint(req.Model, offered(req)))
		}
		require.Equal(t, []string{"small[read]", "small[read]", "model[]"}, calls)
	})
	require.EqualValues(t, 1, asked.Load())

	var choices []string
	for _, span := range spans.GetSpans() {
		if span.Name == "controller" {
			choice := ""
			for _, attribute := range span.Attributes[len(span.Attributes)-4:] {
				choice += " " + attribute.Value.String()
			}
			choices = append(choices, choice)
		}
	}
	require.Equal(t, []string{" run choose small 1", " step keep small 1", " step keep small 1", " step choose main 0"}, choices)
}

func TestAStepCannotWidenTheChoiceForTheRun(t *testing.T) {
	t.Parallel()
	run := routed(new(atomic.Int32), func(context.Context, harness.Step) (harness.Choice, error) {
		return harness.Choice{Tools: []string{"write"}}, nil
	}).start(t)
	require.Contains(t, run.ends(harness.Failed, harness.ReasonHostError).Error, `the tool "write"`)
}

// lastCallReserved leaves one ordinary model call, and one for finishing.
var lastCallReserved = budgets.Limits{ModelCalls: new(2), FinishingCalls: new(1)}

func TestACompletionPolicyCanSpendTheFinishingReserve(t *testing.T) {
	t.Parallel()
	setup := runSetup{model: reader(0), Definition: harness.Definition{
		Budgets: lastCallReserved, Models: map[string]harness.Model{"judge": {Name: "scripted/judge"}},
		Completion: []harness.CompletionPolicy{harness.CompletionFunc(func(ctx context.Context, c harness.Candidate) (harness.Verdict, error) {
			_, err := c.CallFinishingModel(ctx, "judge", "Judge it.", []model.Message{
				model.NewMessage(model.User, c.Request), model.NewMessage(model.Assistant, c.Answer), model.NewMessage(model.User, "Sure?"),
			})
			return harness.Verdict{Action: harness.Accept}, err
		})},
	}}
	run := setup.start(t)
	run.completes()
	req := run.sent(model.ForControl)[0]
	require.Equal(t, "judge", req.Model)
	require.Equal(t, []string{"user: Do the task.", "assistant: A agent reply.", "user: Sure?"}, lines(req))
}

func TestADriverCanSpendTheFinishingReserveOnMessagesOfItsOwn(t *testing.T) {
	t.Parallel()
	setup := runSetup{model: reader(0), Definition: harness.Definition{Budgets: lastCallReserved}}.driven(func(run *workflows.Run) (workflows.Text, error) {
		draft, err := run.CallModel()
		if err != nil {
			return draft.Text, err
		}
		if _, err := run.CallControlModel("", "", run.Task()); err == nil {
			return draft.Text, io.ErrUnexpectedEOF // An ordinary call must not reach the reserve.
		}
		final, err := run.CallFinishingModelWith("", "Polish it.",
			workflows.Message{Role: model.Assistant, Text: draft.Text}, workflows.Message{Role: model.User, Text: workflows.Literal("Again.")})
		return final.Text, err
	})
	run := setup.start(t)
	require.Equal(t, "A control reply.", run.completes().Text)
	require.Equal(t, []string{"assistant: A agent reply.", "user: Again."}, lines(run.sent(model.ForControl)[0]))
}

func TestADefinitionGetsTheVersionOfTheDriverThatItNames(t *testing.T) {
	t.Parallel()
	version := func(n int) workflows.Driver {
		return workflows.Driver{Name: "own", Version: n, Drive: func(*workflows.Run) (workflows.Text, error) { return workflows.Literal(fmt.Sprint(n)), nil }}
	}
	setup := runSetup{worker: belay.WorkerOptions{Drivers: []workflows.Driver{version(1), version(2)}}}
	setup.Driver = harness.Driver{Name: "own", Version: 2}
	require.Equal(t, "2", setup.start(t).completes().Text)
	setup.Driver.Version = 3
	require.Contains(t, setup.start(t).Result().Error, `no driver "own@3"`)
}
