package store

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runid"
)

// Session is a session in a list.
type Session struct {
	// Last is the session's newest run.
	Last Listed
	// Title is that of the oldest run that is still kept.
	Title string
	Runs  int
}

// Sessions returns a page of the sessions whose newest run passes a filter. The session with
// the newest run comes first.
func (r Reader) Sessions(ctx context.Context, f Filter) ([]Session, error) {
	const inSession = `FROM runs AS other WHERE other.tenant = runs.tenant AND other.user_id = runs.user_id
		AND other.session = runs.session AND other.root_key = other.key`
	where, args := f.conditions()
	where = append(where, `key = (SELECT last_key FROM sessions
		WHERE sessions.tenant = runs.tenant AND sessions.user_id = runs.user_id AND sessions.id = runs.session)`)
	args = append(args, f.Limit)
	return all(ctx, r, func(s *Session) []any { return append(runFields(&s.Last.Run), &s.Last.Waiting, &s.Title, &s.Runs) }, fmt.Sprintf(
		`SELECT %s, %s, (SELECT other.title %s ORDER BY other.created_at, other.key LIMIT 1), (SELECT COUNT(*) %[3]s)
		 FROM runs WHERE %s ORDER BY created_at DESC, key DESC LIMIT $%d`,
		runColumns, hasOpenRequest, inSession, strings.Join(where, " AND "), len(args)), args...)
}

// LastRun returns the latest run of a session.
func (r Reader) LastRun(ctx context.Context, id harness.Identity) (Run, error) {
	key, err := one(ctx, r, plainColumn[runid.Key], `SELECT last_key FROM sessions WHERE tenant = $1 AND user_id = $2 AND id = $3`,
		id.Tenant, id.User, id.Session)
	if err != nil {
		return Run{}, err
	}
	return r.Run(ctx, key)
}

// closingLife is how long a closed session stays listed. A worker releases an idle resource by
// itself well before then.
const closingLife = time.Hour

// Closing says when a session was closed.
type Closing struct {
	harness.Identity
	At time.Time
}

// Closings returns the sessions that were closed lately.
func (r Reader) Closings(ctx context.Context) ([]Closing, error) {
	return all(ctx, r, func(c *Closing) []any { return []any{&c.Tenant, &c.User, &c.Session, asMicros{&c.At}} },
		`SELECT tenant, user_id, session, closed_at FROM closed_sessions`)
}

// CloseSession forgets what was approved for a session, and asks the workers to release its
// resources. It returns [ErrSessionConflict] if a run holds the session.
func (s *Store) CloseSession(ctx context.Context, id harness.Identity) error {
	return s.Update(ctx, func(tx *Tx) error {
		if err := s.lockUser(ctx, tx, id, exclusiveLock); err != nil {
			return err
		}
		last, err := tx.LastRun(ctx, id)
		if err != nil {
			return err
		} else if !last.Status.Finished() {
			return sessionConflict(last)
		}
		now := Now()
		if err := tx.exec(ctx, `DELETE FROM closed_sessions WHERE closed_at < $1`, asMicros{new(now.Add(-closingLife))}); err != nil {
			return err
		}
		if err := tx.exec(ctx, `DELETE FROM allowances WHERE `+ofSession, id.Tenant, id.User, id.Session); err != nil {
			return err
		}
		return tx.exec(ctx, `INSERT INTO closed_sessions VALUES ($1, $2, $3, $4)
			ON CONFLICT (tenant, user_id, session) DO UPDATE SET closed_at = excluded.closed_at`, id.Tenant, id.User, id.Session, asMicros{&now})
	})
}

// ForkOutside returns a run of another session that goes on from a run of this one.
func (r Reader) ForkOutside(ctx context.Context, id harness.Identity) (runid.Key, error) {
	return one(ctx, r, plainColumn[runid.Key], `SELECT root_key FROM runs WHERE session <> $3
		AND base_key IN (SELECT key FROM runs WHERE `+ofSession+`) LIMIT 1`, id.Tenant, id.User, id.Session)
}

// DeleteSession removes a session with its finished runs, artifacts and documents. It is safe to
// call again after an interruption. It returns [ErrSessionConflict] if a run has had to stay.
func (s *Store) DeleteSession(ctx context.Context, id harness.Identity) (Pruned, error) {
	// The margin covers the clocks of other machines.
	scope := Pruning{Before: Now().Add(time.Hour), Tenant: id.Tenant, User: id.User, session: id.Session}
	p := pruner{Store: s, Pruning: scope}
	awaited, err := s.awaitedRuns(ctx)
	if err == nil {
		err = p.runs(ctx, awaited)
	}
	if err != nil {
		return p.total, err
	}
	err = p.inBatches(ctx, id, func(b *batch) error {
		if stays, err := p.anyRun(ctx, b, ofSession, id.Tenant, id.User, id.Session); err != nil {
			return err
		} else if stays {
			return fmt.Errorf("%w: a run of session %s is still needed, so try again later", ErrSessionConflict, id.Session)
		}
		// Only Belay's own abilities are known to end a space with the session's ID. Another space
		// may end in the same word by chance.
		suffix := "/" + id.Session
		err := b.delete(ctx, `documents WHERE tenant = $1 AND user_id = $2 AND substr(space, length(space) - $4 + 1) = $3
			AND (space LIKE 'plan/%' OR space LIKE 'files/"%' OR space LIKE 'mcp_config/%')`, id.Tenant, id.User, suffix, len(suffix))
		if err != nil {
			return err
		}
		return p.sessionArtifacts(ctx, b, id)
	})
	return p.total, err
}
