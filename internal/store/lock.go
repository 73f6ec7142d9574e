package store

import (
	"context"
	"hash/crc32"

	"github.com/belay/belay/harness"
)

// userLock is a PostgreSQL function that locks until the transaction ends.
type userLock string

const (
	toRefer  userLock = "pg_advisory_xact_lock_shared"
	toRemove userLock = "pg_advisory_xact_lock"
)

// lockUser keeps a new run from referring to what is being removed. A run refers
// only to the runs, sessions and artifacts of its own user, so one lock covers
// them. A SQLite transaction already has the whole database.
func (s *Store) lockUser(ctx context.Context, tx *Tx, id harness.Identity, lock userLock) error {
	if s.writer != nil {
		return nil
	}
	const class = 0x62656c61 // sets these apart from other programs' advisory locks
	return tx.exec(ctx, `SELECT `+string(lock)+`($1, $2)`, class, int32(crc32.ChecksumIEEE([]byte(id.Tenant+"/"+id.User))))
}
