package belay

import (
	"cmp"
	"context"

	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
)

// Fork starts a new run whose conversation is this run's conversation up to the
// event at, without any round that was incomplete at that event. Files and other
// effects are not rewound. Only a run of the agent loop can be forked.
//
// The new run has a fresh budget, and a new session unless req names one. It takes
// each setting that req leaves unset from this run, as in [Request.Or]. If req has
// no input, the new run works on the same task.
func (r *Run) Fork(ctx context.Context, at int64, req Request) (*Run, error) {
	last, err := r.client.store.LastSeq(ctx, r.key)
	if err != nil {
		return nil, err
	}
	if at < 1 || at > last {
		return nil, invalid("run %s has the events 1 to %d, and no event %d", r.ID(), last, at)
	}
	return r.fork(ctx, at, req)
}

// Continue forks a finished run at its last event, so that the work can go on
// after a failure or an exhausted budget. The new run stays in the same session,
// unless another run has used that session in the meantime.
func (r *Run) Continue(ctx context.Context, req Request) (*Run, error) {
	run, err := r.client.store.Run(ctx, r.key)
	if err != nil {
		return nil, err
	}
	if !run.Status.Finished() {
		return nil, invalid("run %s has not finished: steer it, or send it a follow-up", r.ID())
	}
	id := run.Identity
	latest, err := r.client.store.Runs(ctx, store.Filter{Tenant: id.Tenant, User: id.User, Session: id.Session, Limit: 1})
	if err != nil {
		return nil, err
	}
	if len(latest) == 1 && latest[0].Key == r.key {
		req.Session = cmp.Or(req.Session, id.Session)
	}
	last, err := r.client.store.LastSeq(ctx, r.key)
	if err != nil {
		return nil, err
	}
	return r.fork(ctx, last, req)
}

// fork starts the new run for [Run.Fork] and [Run.Continue].
func (r *Run) fork(ctx context.Context, at int64, req Request) (*Run, error) {
	if err := r.checkOwner(); err != nil {
		return nil, err
	}
	if r.key.Depth() > 0 {
		return nil, invalid("run %s is a child: fork its root, %s", r.ID(), r.key.Root().RunID())
	}
	base, err := store.SpecRecord.Get(ctx, r.client.store.Reader, r.key)
	if err != nil {
		return nil, err
	}
	run, err := r.client.store.Run(ctx, r.key)
	if err != nil {
		return nil, err
	}
	snapshot, err := store.OrZero(store.SnapshotRecord.Get(ctx, r.client.store.Reader, r.key))
	if err != nil {
		return nil, err
	}
	// The agent loop finds its position in the conversation. Any other driver
	// would start again from its first step.
	if snapshot.Driver != "" && snapshot.Driver != wire.AgentDriver {
		return nil, invalid("run %s has the driver %q, and a fork would repeat its effects: to do it all again, start it again", r.ID(), snapshot.Driver)
	}
	owner := r.client.As(r.identity.Tenant, r.identity.User)
	started, err := owner.start(ctx, req, store.NewRun{ForkOf: r.key, ForkAt: at}, func(spec *store.Spec) {
		*spec = base.ForFork(*spec)
		if len(spec.Input) == 0 && !run.Begun {
			spec.Input = base.Input // The task never reached the conversation.
		}
	})
	if err == nil {
		started.client = r.client
	}
	return started, err
}
