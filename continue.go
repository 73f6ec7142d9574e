package belay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/belay/belay/activities"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/graphs/drivername"
	"github.com/belay/belay/internal/store"
)

// Continue starts a new run that goes on from the end of a finished one, as after a
// failure or an exhausted budget. The new run has a fresh budget and takes its settings
// as [Run.Fork] does. It stays in the same session, unless another run has used that
// session in the meantime.
//
// An agent goes on with its conversation. A graph, a plan or a team keeps the results
// of its finished nodes and members, and runs only the rest. For these:
//
//   - A run can be continued only once. After that, continue the new run.
//   - Each effect in [Info.Unresolved] must first be settled with [Run.Resolve].
//   - req has no input. It may have a corrected graph, which must leave the finished
//     nodes unchanged. The graph's state is laid over that of this run's graph.
//
// If one of these does not hold, the error matches [ErrInvalid].
func (r *Run) Continue(ctx context.Context, req Request) (*Run, error) {
	from, err := r.origin(ctx)
	if err != nil {
		return nil, err
	}
	if !from.run.Status.Finished() {
		return nil, invalid("run %s has not finished: steer it, or send it a follow-up", r.ID())
	}
	id := from.run.Identity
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
	if !from.hasNodes() {
		return r.fork(ctx, from, last, req)
	}

	if req.Graph, err = r.graphToContinue(ctx, from, req); err != nil {
		return nil, err
	}
	return r.startFrom(ctx, last, req, func(spec *store.Spec) {
		*spec = from.spec.ForFork(*spec)
		spec.Continues, spec.Input = r.key, from.spec.Input
	})
}

// hasNodes reports whether the run is a graph, a plan or a team.
func (o origin) hasNodes() bool {
	return o.spec.Continues != "" || slices.Contains([]string{drivername.Graph, drivername.Plan, drivername.Team}, o.driver)
}

// graphToContinue checks a request to continue a graph, a plan or a team. It returns the
// graph to send with the new run, which is nil if the harness supplies the work.
func (r *Run) graphToContinue(ctx context.Context, from origin, req Request) (*graph.Graph, error) {
	switch {
	case from.run.Status == harness.Completed:
		return nil, invalid("run %s has completed, so nothing is left to do: to do it all again, start it again", r.ID())
	case req.Input != "" || len(req.Attachments) > 0:
		return nil, invalid("run %s is a graph, a plan or a team, which goes on with the task that it has: leave the task out", r.ID())
	case req.Graph != nil && from.spec.Driver.Name == "":
		return nil, invalid("run %s was not started with a graph: to correct its work, name a corrected harness", r.ID())
	}
	// A request that repeats the ID of the continuation gets that run, as with any start.
	if next, err := store.OrZero(store.ContinuedRecord.Get(ctx, r.client.store.Reader, r.key)); err != nil {
		return nil, err
	} else if next != "" && next.RunID() != req.ID {
		return nil, invalid("%w", &store.ContinuedError{Run: r.key, As: next})
	}

	var next *graph.Graph
	if from.spec.Driver.Name != "" {
		earlier, err := r.Graph(ctx)
		if err != nil {
			return nil, err
		}
		next = new(*cmp.Or(req.Graph, &earlier))
		next.State = earlier.State.With(next.State)
		if err := next.Check(); err != nil {
			return nil, invalid("%w", err)
		}
	}
	unresolved, err := activities.CheckContinuation(ctx, r.client.store, r.key, next)
	if refusal, ok := errors.AsType[*activities.Refusal](err); ok {
		return nil, invalid("run %s cannot be continued: %w", r.ID(), refusal)
	}
	if err == nil && len(unresolved) > 0 {
		err = invalid("run %s cannot be continued until you resolve what became of %s", r.ID(), listRequests(unresolved))
	}
	return next, err
}

// unresolved returns the unknown effects that keep a finished run from being continued.
func (r *Run) unresolved(ctx context.Context, run store.Run) ([]harness.Request, error) {
	if r.key.Depth() > 0 || !run.Status.Finished() || run.Status == harness.Completed {
		return nil, nil
	}
	if _, err := store.ContinuedRecord.Get(ctx, r.client.store.Reader, r.key); !errors.Is(err, store.ErrNotFound) {
		return nil, err
	}
	requests, err := activities.CheckContinuation(ctx, r.client.store, r.key, nil)
	if errors.As(err, new(*activities.Refusal)) {
		err = nil // Continue reports it.
	}
	return requests, err
}

// resolveFinished stores a decision about one of the effects in [Info.Unresolved].
func (r *Run) resolveFinished(ctx context.Context, in input) error {
	run, err := r.client.store.Run(ctx, r.key)
	if err != nil {
		return err
	}
	requests, err := r.unresolved(ctx, run)
	if err != nil || len(requests) == 0 {
		return cmp.Or[error](err, errRunFinished)
	}
	chosen := slices.DeleteFunc(slices.Clone(requests), func(request harness.Request) bool { return in.EffectID != "" && in.EffectID != request.ID })
	as := harness.Resolution(strings.ToLower(string(in.As)))
	switch err := as.Validate(); {
	case err != nil:
		return &harness.Rejection{Reason: harness.RejectInvalid, Message: err.Error()}
	case len(chosen) == 0:
		return &harness.Rejection{Reason: harness.RejectNotPending, Message: fmt.Sprintf("%s is not among the unresolved effects: %s", in.EffectID, listRequests(requests))}
	case len(chosen) > 1:
		return ambiguousRequest(chosen)
	}
	decision := harness.Decision{As: as, Reason: in.Reason, By: cmp.Or(in.User, in.By)}
	return activities.ResolveFinished(ctx, r.client.store, chosen[0], decision)
}
