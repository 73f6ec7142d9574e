package activities

import (
	"context"
	"errors"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/worker"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/watcher"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/watch"
)

// maxBusyActivations is few, since a person is waiting.
const maxBusyActivations = 3

// RegisterWatches registers the activities of watches, and sets the engine's lease.
func (a *Activities) RegisterWatches(r worker.ActivityRegistry, engine *watcher.Engine) {
	engine.Lease = a.config.HeartbeatTimeout
	registerWatch(a, r, wire.PollWatch, recording(engine, watcher.PartSource, engine.Poll))
	registerWatch(a, r, wire.DeliverDigest, recording(engine, watcher.PartSend, engine.Deliver))
	registerWatch(a, r, wire.ActivateWatch, func(ctx context.Context, change wire.WatchChange) (refusal string, err error) {
		proposal, err := a.store.WatchProposal(ctx, change.Proposal)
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
			// The reason may quote the definition or the mailbox, so it goes through the store.
			proposal.Refusal = err.Error()
			return "the worker has refused the definition", a.store.ReplaceWatchProposal(ctx, change.Proposal, proposal)
		}
		return "", err
	})
	registerWatch(a, r, wire.SyncWatch, func(ctx context.Context, key wire.WatchKey) (struct{}, error) {
		return struct{}{}, errors.Join(engine.SyncSchedule(ctx, activity.GetClient(ctx).ScheduleClient(), key), engine.Retire(ctx, key))
	})
}

// recording keeps a step's error as the watch's problem, where its owner can
// read it even if history may not hold it.
func recording[Out any](engine *watcher.Engine, part string, step func(context.Context, wire.Wake) (Out, error)) func(context.Context, wire.Wake) (Out, error) {
	return func(ctx context.Context, wake wire.Wake) (Out, error) {
		out, err := step(ctx, wake)
		if err != nil && ctx.Err() == nil {
			_ = engine.RecordFailure(ctx, wake.Watch, part, err) // The store may be what failed.
		}
		return out, err
	}
}

func registerWatch[In, Out any](a *Activities, r worker.ActivityRegistry, name string, f func(context.Context, In) (Out, error)) {
	r.RegisterActivityWithOptions(func(ctx context.Context, in In) (Out, error) {
		ctx, stop := a.heartbeat(ctx)
		defer stop()
		out, err := f(ctx, in)
		switch {
		case err == nil || !a.config.Private:
			return out, err
		case ctx.Err() != nil:
			return out, context.Cause(ctx)
		}
		return out, withheld(err)
	}, activity.RegisterOptions{Name: name})
}

// CheckSpec reports why this worker would refuse a root run.
func (a *Activities) CheckSpec(ctx context.Context, owner harness.Identity, spec store.Spec) (err error) {
	s := setup{spec: spec}
	if s.def, err = a.definition(spec, store.Pin{}); err != nil {
		return err
	}
	if s.pin, err = a.pin(ctx, s, setup{}); err != nil {
		return err
	}
	s.def.Models = s.pin.Models
	return (&op{Activities: a, run: store.Run{Identity: owner}}).check(ctx, s)
}
