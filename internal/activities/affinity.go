package activities

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/belay/belay/internal/roots"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
)

func (a *Activities) roots() []roots.Root {
	if a.config.Confinement == nil {
		return nil
	}
	return a.config.Confinement.Workspaces
}

// WorkspaceQueues returns the queues that this worker polls besides its own.
func (a *Activities) WorkspaceQueues() (queues []string) {
	for _, root := range a.roots() {
		queues = append(queues, root.Queue(a.config.TaskQueue))
	}
	return queues
}

// heldRoot returns the root of this worker's that a run's workspace is in.
func (a *Activities) heldRoot(run store.Run) (roots.Root, bool) {
	for _, root := range a.roots() {
		if root.Admits(run.Identity.Tenant, run.Workspace) {
			return root, true
		}
	}
	return "", false
}

// holder returns the queue of the workers that hold a run's workspace, or "" if
// this worker will do. It gives [store.ErrNotFound] if none holds it.
func (a *Activities) holder(ctx context.Context, run store.Run) (string, error) {
	if _, held := a.heldRoot(run); held || a.config.Confinement == nil || run.Workspace == "" {
		return "", nil
	}
	post, err := a.store.WorkspacePost(ctx, a.config.TaskQueue, run)
	return post.Root.Queue(post.TaskQueue), err
}

// bindAtWorkspace is bind for a step that may touch the workspace. On a worker that
// does not hold it, it returns the [*wire.Wait] that moves the step to one that does.
func (o *op) bindAtWorkspace(ctx context.Context) error {
	queue, err := o.holder(ctx, o.run)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return invalid("the workspace %s is in no worker's workspace roots, for tenant %s", o.run.Workspace, o.run.Identity.Tenant)
	case err != nil:
		return err
	case queue != "":
		return &wire.Wait{Queue: queue}
	}
	// This is checked at every step, since a link can change.
	if root, held := o.heldRoot(o.run); held && !root.Holds(o.run.Identity.Tenant, o.run.Workspace) {
		return invalid("the workspace %s does not exist on the worker, or is a link that its root does not allow", o.run.Workspace)
	}
	return o.bind(ctx)
}

// ping does nothing: that it ran shows that its queue has a worker.
func (*op) ping(context.Context, struct{}) (struct{}, error) { return struct{}{}, nil }

// Announce records that this worker serves its task queue and its roots.
func (a *Activities) Announce(ctx context.Context) error {
	until := store.Now().Add(a.config.HeartbeatTimeout)
	// One at a time, so that workers whose roots are in another order cannot deadlock.
	for _, root := range append([]roots.Root{""}, a.roots()...) {
		if err := a.store.Update(ctx, func(tx *store.Tx) error {
			return tx.PutPost(ctx, store.Post{TaskQueue: a.config.TaskQueue, Root: root, AliveUntil: until})
		}); err != nil {
			return err
		}
	}
	return nil
}

// Attend repeats [Activities.Announce] until ctx is done.
func (a *Activities) Attend(ctx context.Context) {
	ticker := time.NewTicker(a.config.HeartbeatTimeout / 3)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		if err := a.Announce(ctx); err != nil && ctx.Err() == nil {
			a.config.Logger.Warn("could not tell the store that this worker is up", zap.Error(err))
		}
	}
}

// abortCall ends a call that was interrupted, or leaves that to the workers that
// hold its workspace. A run must be able to end while they are away.
func (a *Activities) abortCall(ctx context.Context, run store.Run, call store.Call, note string) error {
	spec, err := store.SpecRecord.Get(ctx, a.store.Reader, run.Key)
	if err != nil {
		return err
	}
	// The reaper also meets the runs of other task queues.
	ours := spec.TaskQueue == a.config.TaskQueue
	if _, held := a.heldRoot(run); !held || !ours {
		post, err := a.store.WorkspacePost(ctx, spec.TaskQueue, run)
		switch {
		case err == nil:
			leftover := store.Leftover{Run: run.Key, CallID: call.ID, Queue: post.Root.Queue(post.TaskQueue), Note: note}
			return a.store.Update(ctx, func(tx *store.Tx) error { return tx.PutLeftover(ctx, leftover) })
		case !errors.Is(err, store.ErrNotFound):
			return err
		case !ours && a.config.Confinement != nil:
			return nil // Binding it could start programs that this operator never configured.
		}
	}
	d := dispatcher{op: &op{Activities: a, run: run, release: func() {}}, call: call}
	defer func() { d.release() }()
	if err := d.guard(func() error { return d.abort(ctx, note) }); err != nil {
		// The run must end all the same.
		a.config.Logger.Warn("an interrupted call could not be ended", zap.String("run", string(run.Key)), zap.String("call", call.ID))
	}
	return nil
}

// clearLeftovers ends the calls that other workers have left to this one.
func (a *Activities) clearLeftovers(ctx context.Context) error {
	for _, queue := range a.WorkspaceQueues() {
		leftovers, err := a.store.Leftovers(ctx, queue)
		if err != nil {
			return err
		}
		for _, leftover := range leftovers {
			if err := a.clear(ctx, leftover); err != nil {
				return err
			}
		}
	}
	return nil
}

func (a *Activities) clear(ctx context.Context, leftover store.Leftover) error {
	run, err := a.store.Run(ctx, leftover.Run)
	if err != nil {
		return err
	}
	defer a.bindings.drop(bindingOf(run))
	call, err := a.store.Call(ctx, run.Key, leftover.CallID)
	if err != nil {
		return err
	}
	if err := a.abortCall(ctx, run, call, leftover.Note); err != nil {
		return err
	}
	return a.store.Update(ctx, func(tx *store.Tx) error { return tx.DeleteLeftover(ctx, leftover) })
}
