package runenv

import (
	"context"
	"errors"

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
	// This is checked at every step, because a symbolic link can change.
	if held && !root.Holds(tenant, workspace) {
		return nil, step.Invalid("the workspace %s does not exist on the worker, or is a link that its root does not allow", workspace)
	}
	if held || w.Confinement == nil || workspace == "" {
		return w.Bind(ctx, a)
	}
	presence, err := w.Store.WorkspacePresence(ctx, w.TaskQueue, a.Run)
	if errors.Is(err, store.ErrNotFound) {
		return nil, step.Invalid("the workspace %s is in no worker's workspace roots, for tenant %s", workspace, tenant)
	} else if err != nil {
		return nil, err
	}
	return nil, &wire.Wait{Queue: presence.Root.Queue(presence.TaskQueue)}
}
