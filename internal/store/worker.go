package store

import (
	"context"
	"time"

	"github.com/belay/belay/budgets"
)

// workerMemory is how long the record of a worker is kept after it has gone.
const workerMemory = time.Hour

// Worker is what a worker's process says about itself, so that an operator can compare workers.
type Worker struct {
	ID string `json:"-"`
	// AliveUntil is when the worker counts as gone, unless it renews the record.
	AliveUntil time.Time `json:"-"`

	// Name is PID@HOST, as at the start of the worker's identity in Temporal.
	Name      string `json:"name"`
	TaskQueue string `json:"task_queue"`
	Version   string `json:"version"`
	// Harnesses maps the ID of each harness to a digest of its definition.
	Harnesses map[string]string `json:"harnesses"`
	// Settings maps the keys of a settings file that must be the same on all workers to digests of their values.
	Settings map[string]string `json:"settings"`
	// SettingsDigest covers the code, the harnesses, the providers and the repositories.
	SettingsDigest string         `json:"settings_digest"`
	Quotas         budgets.Quotas `json:"quotas,omitempty"`
	// UnlimitedCommands is set if the worker holds workspaces, and does not limit its commands' memory.
	UnlimitedCommands bool `json:"unlimited_commands,omitempty"`
}

// PutWorker creates or renews the record of a worker.
func (tx *Tx) PutWorker(ctx context.Context, w Worker) error {
	return tx.exec(ctx, `INSERT INTO workers VALUES ($1, $2, $3) ON CONFLICT (id) DO UPDATE SET alive_until = excluded.alive_until`,
		w.ID, asMicros{&w.AliveUntil}, asJSON{w})
}

// RetireWorker records that a worker has stopped, and forgets those that have been gone for long.
func (s *Store) RetireWorker(ctx context.Context, id string) error {
	now := Now()
	return s.Update(ctx, func(tx *Tx) error {
		if err := tx.exec(ctx, `DELETE FROM workers WHERE alive_until < $1`, asMicros{new(now.Add(-workerMemory))}); err != nil {
			return err
		}
		return tx.exec(ctx, `UPDATE workers SET alive_until = $2 WHERE id = $1`, id, asMicros{&now})
	})
}

// Workers returns the workers of every task queue, including those that have lately gone.
func (r Reader) Workers(ctx context.Context) ([]Worker, error) {
	return all(ctx, r, func(w *Worker) []any { return []any{asJSON{w}, &w.ID, asMicros{&w.AliveUntil}} },
		`SELECT body, id, alive_until FROM workers ORDER BY id`)
}
