package graphrun

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/belay/belay/activities/internal/graphstate"
	"github.com/belay/belay/activities/internal/runenv"
	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
)

// Revise applies a revision that came as a signal to the run's plan. It returns a
// [*graph.Error] to refuse the revision.
func Revise(ctx context.Context, env *runenv.Env, tx *store.RunTx, revision string) error {
	// This bypasses the worker's cache, whose lock may be held by an activity that is waiting
	// for this very transaction.
	s, err := store.OrZero(graphstate.Load(ctx, tx.Reader, *tx.Run))
	switch {
	case err != nil:
		return err
	case s == nil || s.Plan.Version == 0:
		return &graph.Error{Reason: harness.RejectNotPending, Err: errors.New("no plan has been accepted yet")}
	case s.Sealed:
		return &graph.Error{Reason: harness.RejectRunFinished, Err: errors.New("the plan has finished")}
	}
	return applyRevision(ctx, env, tx, s, revision)
}

// applyRevision applies a revision to a plan, unless it has been applied before. If it refuses
// the revision, it writes nothing.
func applyRevision(ctx context.Context, env *runenv.Env, tx *store.RunTx, s *graphstate.State, text string) error {
	parsed, err := graph.ParseRevision("plan", []byte(text))
	if err != nil {
		return err
	}
	encoded, _ := json.Marshal(parsed)
	revision := graphstate.Revision{Hash: fmt.Sprintf("%x", sha256.Sum256(step.Canonical(encoded)))}
	if s.Applied[revision.Hash] {
		return nil
	}
	if revision.Plan, revision.Graph, err = s.Plan.Apply(*s.Node.Plan, parsed, toolsOf(env)); err != nil {
		return err
	}
	if _, err := s.Progress.Revise(revision.Graph, store.Now()); err != nil {
		return err
	}
	return storeRevision(ctx, tx, s, revision, len(parsed.Steps))
}

// storeRevision makes a checked revision, which gives a number of new steps, the current plan.
func storeRevision(ctx context.Context, tx *store.RunTx, s *graphstate.State, revision graphstate.Revision, newSteps int) error {
	if err := countNodes(ctx, tx, newSteps); err != nil {
		return err
	}
	event := harness.PlanRevision{Version: revision.Plan.Version}
	for _, planStep := range revision.Plan.Steps {
		event.Steps = append(event.Steps, planStep.ID)
	}
	if err := tx.Emit(ctx, harness.PlanRevised, event); err != nil {
		return err
	}
	if err := store.GraphRecord.Put(ctx, tx.Tx, tx.Run.Key, revision.Graph); err != nil {
		return err
	}
	return s.Append(ctx, tx, graphstate.LogEntry{Revision: &revision})
}

// toolsOf returns a function that looks up the tools that a plan may use.
func toolsOf(env *runenv.Env) func(name string) (harness.Tool, bool) {
	return func(name string) (harness.Tool, bool) {
		tool, ok := env.Tool(name)
		return tool.Tool, ok
	}
}
