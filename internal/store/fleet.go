package store

import (
	"context"
	"time"

	"github.com/belay/belay/internal/config/roots"
	"github.com/belay/belay/internal/runid"
)

// WorkerPresence is something that workers serve: a task queue or, with a Root, the
// workspaces in it.
type WorkerPresence struct {
	TaskQueue string
	Root      roots.Root
	// AliveUntil is when, with no further word, its workers count as missing.
	AliveUntil time.Time
}

// Missing reports whether no worker has been heard from lately.
func (p WorkerPresence) Missing() bool { return time.Now().After(p.AliveUntil) }

// PutPresence records that a worker serves a post.
func (tx *Tx) PutPresence(ctx context.Context, p WorkerPresence) error {
	return tx.exec(ctx, `INSERT INTO posts VALUES ($1, $2, $3)
		ON CONFLICT (task_queue, root) DO UPDATE SET alive_until = excluded.alive_until`, p.TaskQueue, p.Root, asMicros{&p.AliveUntil})
}

func presenceFields(p *WorkerPresence) []any {
	return []any{&p.TaskQueue, &p.Root, asMicros{&p.AliveUntil}}
}

// QueuePresence returns the post of a task queue, or [ErrNotFound] if no worker has
// ever announced it.
func (r Reader) QueuePresence(ctx context.Context, taskQueue string) (WorkerPresence, error) {
	return one(ctx, r, presenceFields, `SELECT task_queue, root, alive_until FROM posts WHERE task_queue = $1 AND root = ''`, taskQueue)
}

// WorkspacePresence returns the post whose root admits a run's workspace, or
// [ErrNotFound]. Of several, it is the one last heard from.
func (r Reader) WorkspacePresence(ctx context.Context, taskQueue string, run Run) (WorkerPresence, error) {
	posts, err := all(ctx, r, presenceFields,
		`SELECT task_queue, root, alive_until FROM posts WHERE task_queue = $1 AND root <> '' ORDER BY alive_until DESC`, taskQueue)
	if err != nil {
		return WorkerPresence{}, err
	}
	for _, post := range posts {
		if post.Root.Admits(run.Identity.Tenant, run.Workspace) {
			return post, nil
		}
	}
	return WorkerPresence{}, ErrNotFound
}

// OrphanedCall is a call that may still be running after its run has ended.
type OrphanedCall struct {
	Run    runid.Key
	CallID string
	// Queue is that of the workers that can end it.
	Queue string
	// Note is its effect's.
	Note string
}

// PutOrphanedCall records a leftover, if it is new.
func (tx *Tx) PutOrphanedCall(ctx context.Context, l OrphanedCall) error {
	return tx.exec(ctx, `INSERT INTO leftovers VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING`, l.Run, l.CallID, l.Queue, []byte(l.Note))
}

// OrphanedCalls returns those of one queue.
func (r Reader) OrphanedCalls(ctx context.Context, queue string) ([]OrphanedCall, error) {
	return all(ctx, r, func(l *OrphanedCall) []any { return []any{&l.Run, &l.CallID, &l.Queue, &l.Note} },
		`SELECT run_key, call_id, queue, note FROM leftovers WHERE queue = $1`, queue)
}

// DeleteOrphanedCall forgets a leftover.
func (tx *Tx) DeleteOrphanedCall(ctx context.Context, l OrphanedCall) error {
	return tx.exec(ctx, `DELETE FROM leftovers WHERE run_key = $1 AND call_id = $2`, l.Run, l.CallID)
}

// ReserveRateSlot returns the time for a call to a provider: now, or spacing after the
// last turn that anybody took, whichever is later.
func (tx *Tx) ReserveRateSlot(ctx context.Context, provider string, now time.Time, spacing time.Duration) (time.Time, error) {
	return one(ctx, tx.Reader, func(at *time.Time) []any { return []any{asMicros{at}} },
		`INSERT INTO provider_turns VALUES ($1, $2) ON CONFLICT (provider) DO UPDATE SET last_at =
		 CASE WHEN provider_turns.last_at + $3 > excluded.last_at THEN provider_turns.last_at + $3 ELSE excluded.last_at END
		 RETURNING last_at`, provider, asMicros{&now}, spacing.Microseconds())
}
