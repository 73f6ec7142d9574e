package store

import (
	"context"
	"fmt"
	"strings"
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
