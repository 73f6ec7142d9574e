package continuation

import (
	"bytes"
	"context"

	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/store"
)

// CreateAgent stores the child run of an agent node or of a team's member, as
// [store.RunTx.CreateChild] does.
//
// If an earlier agent at the same path completed the same task, the child is stored as
// completed, with that agent's answer. Its workflow then finds nothing to do. Otherwise the
// child goes on with the earlier agent's conversation, so that it knows what has been done.
func CreateAgent(ctx context.Context, tx *store.RunTx, name string, spec store.Spec) (runid.Key, error) {
	l, err := Of(ctx, tx.Reader, tx.Run.Key.Child(name), spec.Continues)
	if err != nil {
		return "", err
	}
	if len(l.runs) == 0 {
		return tx.CreateChild(ctx, name, spec)
	}
	earlier := l.runs[0]
	earlierSpec, err := store.SpecRecord.Get(ctx, tx.Reader, earlier.Key)
	if err != nil {
		return "", err
	}
	switch {
	case earlier.Status == harness.Completed && sameTask(earlierSpec, spec):
		return createCompleted(ctx, tx, name, spec, earlier)
	case earlier.Round == 0:
		return tx.CreateChild(ctx, name, spec) // No model has replied, so there is no conversation.
	}
	return tx.CreateChildFrom(ctx, name, spec, earlier)
}

func sameTask(a, b store.Spec) bool {
	return a.Task() == b.Task() && a.Instructions == b.Instructions &&
		a.Inherits == b.Inherits && (a.Inherits || a.Harness == b.Harness) &&
		bytes.Equal(step.Canonical(a.OutputSchema), step.Canonical(b.OutputSchema))
}

func createCompleted(ctx context.Context, tx *store.RunTx, name string, spec store.Spec, earlier store.Run) (runid.Key, error) {
	answer, err := store.ResultRecord.Get(ctx, tx.Reader, earlier.Key)
	if err != nil {
		return "", err
	}
	key, err := tx.CreateChildFrom(ctx, name, spec, earlier)
	if err != nil {
		return key, err
	}
	result := harness.Result{Status: answer.Status, Reason: answer.Reason, Text: answer.Text, Output: answer.Output, Budget: tx.Ledger.Snapshot()}
	return key, tx.With(ctx, key, func(child *store.RunTx) error {
		child.Run.Status, child.Run.FinishedAt = result.Status, store.Now()
		if err := store.ResultRecord.Put(ctx, child.Tx, key, result); err != nil {
			return err
		}
		return child.Emit(ctx, harness.RunFinished, result)
	})
}
