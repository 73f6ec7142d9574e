// Package graphrun holds the activities that execute graphs, repeats, plans and teams.
//
// A graph's driver calls [Open] once, then [Advance] to learn which nodes to start, [RunNode]
// for each of those, and at last [Close]. Package schedule decides which nodes are ready, and
// package graphstate keeps the progress in the store. An agent node, a nested graph, a for_each
// and each pass of a repeat are child runs.
package graphrun

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/belay/belay/activities/internal/graphstate"
	"github.com/belay/belay/activities/internal/runenv"
	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/graphs/schedule"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
)

// maxWaitingNodes is how many nodes a graph starts beyond its admission limit. A node that
// waits for a slot adds to the workflow's history, and hundreds would fill it within an hour.
const maxWaitingNodes = 32

// Open is the activity that checks and stores what a run has to do, unless its parent has.
// If the run continues an earlier one, Open also takes over the nodes that have finished.
func Open(ctx context.Context, w *runenv.Worker, a *step.Attempt, _ struct{}) (opened wire.Opened, err error) {
	env, err := w.Bind(ctx, a)
	if err != nil {
		return opened, err
	}
	_, err = graphstate.SpecRecord.Get(ctx, a.Store.Reader, a.Run.Key)
	if errors.Is(err, store.ErrNotFound) {
		err = storeOwnSpec(ctx, env, a)
	}
	if err == nil {
		err = keepFinishedNodes(ctx, env, a)
	}
	if err != nil {
		return opened, pauseIfMissing(ctx, env, a, err)
	}
	err = readState(ctx, env, a, func(s *graphstate.State) error {
		opened = wire.Opened{Planning: s.Planned == nil, Streaming: s.Node.Plan != nil && s.Node.Plan.Stream}
		return nil
	})
	return opened, err
}

// Advance is the activity that records which nodes have ended, and returns the nodes to start
// and to cancel.
func Advance(ctx context.Context, w *runenv.Worker, a *step.Attempt, in wire.Advance) (next wire.NextNodes, err error) {
	env, err := w.Bind(ctx, a)
	if err != nil {
		return next, err
	}
	for _, id := range in.Ended {
		if err := withdrawNode(ctx, w, a, id); err != nil {
			return next, err
		}
	}
	record := step.Record[wire.NextNodes](a, "")
	err = updateState(ctx, env, a, func(tx *store.RunTx, s *graphstate.State) (err error) {
		next, err = record.Get(ctx, tx.Reader, a.Run.Key)
		if !errors.Is(err, store.ErrNotFound) {
			return err
		}
		if len(in.Ended) > 0 {
			if err := s.Append(ctx, tx, graphstate.LogEntry{Ended: in.Ended}); err != nil {
				return err
			}
			next.Cancel = slices.DeleteFunc(s.ToCancel, func(id string) bool { return slices.Contains(in.Ended, id) })
		}
		if !in.Hold {
			ready, room := s.Progress.Ready(), s.AdmissionLimit+maxWaitingNodes-s.Progress.Running()
			next.Start = ready[:max(min(len(ready), room), 0)]
		}
		next.Done = s.Progress.Done() && s.Planned != nil
		if next.Done || len(next.Start) > 0 {
			if err := s.Append(ctx, tx, graphstate.LogEntry{Started: next.Start, Sealed: next.Done}); err != nil {
				return err
			}
		}
		return record.Put(ctx, tx.Tx, a.Run.Key, next)
	})
	step.WakeNext(ctx, a)
	return next, err
}

// Close is the activity that merges the patches of a graph that is done, and returns its answer.
func Close(ctx context.Context, w *runenv.Worker, a *step.Attempt, _ struct{}) (wire.Text, error) {
	env, err := w.Bind(ctx, a)
	if err != nil {
		return wire.Text{}, err
	}
	var (
		patch  graph.State
		answer string
		cause  schedule.Outcome
	)
	err = readState(ctx, env, a, func(s *graphstate.State) (err error) {
		if err := failureOf(s); err != nil {
			cause, _ = s.Progress.Failure()
			return err
		}
		if s.Node.ForEach != nil {
			results, err := s.Progress.ItemResults()
			patch = graph.State{s.Node.ID: results}
			return err
		}
		if patch, err = s.Progress.Patch(); err != nil {
			return err
		}
		answer, err = answerOf(ctx, s, s.Values.With(patch))
		return err
	})
	if err != nil {
		return wire.Text{}, failWith(ctx, a, cause.Gravity, toRunError(err))
	}
	return step.Once(ctx, a, func(tx *store.RunTx) (wire.Text, error) {
		if err := putPatch(ctx, tx, patchRecord, patch); err != nil {
			return wire.Text{}, err
		}
		return a.SaveText(ctx, tx, "answer", answer)
	})
}

// graphReasons are the reasons that a graph takes over from a node that failed, because they
// say more than that a step failed.
var graphReasons = []string{
	graph.ReasonMergeConflict, graph.ReasonIterationLimit, graph.ReasonExpansionLimit,
	graph.ReasonInvalid, graph.ReasonPlanInvalid, graph.ReasonPlanInterrupted,
}

// failureOf returns the ending of a graph that is done, or nil if it succeeded.
func failureOf(s *graphstate.State) error {
	cause, failed := s.Progress.Failure()
	message := fmt.Sprintf("node %s %s: %s", cause.ID, cause.Status, cause.Error)
	if cause.Kind == schedule.ItemKind {
		message = fmt.Sprintf("item %s %s: %s", cause.ID, cause.Status, cause.Error)
	}
	switch {
	case cause.Reason == harness.ReasonBudgetExhausted, cause.Halt && cause.Reason == harness.ReasonDenied:
		return step.Stop(cause.Reason, "%s", message)
	case s.Planned.Reason != "":
		return step.Fail(s.Planned.Reason, "%s", s.Planned.Message)
	case !failed:
		return nil
	case cause.Halt || slices.Contains(graphReasons, cause.Reason):
		return step.Fail(cause.Reason, "%s", message)
	}
	return step.Fail(graph.ReasonStepFailed, "%s", message)
}

// answerOf returns the text of a plan's last step, or a graph's answer template filled in.
func answerOf(ctx context.Context, s *graphstate.State, final graph.State) (string, error) {
	if steps := s.Plan.Steps; len(steps) > 0 {
		var last graph.Result
		err := json.Unmarshal(final[steps[len(steps)-1].ID], &last)
		return last.Text, err
	}
	body, _ := s.Node.Body()
	return schedule.Render(ctx, body.Answer, final)
}

// toRunError turns a [*graph.Error] into an ending, and returns any other error as it is.
func toRunError(err error) error {
	if graphErr, ok := errors.AsType[*graph.Error](err); ok {
		return step.Fail(graphErr.Reason, "%v", graphErr.Err)
	}
	return err
}
