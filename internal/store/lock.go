package store

import (
	"context"
	"hash/crc32"

	"github.com/belay/belay/harness"
)

// userLock names a PostgreSQL function that takes an advisory lock and holds it until
// the transaction ends.
type userLock string

const (
	sharedLock    userLock = "pg_advisory_xact_lock_shared"
	exclusiveLock userLock = "pg_advisory_xact_lock"
)

// lockUser keeps a new run from referring to data that is being pruned. Creating a run
// takes the shared lock, and pruning takes the exclusive one. A run refers only to the
// runs, sessions and artifacts of its own user, so one lock for each user is enough. On
// SQLite it does nothing, because a transaction locks the whole database.
func (s *Store) lockUser(ctx context.Context, tx *Tx, id harness.Identity, lock userLock) error {
	if s.writer != nil {
		return nil
	}
	const class = 0x62656c61 // sets these apart from other programs' advisory locks
	return tx.exec(ctx, `SELECT `+string(lock)+`($1, $2)`, class, int32(crc32.ChecksumIEEE([]byte(id.Tenant+"/"+id.User))))
}
