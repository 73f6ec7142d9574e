package store

import (
	"context"
	"time"

	"github.com/belay/belay/internal/config/roots"
)

// WorkerPresence records that some worker serves a task queue or, if Root is set, the
// workspaces under that folder. Workers renew it while they run. The row stays after
// they have gone, so that runs wait for them to come back.
type WorkerPresence struct {
	TaskQueue string
	Root      roots.Root
	// AliveUntil is when the workers count as missing, unless one renews the record.
	AliveUntil time.Time
}

// Missing reports whether the record has expired.
func (p WorkerPresence) Missing() bool { return time.Now().After(p.AliveUntil) }

// PutPresence creates or renews a presence record.
func (tx *Tx) PutPresence(ctx context.Context, p WorkerPresence) error {
	return tx.exec(ctx, `INSERT INTO posts VALUES ($1, $2, $3)
		ON CONFLICT (task_queue, root) DO UPDATE SET alive_until = excluded.alive_until`, p.TaskQueue, p.Root, asMicros{&p.AliveUntil})
}

func presenceFields(p *WorkerPresence) []any {
	return []any{&p.TaskQueue, &p.Root, asMicros{&p.AliveUntil}}
}

// QueuePresence returns the presence record of a task queue, or [ErrNotFound] if no
// worker has ever served it.
func (r Reader) QueuePresence(ctx context.Context, taskQueue string) (WorkerPresence, error) {
	return one(ctx, r, presenceFields, `SELECT task_queue, root, alive_until FROM posts WHERE task_queue = $1 AND root = ''`, taskQueue)
}

// RootPresence returns the presence records of a task queue's workspace roots, with the one that
// expires last first.
func (r Reader) RootPresence(ctx context.Context, taskQueue string) ([]WorkerPresence, error) {
	return all(ctx, r, presenceFields,
		`SELECT task_queue, root, alive_until FROM posts WHERE task_queue = $1 AND root <> '' ORDER BY alive_until DESC`, taskQueue)
}

// WorkspacePresence returns the presence record whose root contains a run's workspace,
// or [ErrNotFound]. If there are several, it returns the one that expires last.
func (r Reader) WorkspacePresence(ctx context.Context, taskQueue string, run Run) (WorkerPresence, error) {
	records, err := r.RootPresence(ctx, taskQueue)
	if err != nil {
		return WorkerPresence{}, err
	}
	for _, presence := range records {
		if presence.Root.Admits(run.Identity.Tenant, run.Workspace) {
			return presence, nil
		}
	}
	return WorkerPresence{}, ErrNotFound
}

// PutWorkerSettings records that a worker whose settings have a digest serves a task queue.
func (tx *Tx) PutWorkerSettings(ctx context.Context, taskQueue, digest string, aliveUntil time.Time) error {
	return tx.exec(ctx, `INSERT INTO worker_settings VALUES ($1, $2, $3)
		ON CONFLICT (task_queue, digest) DO UPDATE SET alive_until = excluded.alive_until`, taskQueue, digest, asMicros{&aliveUntil})
}

// HasOtherWorkerSettings reports whether a worker whose settings have another digest has served
// a task queue since the given time.
func (r Reader) HasOtherWorkerSettings(ctx context.Context, taskQueue, digest string, since time.Time) (bool, error) {
	count, err := one(ctx, r, plainColumn[int],
		`SELECT count(*) FROM worker_settings WHERE task_queue = $1 AND digest <> $2 AND alive_until > $3`, taskQueue, digest, asMicros{&since})
	return count > 0, err
}

// PutQueuePrivacy records whether a task queue's workers keep content out of Temporal.
func (s *Store) PutQueuePrivacy(ctx context.Context, taskQueue string, private bool) error {
	return s.Update(ctx, func(tx *Tx) error {
		return tx.exec(ctx, `INSERT INTO queue_privacy (task_queue, private) VALUES ($1, $2)
			ON CONFLICT (task_queue) DO UPDATE SET private = excluded.private`, taskQueue, private)
	})
}

// QueueIsPrivate returns what [Store.PutQueuePrivacy] last recorded, or [ErrNotFound].
func (r Reader) QueueIsPrivate(ctx context.Context, taskQueue string) (bool, error) {
	return one(ctx, r, plainColumn[bool], `SELECT private FROM queue_privacy WHERE task_queue = $1`, taskQueue)
}
