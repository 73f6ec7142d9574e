package workflows

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/graphs/drivername"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/wire"
)

// Register registers Belay's workflows, with the built-in drivers and the given
// ones. A belay.Worker calls it.
func Register(r worker.WorkflowRegistry, drivers ...Driver) error {
	all := registry{"": agentDriver}
	for _, driver := range append([]Driver{agentDriver, graphDriver, repeatDriver, planDriver, teamDriver, attemptsDriver, compactDriver}, drivers...) {
		name := drivername.WithVersion(driver.Name, driver.Version)
		if _, taken := all[name]; taken || driver.Drive == nil {
			return fmt.Errorf("driver %q needs a Drive function and a name of its own", name)
		}
		all[name] = driver
	}
	r.RegisterWorkflowWithOptions(all.runWorkflow, workflow.RegisterOptions{Name: wire.RunWorkflow})
	r.RegisterWorkflowWithOptions(execute, workflow.RegisterOptions{Name: ExecuteWorkflow})
	r.RegisterWorkflowWithOptions(runScheduled, workflow.RegisterOptions{Name: wire.ScheduledWorkflow})
	r.RegisterWorkflowWithOptions(prune, workflow.RegisterOptions{Name: wire.PruneWorkflow})
	r.RegisterWorkflowWithOptions(doFileTask, workflow.RegisterOptions{Name: wire.FilesWorkflow})
	r.RegisterWorkflowWithOptions(wakeWatch, workflow.RegisterOptions{Name: wire.WakeWorkflow})
	r.RegisterWorkflowWithOptions(changeWatch, workflow.RegisterOptions{Name: wire.ChangeWatchWorkflow})
	return nil
}

// registry holds a worker's drivers by name. The empty name is the default driver.
type registry map[string]Driver

// continueAsNewState is the workflow's input. It is empty at the start of a run, and
// holds all that the run keeps when its workflow continues as new.
type continueAsNewState struct {
	// Settings is nil until the Begin activity has returned.
	Settings *wire.RunSettings `json:"plan,omitempty"`
	// Step is the number of the latest step.
	Step int `json:"step,omitempty"`
	// WorkspaceQueue is the task queue of the workers that hold the run's workspace.
	// It is empty if every worker does, or if the queue has to be found again.
	WorkspaceQueue string `json:"queue,omitempty"`
	// Active is how long the run has worked, not counting pauses and waits for a person.
	Active time.Duration `json:"active,omitempty"`
	// Driver is the state that the driver gave to [Run.Checkpoint].
	Driver json.RawMessage `json:"driver,omitempty"`
}

// execution is the state of a run's workflow, until it ends or continues as new. All
// of the workflow's coroutines share it. Temporal runs only one of them at a time, so
// it needs no lock. Each coroutine must pass its own context to the methods.
type execution struct {
	state  continueAsNewState
	key    runid.Key
	driver Driver
	inbox  inbox
	// beginning is true until the Begin activity has returned, and so named the driver.
	beginning bool
	// working counts the functions that [Run.Go] started and that have not returned.
	working int
	// checkpointed is set by the first [Run.Checkpoint] after continuing as new.
	checkpointed bool

	// wakeUps holds the names of the wake-ups that have arrived; see [wire.WakeUp].
	wakeUps map[string]bool
	// openWaits lists this run's waits for a person, and its pause. In a root run, it
	// also lists those of the descendants.
	openWaits []wire.Waiting
	pause     pauseState
	// waitingForWorker counts the steps that wait for a worker that holds the workspace.
	waitingForWorker int
	// activeUpdatedAt is when state.Active was last brought up to date.
	activeUpdatedAt time.Time

	// driverCtx is the parent context of all the driver's work. cancelDriver cancels it.
	driverCtx    workflow.Context
	cancelDriver workflow.CancelFunc
	// interruption is set if the run cancelled itself, such as after a timeout.
	interruption *Ending
}

// runWorkflow is the workflow of every run. The package comment outlines it.
func (all registry) runWorkflow(ctx workflow.Context, state continueAsNewState) (wire.Outcome, error) {
	e := &execution{state: state, key: runid.Key(workflow.GetInfo(ctx).WorkflowExecution.ID), wakeUps: map[string]bool{}}
	e.inbox.exec = e
	// Signals must be answered, and the result recorded, even after a cancel.
	cleanupCtx := uncancellable(ctx)
	e.driverCtx, e.cancelDriver = workflow.WithCancel(ctx)

	var answer Text
	err := e.begin(all)
	e.inbox.listen(cleanupCtx)
	if err == nil {
		e.startTimeouts(e.driverCtx)
		err = e.supervise(e.driverCtx, func(run *Run) (err error) {
			answer, err = e.driver.Drive(run)
			return err
		})
	}
	e.inbox.drain(cleanupCtx)

	if errors.Is(err, errContinueAsNew) && e.driverCtx.Err() == nil {
		e.updateActiveTime(ctx)
		return wire.Outcome{}, workflow.NewContinueAsNewError(ctx, wire.RunWorkflow, e.state)
	}
	outcome, err := e.finish(cleanupCtx, e.outcome(answer, err))
	if err == nil && outcome.Status == harness.Cancelled {
		err = ctx.Err() // If Temporal asked for the cancel, it shows the workflow as cancelled.
	}
	return outcome, err
}

// begin loads the run's settings, unless it has them already, and finds its driver.
func (e *execution) begin(drivers registry) error {
	if e.state.Settings == nil {
		e.beginning = true
		settings, err := runStep[wire.RunSettings](e.driverCtx, e, wire.Begin, "", struct{}{})
		e.beginning = false
		if err != nil {
			return err
		}
		e.state.Settings, e.state.WorkspaceQueue = &settings, settings.WorkspaceQueue
		e.updateUI(e.driverCtx)
	}
	driver, ok := drivers[e.state.Settings.Driver]
	if !ok {
		return e.lacksDriver()
	}
	e.driver = driver
	return nil
}

// driverElsewhere is the GetVersion ID of the change that leaves a run to a worker that has
// its driver.
const driverElsewhere = "driver-elsewhere"

// lacksDriver leaves the run to another worker. The worker that ran Begin had the driver.
//
// A run cannot pause here, because a worker that has the driver could not replay that. A panic
// fails only the workflow task, records no command, and has Temporal offer the task again.
func (e *execution) lacksDriver() error {
	message := fmt.Sprintf("the worker has no driver %q", e.state.Settings.Driver)
	if e.driverCtx.Err() == nil && workflow.GetVersion(e.driverCtx, driverElsewhere, workflow.DefaultVersion, 1) == 1 {
		panic(message)
	}
	return fail(harness.ReasonInvalidRequest, message)
}

// outcome says how a run ends, given what its driver returned.
func (e *execution) outcome(answer Text, err error) wire.Outcome {
	ending, ok := errors.AsType[*Ending](err)
	switch {
	case err == nil:
		ending = &Ending{Status: harness.Completed, Reason: harness.ReasonAnswered}
	case e.interruption != nil:
		ending = e.interruption
	case e.driverCtx.Err() != nil:
		ending = &Ending{Status: harness.Cancelled, Reason: harness.ReasonCancelled, Message: Literal("the run was cancelled")}
	case !ok || !ending.Status.Finished():
		ending = fail(harness.ReasonHostError, clip.Middle(err.Error(), 2048))
	}
	outcome := ending.outcome()
	outcome.Text = cmp.Or(outcome.Text, wire.Text(answer))
	return outcome
}

// finish ends the run in the store, and returns the outcome that the store recorded.
// If the run failed it also returns an error, so that Temporal shows it as failed.
func (e *execution) finish(ctx workflow.Context, outcome wire.Outcome) (wire.Outcome, error) {
	e.inbox.closed = true
	outcome, err := runStep[wire.Outcome](ctx, e, wire.Finish, outcome.Reason, outcome)
	e.setSearchAttributes(ctx, string(cmp.Or(outcome.Status, harness.Failed)))
	if err == nil && outcome.Status == harness.Failed {
		err = temporal.NewNonRetryableApplicationError(outcome.Reason, "belay.Failed", nil)
	}
	return outcome, err
}
