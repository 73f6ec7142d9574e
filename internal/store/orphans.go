package store

import (
	"context"

	"github.com/belay/belay/internal/runid"
)

// OrphanedCall is a tool call that may still be running on another worker after its run
// has ended. The workers that can stop it look for these records.
type OrphanedCall struct {
	Run    runid.Key
	CallID string
	// Queue is the task queue of the workers that can stop the call. Only workers of
	// earlier releases go by it, because a workspace's queue changes with its root.
	Queue string
	// Note is the [Effect.Note] of the call's effect.
	Note string
}

// PutOrphanedCall records an orphaned call. Recording it again does nothing.
func (tx *Tx) PutOrphanedCall(ctx context.Context, call OrphanedCall) error {
	return tx.exec(ctx, `INSERT INTO leftovers VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING`, call.Run, call.CallID, call.Queue, []byte(call.Note))
}

// OrphanedCalls returns the orphaned calls of every task queue.
func (r Reader) OrphanedCalls(ctx context.Context) ([]OrphanedCall, error) {
	return all(ctx, r, func(call *OrphanedCall) []any { return []any{&call.Run, &call.CallID, &call.Queue, &call.Note} },
		`SELECT run_key, call_id, queue, note FROM leftovers`)
}

// DeleteOrphanedCall removes the record of an orphaned call.
func (tx *Tx) DeleteOrphanedCall(ctx context.Context, call OrphanedCall) error {
	return tx.exec(ctx, `DELETE FROM leftovers WHERE run_key = $1 AND call_id = $2`, call.Run, call.CallID)
}
