package runenv

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/internal/config/roots"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
)

// In a fleet, a run's workspace is on the disk of only some workers. Each worker
// polls one extra task queue for each of its workspace roots, and a step that needs
// the workspace is sent to that queue.

// Roots returns the workspace roots that this worker holds.
func (w *Worker) Roots() []roots.Root {
	if w.Confinement == nil {
		return nil
	}
	return w.Confinement.Workspaces
}

// WorkspaceQueues returns the task queues that this worker polls besides its own.
func (w *Worker) WorkspaceQueues() (queues []string) {
	for _, root := range w.Roots() {
		queues = append(queues, root.Queue(w.TaskQueue))
	}
	return queues
}

// HeldRoot returns the root that contains a run's workspace, if this worker holds it.
func (w *Worker) HeldRoot(run store.Run) (root roots.Root, held bool) {
	for _, root := range w.Roots() {
		if root.Admits(run.Identity.Tenant, run.Workspace) {
			return root, true
		}
	}
	return "", false
}

// BindAtWorkspace is [Worker.Bind] for a step that may touch the workspace. If this
// worker does not hold the workspace, it returns a [*wire.Wait] that sends the step
// to a worker that does.
func (w *Worker) BindAtWorkspace(ctx context.Context, a *step.Attempt) (*Env, error) {
	tenant, workspace := a.Run.Identity.Tenant, a.Run.Workspace
	root, held := w.HeldRoot(a.Run)
	if held {
		if err := w.createClone(ctx, a); err != nil {
			return nil, err
		}
	}
	// This is checked at every step, because a symbolic link can change.
	if held && !root.Holds(tenant, workspace) {
		ending := step.Invalid("the workspace %s does not exist on the worker, or is a link that its root does not allow", workspace)
		return nil, w.pauseUnlessNew(ctx, a, ending)
	}
	if held || w.Confinement == nil || workspace == "" {
		return w.Bind(ctx, a)
	}
	presence, err := w.Store.WorkspacePresence(ctx, w.TaskQueue, a.Run)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return nil, w.pauseUnlessNew(ctx, a, step.Invalid("the workspace %s is in no worker's workspace roots, for tenant %s", workspace, tenant))
	case err != nil:
		return nil, err
	case time.Since(presence.AliveUntil) > w.AbsenceLimit():
		return nil, w.PauseIfUnable(ctx, a, Unable(step.Invalid(
			"no worker has listed the workspace root %s since %s: start its worker, or give a worker a root that contains %s",
			presence.Root, presence.AliveUntil.UTC().Format(time.RFC3339), workspace)))
	}
	return nil, &wire.Wait{Queue: presence.Root.Queue(presence.TaskQueue)}
}

// pauseUnlessNew pauses a run whose workspace has been usable. A new root run fails at once,
// even in a fleet, because it is the user who names the workspace.
func (w *Worker) pauseUnlessNew(ctx context.Context, a *step.Attempt, ending *step.Ending) error {
	if !a.Run.Begun && a.Run.Key.Depth() == 0 {
		return ending
	}
	return w.PauseIfUnable(ctx, a, Unable(ending))
}

// CheckWorkspace returns an error from [Unable] if the run's harness works on files, and this
// worker lacks the folder, as when a disk is not mounted.
func (env *Env) CheckWorkspace() error {
	missing := roots.CheckWorkspace(env.Spec.Workspace)
	if missing == nil {
		return nil
	}
	if summary, _ := env.Definition.Describe(); !slices.Contains(summary.Requirements, "workspace:read") {
		return nil
	}
	return Unable(step.Invalid("the workspace %s does not exist on the worker, or is not a folder that it can open", env.Spec.Workspace))
}
