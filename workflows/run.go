package workflows

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/wire"
)

// Register registers Belay's workflows, with the shipped drivers and the given
// ones. A belay.Worker calls it.
func Register(r worker.WorkflowRegistry, drivers ...Driver) error {
	all := registry{agentDriver, graphDriver, repeatDriver, planDriver, teamDriver}
	for _, driver := range drivers {
		if _, taken := all.find(driver.Name); taken || driver.Drive == nil {
			return fmt.Errorf("driver %q needs a Drive function and a name of its own", driver.Name)
		}
		all = append(all, driver)
	}
	r.RegisterWorkflowWithOptions(all.runWorkflow, workflow.RegisterOptions{Name: wire.RunWorkflow})
	r.RegisterWorkflowWithOptions(sweep, workflow.RegisterOptions{Name: wire.PruneWorkflow})
	registerWatches(r)
	return nil
}

type registry []Driver

func (all registry) find(name string) (Driver, bool) {
	if name == "" {
		return agentDriver, true
	}
	i := slices.IndexFunc(all, func(d Driver) bool { return d.Name == name })
	if i < 0 {
		return Driver{}, false
	}
	return all[i], true
}

// Run is a run, as its [Driver] sees it. Every method is durable: after a crash
// it gives the answer that it gave before, and does nothing twice.
type Run struct {
	ctx workflow.Context
	*execution
	// started holds the work that this Run's Go began.
	started *group
}

// carried is all that a run takes across continue-as-new.
type carried struct {
	Plan *wire.RunSettings `json:"plan,omitempty"`
	Step int               `json:"step,omitempty"`
	// Queue is the workspace's, if only some workers hold it.
	Queue string `json:"queue,omitempty"`
	// Active is the time spent not waiting for a person.
	Active time.Duration   `json:"active,omitempty"`
	Driver json.RawMessage `json:"driver,omitempty"`
}

// execution is the state of one Temporal run of the workflow.
type execution struct {
	state carried
	// plan is nil until the run has begun.
	plan   *wire.RunSettings
	key    runid.Key
	driver Driver
	inbox  inbox
	// working counts the functions that Go started and that have not returned.
	working int
	// checkpointed is set once the driver has called Checkpoint.
	checkpointed bool

	// awaited holds the requests that this run waits for and, in a root, those of
	// its descendants.
	awaited []wire.Waiting
	// stranded counts the steps that wait for the workspace's worker.
	stranded int
	// ticked is when Active was last brought up to date.
	ticked time.Time

	// whole is the context of all the driver's work, and cancel ends it.
	whole  workflow.Context
	cancel workflow.CancelFunc
	// interruption is set if the run cancelled itself, as when a clock ran out.
	interruption *Ending
}

// runWorkflow is every run. Its ID is the run's key, and all else is in the store.
func (all registry) runWorkflow(ctx workflow.Context, from carried) (wire.Outcome, error) {
	e := &execution{state: from, plan: from.Plan, key: runid.Key(workflow.GetInfo(ctx).WorkflowExecution.ID)}
	// What must happen even after a cancel uses calm.
	calm, _ := workflow.NewDisconnectedContext(ctx)
	keeper := &Run{ctx: calm, execution: e}
	e.whole, e.cancel = workflow.WithCancel(ctx)
	run := &Run{ctx: e.whole, execution: e}

	var answer Text
	err := all.begin(run)
	keeper.listen()
	if err == nil {
		run.startClocks()
		err = run.supervise(func(run *Run) (err error) { answer, err = e.driver.Drive(run); return err })
	}
	keeper.drain()

	if errors.Is(err, errRollover) && run.ctx.Err() == nil {
		e.tick(ctx)
		return wire.Outcome{}, workflow.NewContinueAsNewError(ctx, wire.RunWorkflow, e.state)
	}
	return keeper.finish(ctx, run.outcome(answer, err))
}

func (all registry) begin(run *Run) error {
	if run.plan == nil {
		plan, err := perform[wire.RunSettings](run, wire.Begin, "", struct{}{})
		if err != nil {
			return err
		}
		run.plan, run.state.Plan, run.state.Queue = &plan, &plan, plan.WorkspaceQueue
		run.describe()
	}
	var ok bool
	if run.driver, ok = all.find(run.plan.Driver); !ok {
		return &Ending{Status: harness.Failed, Reason: harness.ReasonInvalidRequest,
			Message: Literal(fmt.Sprintf("the worker has no driver %q", run.plan.Driver))}
	}
	return nil
}

// outcome says how a run ends, given what its driver returned.
func (r *Run) outcome(answer Text, err error) wire.Outcome {
	ending, ok := errors.AsType[*Ending](err)
	switch {
	case err == nil:
		ending = &Ending{Status: harness.Completed, Reason: harness.ReasonAnswered}
	case r.interruption != nil:
		ending = r.interruption
	case r.ctx.Err() != nil:
		ending = &Ending{Status: harness.Cancelled, Reason: harness.ReasonCancelled, Message: Literal("the run was cancelled")}
	case !ok || !ending.Status.Finished():
		ending = &Ending{Status: harness.Failed, Reason: harness.ReasonHostError, Message: Literal(clip.Middle(err.Error(), 2048))}
	}
	outcome := ending.outcome()
	outcome.Text = cmp.Or(outcome.Text, wire.Text(answer))
	return outcome
}

// finish ends the run in the store, and then its workflow to match.
func (r *Run) finish(ctx workflow.Context, outcome wire.Outcome) (wire.Outcome, error) {
	r.inbox.closed = true
	outcome, err := perform[wire.Outcome](r, wire.Finish, outcome.Reason, outcome)
	r.index(string(cmp.Or(outcome.Status, harness.Failed)))
	switch {
	case err != nil:
		return outcome, err
	case outcome.Status == harness.Failed:
		return outcome, temporal.NewNonRetryableApplicationError(outcome.Reason, "belay.Failed", nil)
	case outcome.Status == harness.Cancelled && ctx.Err() != nil:
		return outcome, ctx.Err()
	}
	return outcome, nil
}
