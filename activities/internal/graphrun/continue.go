package graphrun

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/belay/belay/activities/internal/continuation"
	"github.com/belay/belay/activities/internal/graphstate"
	"github.com/belay/belay/activities/internal/runenv"
	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/activities/internal/toolcall"
	"github.com/belay/belay/activities/internal/transcript"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/graphs/planner"
	"github.com/belay/belay/internal/graphs/schedule"
	"github.com/belay/belay/internal/store"
)

// This file takes over the work of an earlier run; see package continuation.

func lineageOf(ctx context.Context, env *runenv.Env, a *step.Attempt) (continuation.Lineage, error) {
	return continuation.Of(ctx, a.Store.Reader, a.Run.Key, env.Spec.Continues)
}

// checkAgainstEarlier refuses a graph that changes a finished node at any depth. It does so
// before anything runs, whereas keepFinishedNodes sees only one graph's own nodes.
func checkAgainstEarlier(ctx context.Context, env *runenv.Env, a *step.Attempt, work graph.Node) error {
	lineage, err := lineageOf(ctx, env, a)
	if err != nil || work.Plan != nil {
		return err
	}
	err = lineage.CheckGraph(ctx, work)
	if refusal, ok := errors.AsType[*continuation.Refusal](err); ok {
		return &graph.Error{Reason: graph.ReasonInvalid, Err: refusal}
	}
	return err
}

// keepFinishedNodes starts a graph's log with the plan and the finished nodes of the earlier run.
func keepFinishedNodes(ctx context.Context, env *runenv.Env, a *step.Attempt) error {
	lineage, err := lineageOf(ctx, env, a)
	if err != nil {
		return err
	}
	earlier, err := lineage.Graph(ctx)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	return updateState(ctx, env, a, func(tx *store.RunTx, s *graphstate.State) error {
		if !s.IsNew() {
			return nil
		}
		if err := keepPlan(ctx, env, tx, s, earlier); err != nil {
			return err
		}
		kept, err := earlier.Progress.Kept(s.Progress, nil)
		if err = cmp.Or(err, earlier.CheckItems(s.Items)); err != nil {
			return &graph.Error{Reason: graph.ReasonInvalid, Err: err}
		}
		var ids []string
		for _, outcome := range kept {
			outcome.KeptFrom = cmp.Or(outcome.KeptFrom, earlier.RunID())
			if err := graphstate.PutOutcome(ctx, tx, outcome); err != nil {
				return err
			}
			ids = append(ids, outcome.ID)
		}
		// These two entries do what [schedule.Progress.Replay] does.
		if err := s.Append(ctx, tx, graphstate.LogEntry{Started: ids}); err != nil {
			return err
		}
		return s.Append(ctx, tx, graphstate.LogEntry{Ended: ids})
	})
}

// keepPlan takes over the earlier plan if it has the same goal. The plan is checked again,
// because the catalog and the tools may have changed.
func keepPlan(ctx context.Context, env *runenv.Env, tx *store.RunTx, s *graphstate.State, earlier continuation.Graph) error {
	if s.Node.Plan == nil || len(earlier.Plan.Steps) == 0 {
		return nil
	}
	earlierSpec, err := store.SpecRecord.Get(ctx, tx.Reader, earlier.Run.Key)
	if err != nil || earlierSpec.Task() != env.Spec.Task() {
		return err
	}
	revision := graphstate.Revision{Plan: earlier.Plan}
	if _, revision.Graph, err = (planner.Plan{}).Apply(*s.Node.Plan, graph.Revision{Steps: earlier.Plan.Steps}, toolsOf(env)); err != nil {
		return err
	}
	if err := storeRevision(ctx, tx, s, revision, len(revision.Plan.Steps)); err != nil {
		return err
	}
	// A stream that did not end well may have more steps to come, so its planner is asked to go on.
	if earlier.Node.Plan.Stream && (earlier.Planned == nil || earlier.Planned.Reason != "") {
		return nil
	}
	return s.Append(ctx, tx, graphstate.LogEntry{Planned: &graphstate.PlannerResult{}})
}

// keepPass takes over a pass that an earlier run finished, and reports whether there was one.
func keepPass(ctx context.Context, env *runenv.Env, a *step.Attempt, pass int) (bool, error) {
	lineage, err := lineageOf(ctx, env, a)
	if err != nil {
		return false, err
	}
	written, err := lineage.Pass(ctx, pass)
	if errors.Is(err, store.ErrNotFound) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	return true, a.Update(ctx, func(tx *store.RunTx) error { return putPatch(ctx, tx, graphstate.PassRecord(pass), written) })
}

// recallCall returns the outcome of a node that must not make its call, because it made the call
// in an earlier run. The outcome has no status if the call is to be made.
func (n *nodeRun) recallCall(ctx context.Context) (outcome schedule.Outcome, err error) {
	lineage, err := lineageOf(ctx, n.env, n.attempt)
	if err != nil {
		return outcome, err
	}
	earlier, err := lineage.Call(ctx, n.name)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return outcome, nil
	case err != nil:
		return outcome, err
	case earlier.Unresolved():
		// In a retry, this is a call that an enclosing node's timeout has interrupted.
		message := fmt.Sprintf("its call in run %s was interrupted and may have been applied, so it is not made again", earlier.RunID())
		return (&failure{reason: harness.FailUnknown, Result: graph.Result{Error: message}, mayHaveApplied: true}).outcome(), nil
	case !n.isCall() || earlier.Resolution == harness.Retry:
		return outcome, nil
	}
	call, err := n.draftCall(ctx)
	// What a person has said of the call holds even if the node has been corrected since.
	if err != nil || earlier.Resolution == "" && !earlier.SameAs(call) {
		return outcome, err
	}

	switch earlier.Resolution {
	case harness.Happened:
		earlier.Output, earlier.Result.Ending = &harness.Output{Text: toolcall.OutputLost}, nil
	case harness.Skip:
		if !n.AllowFailure {
			outcome.Status, outcome.Reason, outcome.Error = harness.NodeSkipped, harness.FailSkipped, transcript.Skipped().Message
			return outcome, nil
		}
		earlier.Output, earlier.Result.Ending = &harness.Output{Failure: transcript.Skipped()}, nil
	}
	outcome, err = n.outcomeOf(ctx, earlier.Call)
	if failed, ok := errors.AsType[*failure](err); ok && n.AllowFailure {
		outcome, err = n.acceptFailure(ctx, failed)
	} else if ok || earlier.Output.Failure != nil {
		return schedule.Outcome{}, nil
	}
	outcome.KeptFrom = earlier.RunID()
	return outcome, err
}
