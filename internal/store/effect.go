package store

import (
	"context"
	"time"
)

// EffectState says what is known about whether an effect has happened.
type EffectState string

// The states of an effect.
const (
	Prepared  EffectState = "prepared"  // it has not happened, and may be run
	Executing EffectState = "executing" // it may be happening, or may have happened
	Confirmed EffectState = "confirmed" // its result is recorded
	Unknown   EffectState = "unknown"   // nothing can tell whether it happened
)

// Effect is a row of the effect journal. Package journal explains how it is used.
type Effect struct {
	Key string
	// Owner is the run or the watch that the effect belongs to.
	Owner string
	// Hash is a hash of the effect's arguments.
	Hash  string
	State EffectState
	// Epoch counts the attempts that have taken the effect. Only the latest may write,
	// and other attempts wait until its lease ends at LeaseUntil.
	Epoch      int64
	LeaseUntil time.Time
	// Note is stored when the effect starts, for later attempts to read.
	Note string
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
