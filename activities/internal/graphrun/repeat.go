package graphrun

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/belay/belay/activities/internal/graphstate"
	"github.com/belay/belay/activities/internal/runenv"
	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/graphs/drivername"
	"github.com/belay/belay/internal/graphs/schedule"
	"github.com/belay/belay/internal/store"
)

// RunPass is the activity for one pass of a repeat. If the repeat's condition holds, it runs
// the body as a child that is named by the number of the pass. It reports whether it did.
func RunPass(ctx context.Context, w *runenv.Worker, a *step.Attempt, pass int) (ran bool, err error) {
	env, err := w.Bind(ctx, a)
	if err != nil {
		return false, err
	}
	if kept, err := keepPass(ctx, env, a, pass); kept || err != nil {
		return kept, err
	}
	var (
		spec    graphstate.Spec
		initial graph.State
	)
	err = readState(ctx, env, a, func(s *graphstate.State) error {
		spec, initial = s.Spec, s.Values
		return nil
	})
	if err != nil {
		return false, err
	}
	written, err := store.OrZero(loadPatch(ctx, a, graphstate.PassRecord(pass-1), a.Run.Key))
	if err != nil {
		return false, err
	}

	name := strconv.Itoa(pass)
	launch, err := graphstate.LaunchRecord(name).Get(ctx, a.Store.Reader, a.Run.Key)
	if errors.Is(err, store.ErrNotFound) {
		state := initial.With(written)
		holds, err := schedule.Holds(ctx, spec.Node.Repeat.While, state)
		if err != nil {
			return false, toRunError(err)
		}
		if !holds {
			return false, a.Update(ctx, func(tx *store.RunTx) error { return putPatch(ctx, tx, patchRecord, written) })
		}
		if launch, err = startPass(ctx, env, a, spec, pass, state); err != nil {
			return false, pauseIfMissing(ctx, env, a, err)
		}
	} else if err != nil {
		return false, err
	}

	result, err := awaitChild(ctx, w, a, name, launch)
	if err != nil {
		return false, err
	}
	if result.Status != harness.Completed {
		ending := step.Fail(result.Reason, "pass %d: %s", pass, result.Error)
		ending.Status = result.Status
		gravity, err := store.OrZero(gravityRecord.Get(ctx, a.Store.Reader, a.Run.Key.Child(name)))
		return false, failWith(ctx, a, gravity, cmp.Or[error](err, ending))
	}
	patch, err := loadPatch(ctx, a, patchRecord, a.Run.Key.Child(name))
	if err != nil {
		return false, err
	}
	return true, a.Update(ctx, func(tx *store.RunTx) error {
		return putPatch(ctx, tx, graphstate.PassRecord(pass), written.With(patch))
	})
}

func startPass(ctx context.Context, env *runenv.Env, a *step.Attempt, spec graphstate.Spec, pass int, state graph.State) (launch graphstate.Launch, err error) {
	repeat, name := spec.Node.Repeat, strconv.Itoa(pass)
	if pass > repeat.MaxIterations {
		return launch, step.Fail(graph.ReasonIterationLimit, "%q is still true after the last of its %d passes", repeat.While, repeat.MaxIterations)
	}
	body := graph.Graph(repeat.Pass)
	if repeat.Build != "" {
		if body, err = buildPass(ctx, env, repeat.Build, state); err != nil {
			return launch, err
		}
	}
	child := subgraph{spec: spec, name: name, nodes: len(body.Nodes), driver: drivername.Graph, task: fmt.Sprintf("pass %d of %s", pass, spec.Node.ID), seen: state}
	child.spec.Node = graph.Node{ID: name, Graph: &body}
	done := compute(ctx, child)
	launch, record := graphstate.Launch{By: a.ID, At: store.Now(), Finished: done != nil}, graphstate.LaunchRecord(name)
	return launch, a.Update(ctx, func(tx *store.RunTx) error {
		if _, err := record.Get(ctx, tx.Reader, a.Run.Key); !errors.Is(err, store.ErrNotFound) {
			return cmp.Or(err, step.ErrSuperseded)
		}
		if err := child.create(ctx, env, tx); err != nil {
			return err
		}
		if err := record.Put(ctx, tx.Tx, a.Run.Key, launch); err != nil || done == nil {
			return err
		}
		return tx.With(ctx, a.Run.Key.Child(name), func(child *store.RunTx) error { return done.finishChild(ctx, env.Worker, child) })
	})
}

// buildPass has one of the application's builders make the graph of a pass.
func buildPass(ctx context.Context, env *runenv.Env, builder string, state graph.State) (graph.Graph, error) {
	check := available(env).CheckNode
	if err := check(graph.Node{Repeat: &graph.Repeat{Build: builder}}); err != nil {
		return graph.Graph{}, invalidNode("%w", err)
	}
	body, err := env.Worker.Builders[builder](ctx, copyOf(state))
	if err != nil {
		return body, step.UserCodeError("the builder "+builder, err)
	}
	return body, body.Check(check)
}
