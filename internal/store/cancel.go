package store

import (
	"context"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runid"
)

// MarkCancelling records that a run has been asked to cancel, unless it has finished.
func (s *Store) MarkCancelling(ctx context.Context, key runid.Key) error {
	return s.UpdateRun(ctx, key, func(tx *RunTx) error {
		if !tx.Run.Status.Finished() {
			tx.Run.Status = harness.Cancelling
		}
		return nil
	})
}

// CancellingRuns returns the runs, of every tenant, that have been asked to cancel
// and have not ended yet.
func (r Reader) CancellingRuns(ctx context.Context) ([]runid.Key, error) {
	// The status is written out so that the query matches the partial index.
	return all(ctx, r, plainColumn[runid.Key], `SELECT key FROM runs WHERE status = 'cancelling'`)
}

// Cancelling reports whether the transaction's run, or any run above it, has been
// asked to cancel. The answer holds until the transaction ends.
func (tx *RunTx) Cancelling(ctx context.Context) (bool, error) {
	run := *tx.Run
	for run.Status != harness.Cancelling && run.Key.Depth() > 0 {
		var err error
		if run, err = tx.Reader.Run(ctx, run.Key.Parent()); err != nil {
			return false, err
		}
	}
	return run.Status == harness.Cancelling, nil
}
