package graphstate

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/graphs/schedule"
	"github.com/belay/belay/internal/store"
)

// Report ends the open nodes of a run that is finishing. It adds to the run's result
// where each node stands, and the state that the completed nodes left. It does
// nothing for a run that has no graph.
func Report(ctx context.Context, tx *store.RunTx, result *harness.Result) error {
	s, err := Load(ctx, tx.Reader, *tx.Run)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	last := LogEntry{Ended: s.runningNodes()}
	for _, id := range last.Ended {
		if err := MarkCancelled(ctx, tx, id); err != nil {
			return err
		}
	}
	s.Progress.Halt(store.Now())
	ended, err := s.apply(ctx, tx.Reader, *tx.Run, last)
	if err != nil {
		return err
	}
	result.Nodes = s.Progress.Reports()

	// A nested graph gives its parent a patch instead of an output.
	nested := s.Node.ID != "" && s.Node.Plan == nil
	patch, conflict := s.Progress.Patch()
	if conflict == nil && result.Output == nil && !nested {
		if result.Output, err = json.Marshal(s.Values.With(patch)); err != nil {
			return err
		}
	}
	return emitFinished(ctx, tx, ended)
}

// MarkCancelled gives a node the outcome cancelled, unless it has an outcome already.
func MarkCancelled(ctx context.Context, tx *store.RunTx, id string) error {
	if _, err := OutcomeRecord(id).Get(ctx, tx.Reader, tx.Run.Key); !errors.Is(err, store.ErrNotFound) {
		return err
	}
	launch, err := store.OrZero(LaunchRecord(id).Get(ctx, tx.Reader, tx.Run.Key))
	if err != nil {
		return err
	}
	return OutcomeRecord(id).Put(ctx, tx.Tx, tx.Run.Key, Outcome{Outcome: schedule.Outcome{NodeReport: harness.NodeReport{
		ID: id, Status: harness.NodeCancelled, Reason: harness.ReasonCancelled, Error: "the graph ended first",
		StartedAt: launch.At, FinishedAt: store.Now(),
	}}})
}
