package belay

import (
	"cmp"
	"context"

	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
)

// Fork starts a new run whose conversation is this run's conversation up to the
// event at, without any round that was incomplete at that event. It does not
// change any file; see [Run.Rewind]. Only a run of the agent loop can be forked.
//
// The new run has a fresh budget, and a new session unless req names one. It takes
// each setting that req leaves unset from this run, as in [Request.Or]. If req has
// no input, the new run works on the same task.
func (r *Run) Fork(ctx context.Context, at int64, req Request) (*Run, error) {
	from, err := r.forkOrigin(ctx, at)
	if err != nil {
		return nil, err
	}
	return r.fork(ctx, from, at, req)
}

// forkOrigin checks that the run can be forked at an event.
func (r *Run) forkOrigin(ctx context.Context, at int64) (from origin, err error) {
	last, err := r.client.store.LastSeq(ctx, r.key)
	if err != nil {
		return from, err
	}
	if at < 1 || at > last {
		return from, invalid("run %s has the events 1 to %d, and no event %d", r.ID(), last, at)
	}
	if from, err = r.origin(ctx); err != nil {
		return from, err
	}
	if from.hasNodes() {
		return from, invalid("run %s is a graph, a plan or a team, and a fork would repeat its effects: continue it instead", r.ID())
	}
	return from, from.checkAgent()
}

// checkAgent refuses any driver but the agent loop, which finds its position in the
// conversation. Another would start again from its first step.
func (o origin) checkAgent() error {
	if o.driver != "" && o.driver != wire.AgentDriver && !o.spec.Compacts() {
		return invalid("run %s has the driver %q, and a fork would repeat its effects: to do it all again, start it again", o.run.Key.RunID(), o.driver)
	}
	return nil
}

// origin is a root run from which another is about to start.
type origin struct {
	run  store.Run
	spec store.Spec
	// driver is the name of the run's driver, as far as it is known before the run has begun.
	driver string
}

func (r *Run) origin(ctx context.Context) (o origin, err error) {
	if err := r.checkOwner(); err != nil {
		return o, err
	}
	if r.key.Depth() > 0 {
		return o, invalid("run %s is a child: use its root, %s", r.ID(), r.key.Root().RunID())
	}
	if o.spec, err = store.SpecRecord.Get(ctx, r.client.store.Reader, r.key); err != nil {
		return o, err
	}
	if o.run, err = r.client.store.Run(ctx, r.key); err != nil {
		return o, err
	}
	snapshot, err := store.OrZero(store.SnapshotRecord.Get(ctx, r.client.store.Reader, r.key))
	o.driver = cmp.Or(snapshot.Driver, o.spec.Driver.Name)
	return o, err
}

// fork starts a run that goes on with this run's conversation.
func (r *Run) fork(ctx context.Context, from origin, at int64, req Request) (*Run, error) {
	if err := from.checkAgent(); err != nil {
		return nil, err
	}
	return r.startFrom(ctx, at, req, func(spec *store.Spec) {
		*spec = from.spec.ForFork(*spec)
		if len(spec.Input) == 0 && !from.run.Begun {
			spec.Input = from.spec.Input // The task never reached the conversation.
		}
	})
}

// startFrom starts a run for this run's user, with the conversation up to the event at.
func (r *Run) startFrom(ctx context.Context, at int64, req Request, adjust func(*store.Spec)) (*Run, error) {
	owner := r.client.As(r.identity.Tenant, r.identity.User)
	started, err := owner.start(ctx, req, store.NewRun{ForkOf: r.key, ForkAt: at}, adjust)
	if err == nil {
		started.client = r.client
	}
	return started, err
}
