package store

import (
	"context"
	"time"
)

// EffectState is how far an effect has come.
type EffectState string

// The states of an effect.
const (
	Prepared  EffectState = "prepared"  // it has not happened, and may be run
	Executing EffectState = "executing" // it may be happening
	Confirmed EffectState = "confirmed" // it is dealt with
	Unknown   EffectState = "unknown"   // nothing can tell; a person decides
)

// Effect is a row of the journal. Package journal holds its rules.
type Effect struct {
	Key string
	// Owner is the run or the watch that the effect belongs to.
	Owner string
	// Hash is that of the effect's arguments.
	Hash  string
	State EffectState
	// Epoch counts the attempts that have taken the effect. Only the last may
	// write, and others keep off until its lease has lapsed.
	Epoch      int64
	LeaseUntil time.Time
	Note       string
}

// Effect returns an effect by its idempotency key.
func (r Reader) Effect(ctx context.Context, key string) (Effect, error) {
	return one(ctx, r, func(e *Effect) []any {
		return []any{&e.Key, &e.Owner, &e.Hash, &e.State, &e.Epoch, asMicros{&e.LeaseUntil}, &e.Note}
	}, `SELECT key, owner, hash, state, epoch, lease_until, note FROM effects WHERE key = $1`, key)
}

// PutEffect stores an effect. The transaction must hold its owner's lock.
func (tx *Tx) PutEffect(ctx context.Context, e Effect) error {
	return tx.exec(ctx, `INSERT INTO effects VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT (key) DO UPDATE
		SET state = excluded.state, epoch = excluded.epoch, lease_until = excluded.lease_until, note = excluded.note`,
		e.Key, e.Owner, e.Hash, e.State, e.Epoch, asMicros{&e.LeaseUntil}, []byte(e.Note))
}
