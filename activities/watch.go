package activities

import (
	"context"
	"errors"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/worker"

	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/watcher"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/watch"
)

// maxBusyActivations bounds the tries to activate a watch whose source is busy. It is low because
// a person is waiting for the answer.
const maxBusyActivations = 3

// RegisterWatches registers the activities of watches.
func (a *Activities) RegisterWatches(r worker.ActivityRegistry, engine *watcher.Engine) {
	w := a.worker
	RegisterFunc(a, r, wire.PollWatch, recordingFailure(engine, watcher.PartSource, engine.Poll))
	RegisterFunc(a, r, wire.DeliverDigest, recordingFailure(engine, watcher.PartSend, engine.Deliver))
	RegisterFunc(a, r, wire.ActivateWatch, func(ctx context.Context, change wire.WatchChange) (string, error) {
		return activateWatch(ctx, w.Store, engine, change)
	})
	RegisterFunc(a, r, wire.SyncWatch, func(ctx context.Context, key wire.WatchKey) (struct{}, error) {
		syncErr := engine.SyncSchedule(ctx, activity.GetClient(ctx).ScheduleClient(), key)
		return struct{}{}, errors.Join(syncErr, engine.Retire(ctx, key))
	})
}

// activateWatch puts a definition that a client has proposed into effect. It returns a few words
// if the definition is refused.
func activateWatch(ctx context.Context, db *store.Store, engine *watcher.Engine, change wire.WatchChange) (refusal string, err error) {
	proposal, err := db.WatchProposal(ctx, change.Proposal)
	if errors.Is(err, store.ErrNotFound) {
		return "the client has withdrawn the definition", nil
	} else if err != nil {
		return "", err
	}
	err = engine.Activate(ctx, change.Watch, proposal)
	if _, busy := errors.AsType[*watch.BusyError](err); busy && activity.GetInfo(ctx).Attempt < maxBusyActivations {
		return "", err
	}
	if _, refused := errors.AsType[*watcher.Refusal](err); refused {
		// The full reason may quote the definition or the mailbox, so it goes through the store.
		proposal.Refusal = err.Error()
		return "the worker has refused the definition", db.ReplaceWatchProposal(ctx, change.Proposal, proposal)
	}
	return "", err
}

// recordingFailure stores an activity's error as the watch's current problem. The watch's owner can
// read it there, even if private mode keeps it out of Temporal's history.
func recordingFailure[Out any](engine *watcher.Engine, part string, f func(context.Context, wire.WatchWake) (Out, error)) func(context.Context, wire.WatchWake) (Out, error) {
	return func(ctx context.Context, wake wire.WatchWake) (Out, error) {
		out, err := f(ctx, wake)
		if err != nil && ctx.Err() == nil {
			_ = engine.RecordFailure(ctx, wake.Watch, part, err) // The store may be what has failed.
		}
		return out, err
	}
}
