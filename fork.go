package belay

import (
	"cmp"
	"context"

	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
)

// Fork starts a run whose conversation is this one's up to the event at, less
// any round that was not complete by then. The two share that part in the store.
// Files and other effects are not rewound.
//
// The new run has a fresh budget and, unless req names one, a session of its own.
// It takes from this run whatever req leaves unset. With no input it takes up the
// same task. Only a run of the agent driver can be forked.
func (r *Run) Fork(ctx context.Context, at int64, req Request) (*Run, error) {
	last, err := r.client.store.LastSeq(ctx, r.key)
	if err != nil {
		return nil, err
	}
	if at < 1 || at > last {
		return nil, invalid("run %s has the events 1 to %d, and no event %d", r.ID(), last, at)
	}
	return r.branch(ctx, at, req)
}

// Continue is a fork at the end of a finished run: it goes on after a budget stop
// or a failure. It stays in the same session if no run has used that since.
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
	return r.branch(ctx, last, req)
}

func (r *Run) branch(ctx context.Context, at int64, req Request) (*Run, error) {
	if err := r.owned(); err != nil {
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
	// Only the agent loop takes its place from the conversation. Any other driver
	// would start from the top.
	if pin, err := store.OrZero(store.PinRecord.Get(ctx, r.client.store.Reader, r.key)); err != nil {
		return nil, err
	} else if pin.Driver != "" && pin.Driver != wire.AgentDriver {
		return nil, invalid("run %s has the driver %q, and a fork would repeat its effects: to do it all again, start it again", r.ID(), pin.Driver)
	}
	owner := r.client.As(r.identity.Tenant, r.identity.User)
	started, err := owner.start(ctx, req, store.NewRun{ForkOf: r.key, ForkAt: at}, func(spec *store.Spec) {
		if req.Harness == "" && req.Definition == nil {
			spec.Harness, spec.Manifest, spec.Root, spec.Driver = base.Harness, base.Manifest, base.Root, base.Driver
		}
		if len(spec.Input) == 0 && !run.Begun {
			spec.Input = base.Input // It never reached the conversation.
		}
		inherit(spec, base)
	})
	if err == nil {
		started.client = r.client
	}
	return started, err
}

func inherit(spec *store.Spec, base store.Spec) {
	if spec.Model == "" {
		spec.Model, spec.ContextWindow = base.Model, cmp.Or(spec.ContextWindow, base.ContextWindow)
	}
	if spec.Prices == nil {
		spec.Prices = base.Prices
	}
	if spec.Reviewers == nil {
		spec.Reviewers = base.Reviewers
	}
	spec.Sources, spec.Private = base.Sources, base.Private
	spec.TaskQueue = cmp.Or(spec.TaskQueue, base.TaskQueue)
	spec.Workspace = cmp.Or(spec.Workspace, base.Workspace)
	spec.Sandbox = cmp.Or(spec.Sandbox, base.Sandbox)
	spec.AllowNetwork = spec.AllowNetwork || base.AllowNetwork
	spec.Approve = cmp.Or(spec.Approve, base.Approve)
	spec.Grants = spec.Grants.Intersect(base.Grants)
	spec.Budgets = spec.Budgets.Or(base.Budgets)
	spec.Ceiling = spec.Ceiling.Or(base.Ceiling)
	spec.AdmissionLimit = cmp.Or(spec.AdmissionLimit, base.AdmissionLimit)
	spec.Verify = cmp.Or(spec.Verify, base.Verify)
	spec.Timeout = cmp.Or(spec.Timeout, base.Timeout)
	spec.ActiveTimeout = cmp.Or(spec.ActiveTimeout, base.ActiveTimeout)
	spec.InputTimeout = cmp.Or(spec.InputTimeout, base.InputTimeout)
	spec.ApprovalTimeout = cmp.Or(spec.ApprovalTimeout, base.ApprovalTimeout)
}
