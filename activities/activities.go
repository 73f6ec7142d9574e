package activities

import (
	"context"
	"sync"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"

	"github.com/belay/belay/activities/internal/changes"
	"github.com/belay/belay/activities/internal/finish"
	"github.com/belay/belay/activities/internal/graphrun"
	"github.com/belay/belay/activities/internal/inputs"
	"github.com/belay/belay/activities/internal/maintenance"
	"github.com/belay/belay/activities/internal/modelcall"
	"github.com/belay/belay/activities/internal/runenv"
	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/activities/internal/toolcall"
	"github.com/belay/belay/activities/internal/turn"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/store/namespace"
	"github.com/belay/belay/internal/wire"
)

type (
	// Config is what a worker gives its activities.
	Config = runenv.Config
	// Confinement limits what runs can do with the worker's machine.
	Confinement = runenv.Confinement
	// Repository is a repository that the worker may clone.
	Repository = runenv.Repository
)

// Activities is the activities of one worker.
type Activities struct{ worker *runenv.Worker }

// New returns a worker's activities. Close them when the worker has stopped.
func New(config Config) *Activities { return &Activities{runenv.NewWorker(config)} }

// Register registers the activities of runs.
func (a *Activities) Register(r worker.ActivityRegistry) {
	w := a.worker
	register(w, r, wire.Begin, turn.Begin)
	register(w, r, wire.CallModel, modelcall.CallModel)
	register(w, r, wire.CallTool, toolcall.CallTool)
	register(w, r, wire.EndTurn, turn.End)
	register(w, r, wire.JudgeFinishingReply, turn.JudgeFinishingReply)
	register(w, r, wire.Receive, receive)
	register(w, r, wire.Withdraw, finish.WithdrawStep)
	register(w, r, wire.Finish, finish.Finish)
	register(w, r, wire.Ping, ping)

	register(w, r, wire.Append, turn.Append)
	register(w, r, wire.TakeInput, turn.TakeInput)
	register(w, r, wire.Ask, turn.Ask)
	register(w, r, wire.StartChild, turn.StartChild)
	register(w, r, wire.JoinChild, turn.JoinChild)
	register(w, r, wire.Read, turn.Read)
	register(w, r, wire.Budget, turn.Budget)
	register(w, r, wire.History, turn.History)
	register(w, r, wire.StartAttempts, turn.StartAttempts)
	register(w, r, wire.CompareAttempts, turn.CompareAttempts)

	register(w, r, wire.OpenGraph, graphrun.Open)
	register(w, r, wire.AdvanceGraph, graphrun.Advance)
	register(w, r, wire.RunNode, graphrun.RunNode)
	register(w, r, wire.CloseGraph, graphrun.Close)
	register(w, r, wire.RunPass, graphrun.RunPass)
	register(w, r, wire.WritePlan, graphrun.WritePlan)
	register(w, r, wire.ReadDelegation, graphrun.ReadDelegation)

	prune := func(ctx context.Context) (store.Pruned, error) { return maintenance.Prune(ctx, w) }
	r.RegisterActivityWithOptions(prune, activity.RegisterOptions{Name: wire.PruneActivity})
	doFileTask := func(ctx context.Context, task wire.FileTask) (string, error) { return changes.Do(ctx, w, task) }
	r.RegisterActivityWithOptions(doFileTask, activity.RegisterOptions{Name: wire.FilesActivity})
}

// WorktreeNames returns the names of the worktrees in a worker's state folder.
func WorktreeNames(stateDir string) []string { return runenv.WorktreeNames(stateDir) }

// SweepCheckpoints removes from a worker's state folder the checkpoints of runs that have been removed.
func SweepCheckpoints(ctx context.Context, s *store.Store, stateDir string) error {
	return runenv.SweepCheckpoints(ctx, s, stateDir)
}

func register[In, Out any](w *runenv.Worker, r worker.ActivityRegistry, name string, f func(context.Context, *runenv.Worker, *step.Attempt, In) (Out, error)) {
	step.Register(w.Steps, r, name, func(ctx context.Context, a *step.Attempt, in In) (Out, error) { return f(ctx, w, a, in) })
}

// RegisterFunc registers an activity that is not a step of a run. The activity heartbeats, and in
// private mode the text of its errors is withheld.
func RegisterFunc[In, Out any](a *Activities, r worker.ActivityRegistry, name string, f func(context.Context, In) (Out, error)) {
	r.RegisterActivityWithOptions(func(ctx context.Context, in In) (Out, error) {
		ctx, stop := a.worker.Steps.Heartbeat(ctx)
		defer stop()
		out, err := f(ctx, in)
		switch {
		case err == nil || !a.worker.Private:
			return out, err
		case ctx.Err() != nil:
			return out, context.Cause(ctx)
		}
		return out, step.RedactError(err)
	}, activity.RegisterOptions{Name: name})
}

func receive(ctx context.Context, w *runenv.Worker, a *step.Attempt, in wire.Delivery) ([]wire.WakeUp, error) {
	return inputs.Receive(ctx, w, a, in, graphrun.Revise)
}

// ping does nothing. A workflow schedules it to find out when a task queue has a worker.
func ping(context.Context, *runenv.Worker, *step.Attempt, struct{}) (struct{}, error) {
	return struct{}{}, nil
}

// WorkspaceQueues returns the task queues that the worker must poll besides its own: one for each
// workspace root that it holds.
func (a *Activities) WorkspaceQueues() []string { return a.worker.WorkspaceQueues() }

// CheckSpec reports why the worker would refuse a root run with the given spec.
func (a *Activities) CheckSpec(ctx context.Context, owner harness.Identity, spec store.Spec) error {
	return a.worker.CheckSpec(ctx, owner, spec)
}

// ProbeSearchAttributes finds out whether runs can set Belay's search attributes. Call it before
// the worker starts to poll.
func (a *Activities) ProbeSearchAttributes(ctx context.Context, c client.Client) {
	maintenance.ProbeSearchAttributes(ctx, a.worker, c)
}

// UseTemporal lets the activities read their workflows' histories. Call it before they run.
func (a *Activities) UseTemporal(c client.Client) { a.worker.Temporal.Store(new(c.WorkflowService())) }

// RunBackground starts the worker's background work in a group, where it runs until ctx is done.
// With reportPresence, the worker also keeps telling the store that it is up.
func (a *Activities) RunBackground(ctx context.Context, c client.Client, guard *namespace.Guard, group *sync.WaitGroup, reportPresence bool) error {
	w := a.worker
	group.Go(func() { maintenance.Lead(ctx, w, c, guard) })
	group.Go(func() { maintenance.Tidy(ctx, w, c) })
	group.Go(func() { maintenance.SchedulePruning(ctx, w, c) })
	group.Go(func() { maintenance.KeepSweepingFiles(ctx, w) })
	if !reportPresence {
		return nil
	}
	group.Go(func() { maintenance.KeepReportingPresence(ctx, w) })
	return maintenance.ReportPresence(ctx, w)
}

// Interrupt interrupts every attempt that is running, and any that starts later, so that other
// workers can take them over.
func (a *Activities) Interrupt() { a.worker.Steps.Interrupt() }

// Close hands over the effects that are still running, and closes every binding.
func (a *Activities) Close() { a.worker.Close() }
