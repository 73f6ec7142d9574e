package belaytest

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/model/script"
	"github.com/belay/belay/workflows"
)

// replays is how many times a driver is replayed. A driver that ranges over a small map
// often gets the same order by chance, so one replay would not catch it.
const replays = 100

// CheckDriver tests that a driver follows the rules for all drivers. Each rule is
// checked in its own subtest:
//
//   - The run ends exactly once, after all of its work.
//   - The driver is deterministic.
//   - The run ends as cancelled if it is cancelled during any model call.
//   - The run stops when its budget runs out.
//   - The driver applies steering and follow-ups if it declares those controls, and
//     they are rejected if it does not.
//   - Restarting the driver from its checkpoints does not change the result.
//
// With the given harness and script, the driver must call a model at least once and
// complete. CheckDriver approves every request, and answers a question with its first
// choice, or "yes" if it has none. The script need not have extra replies for steering
// and follow-ups. If driver.Drive is nil, the built-in driver with that name is tested.
func CheckDriver(t *testing.T, driver workflows.Driver, def harness.Definition, replies script.Script) {
	t.Helper()
	def.Driver.Name, def.Driver.Version = driver.Name, driver.Version
	for _, clause := range contract {
		t.Run(clause.name, func(t *testing.T) { clause.check(driverCheck{t, driver, def, replies}) })
	}
}

var contract = []struct {
	name  string
	check func(driverCheck)
}{
	{"ends once", driverCheck.endsOnce},
	{"is deterministic", driverCheck.isDeterministic},
	{"honours cancellation", driverCheck.honoursCancellation},
	{"honours the budget", driverCheck.honoursBudget},
	{"takes steering", func(t driverCheck) { t.takes(workflows.Steer, (*belay.Run).Steer) }},
	{"takes follow-ups", func(t driverCheck) { t.takes(workflows.FollowUp, (*belay.Run).FollowUp) }},
	{"survives checkpoints", driverCheck.survivesCheckpoints},
}

// driverCheck holds the inputs of [CheckDriver] for one subtest.
type driverCheck struct {
	testing.TB
	driver  workflows.Driver
	def     harness.Definition
	replies script.Script
}

func (t driverCheck) start(maxHistory int, limits budgets.Limits) *Run {
	options := belay.WorkerOptions{Harnesses: []harness.Definition{t.def}, MaxHistoryEvents: maxHistory}
	if t.driver.Drive != nil {
		options.Drivers = []workflows.Driver{t.driver}
	}
	return New(t.TB, options, t.replies).Start(belay.Request{Input: "Do the task.", Approve: approvals.AllowAll, Budgets: limits})
}

// reach lets the run continue to the nth event of a type, and answers its questions on
// the way. It returns false if the run ends first.
func (t driverCheck) reach(run *Run, kind harness.EventType, nth int) (reached bool) {
	for nth > 0 {
		event := run.advance("the driver", func(e harness.Event) bool { return e.Type == kind || e.Type == harness.InputRequested })
		switch event.Type {
		case kind:
			nth--
		case harness.InputRequested:
			var request harness.Request
			run.env.must(event.Decode(&request))
			err := run.Reply(run.env.ctx, request.ID, cmp.Or(append(request.Question.Choices, "yes")...))
			if _, late := errors.AsType[*harness.Rejection](err); !late {
				run.env.must(err)
			}
		default:
			return false
		}
	}
	return true
}

func (t driverCheck) finish(run *Run) harness.Result {
	t.reach(run, "", 1)
	return run.Result()
}

// undisturbed runs the driver to completion, with no limits, cancellation or steering.
func (t driverCheck) undisturbed() (*Run, harness.Result) {
	run := t.start(0, budgets.Limits{})
	result := t.finish(run)
	if result.Status != harness.Completed || result.Budget.ModelCalls.Used == 0 {
		t.Fatalf("the driver must call a model and complete, and after %d calls it %s (%s): %s",
			result.Budget.ModelCalls.Used, result.Status, result.Reason, result.Error)
	}
	return run, result
}

func (t driverCheck) endsOnce() {
	run, _ := t.undisturbed()
	ended := map[string]bool{}
	for _, event := range run.Events() {
		if ended[event.RunID] || ended[run.ID()] {
			t.Errorf("run %s has a %s event after its end", event.RunID, event.Type)
		}
		ended[event.RunID] = event.Type == harness.RunFinished
	}
	for _, call := range Data[harness.ToolResult](run, harness.ToolFinished) {
		if !call.OK && call.Error.Kind == harness.FailNotStarted {
			t.Errorf("the driver never dispatched the model's call to %s", call.Name)
		}
	}
}

func (t driverCheck) isDeterministic() {
	run, _ := t.undisturbed()
	run.env.close()
	for i := 0; i < replays && !t.Failed(); i++ {
		if err := run.env.cluster.Replay(); err != nil {
			t.Error(err)
		}
	}
}

func (t driverCheck) honoursCancellation() {
	for nth := 1; ; nth++ {
		run := t.start(0, budgets.Limits{})
		if !t.reach(run, harness.ModelStarted, nth) {
			return
		}
		run.env.must(run.Cancel(run.env.ctx))
		if result := run.Result(); result.Status != harness.Cancelled {
			t.Fatalf("cancelled in model call %d, the run ended as %s: return the errors of the run's methods", nth, result.Status)
		}
	}
}

func (t driverCheck) honoursBudget() {
	result := t.finish(t.start(0, budgets.Limits{ModelCalls: new(0)}))
	if result.Status != harness.Stopped || result.Reason != harness.ReasonBudgetExhausted {
		t.Errorf("with no model calls to spend, the run ended as %s (%s): return the errors of the run's methods, or wrap them with %%w",
			result.Status, result.Reason)
	}
}

func (t driverCheck) takes(control workflows.Control, send func(*belay.Run, context.Context, string, ...belay.MessageOption) error) {
	run := t.start(0, budgets.Limits{})
	t.reach(run, harness.ModelStarted, 1)
	err := send(run.Run, run.env.ctx, "One more thing.")
	if !slices.Contains(t.driver.Controls, control) {
		if rejection, ok := errors.AsType[*harness.Rejection](err); !ok || rejection.Reason != harness.RejectUnsupported {
			t.Errorf("the driver does not declare %s, and the answer to one was: %v", control, err)
		}
		return
	}
	run.env.must(err)
	if len(t.finish(run).Unapplied) > 0 {
		t.Errorf("the driver declares %s and never took it up: call EndTurn before returning an answer", control)
	}
}

func (t driverCheck) survivesCheckpoints() {
	_, want := t.undisturbed()
	calls, tools := want.Budget.ModelCalls.Used, want.Budget.ToolCalls.Used
	// A history limit of 1 restarts the driver at every checkpoint. The budget stops a
	// driver that begins again from the start each time, which would otherwise never
	// end.
	got := t.finish(t.start(1, budgets.Limits{ModelCalls: new(2*calls + 2), ToolCalls: new(2*tools + 2)}))
	if got.Status != want.Status || got.Text != want.Text || got.Budget.ModelCalls.Used != calls || got.Budget.ToolCalls.Used != tools {
		t.Errorf("the driver answers %q after %d model and %d tool calls; restarted at its checkpoints, it %s with %q after %d and %d: "+
			"pass Checkpoint all its state, and Restore it",
			want.Text, calls, tools, got.Status, got.Text, got.Budget.ModelCalls.Used, got.Budget.ToolCalls.Used)
	}
}
