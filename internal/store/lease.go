package store

import (
	"context"
	"time"
)

// TakeLease takes or renews a lease for some time, and reports whether the holder now has it.
// A lease only saves work. Nothing that must be correct may depend on it, because a holder
// that freezes does not notice that its time has run out.
func (s *Store) TakeLease(ctx context.Context, name, holder string, length time.Duration) (held bool, err error) {
	now := Now()
	err = s.Update(ctx, func(tx *Tx) (err error) {
		held, err = tx.changed(ctx, `INSERT INTO leases VALUES ($1, $2, $3) ON CONFLICT (name)
			DO UPDATE SET holder = excluded.holder, held_until = excluded.held_until WHERE leases.holder = $2 OR leases.held_until < $4`,
			name, holder, asMicros{new(now.Add(length))}, asMicros{&now})
		return err
	})
	return held && err == nil, err
}

// ReleaseLease gives up a lease, if the holder has it.
func (s *Store) ReleaseLease(ctx context.Context, name, holder string) error {
	return s.Update(ctx, func(tx *Tx) error {
		return tx.exec(ctx, `DELETE FROM leases WHERE name = $1 AND holder = $2`, name, holder)
	})
}
