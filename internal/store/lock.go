package store

import (
	"context"
	"hash/crc32"

	"github.com/belay/belay/harness"
)

// advisoryLock names a PostgreSQL function that takes an advisory lock and holds it until
// the transaction ends.
type advisoryLock string

const (
	sharedLock    advisoryLock = "pg_advisory_xact_lock_shared"
	exclusiveLock advisoryLock = "pg_advisory_xact_lock"
)

// lockUser keeps a new run from referring to data that is being pruned. Creating a run
// takes the shared lock, and pruning takes the exclusive one. A run refers only to the
// runs, sessions and artifacts of its own user, so one lock for each user is enough. On
// SQLite it does nothing, because a transaction locks the whole database.
func (s *Store) lockUser(ctx context.Context, tx *Tx, id harness.Identity, lock advisoryLock) error {
	return s.lock(ctx, tx, lock, userClass, id.Tenant+"/"+id.User)
}

// lockTenantQuotas makes the reservations against a tenant's quotas happen one after another.
func (s *Store) lockTenantQuotas(ctx context.Context, tx *Tx, tenant string) error {
	return s.lock(ctx, tx, exclusiveLock, quotaClass, tenant)
}

// The classes set Belay's advisory locks apart from each other and from those of other programs.
const (
	userClass  = 0x62656c61
	quotaClass = userClass + 1
)

func (s *Store) lock(ctx context.Context, tx *Tx, lock advisoryLock, class int32, name string) error {
	if s.writer != nil {
		return nil
	}
	return tx.exec(ctx, `SELECT `+string(lock)+`($1, $2)`, class, int32(crc32.ChecksumIEEE([]byte(name))))
}
