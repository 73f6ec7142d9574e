package store

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runid"
)

// These limit how many rows pruning lists in one query and deletes in one transaction.
// Apart from its events, a run's rows are deleted all at once, because the run's budget
// limits their number.
const (
	prunePage     = 100
	eventBatch    = 1000
	artifactBatch = 20
)

// Pruning selects what [Store.Prune] removes.
type Pruning struct {
	// Before selects the runs that finished before this time.
	Before time.Time
	// Tenant and User, if set, select only the data of that tenant or user.
	Tenant, User string
	// DryRun counts what would be removed, and changes nothing.
	DryRun bool
	// Worktrees names the worktrees that exist. The runs that own them are not selected, because
	// merging and discarding both need the run.
	Worktrees []string

	// session, if set, selects only the data of the session with this ID.
	session string
	// triageOf, if set, selects only the triage runs of the watch with this ID.
	triageOf string
}

// Pruned counts what [Store.Prune] removed.
type Pruned struct {
	Runs int `json:"runs"`
	// Kept counts the old runs that stay because a later run continues their
	// conversation.
	Kept          int   `json:"kept"`
	Sessions      int   `json:"sessions"`
	Events        int64 `json:"events"`
	Artifacts     int   `json:"artifacts"`
	ArtifactBytes int64 `json:"artifact_bytes"`
}

// Prune removes old root runs with everything that they own. It also removes each
// session whose latest run is old, and the old artifacts of sessions that have no run
// left. If a later run continues an old run's conversation, the old run stays and loses
// only its events, except for the last one. A scheduled run stays whole while its changes wait in
// the inbox.
//
// It is safe to interrupt Prune, and to call it while runs are being started, forked or
// pruned by another process.
func (s *Store) Prune(ctx context.Context, scope Pruning) (Pruned, error) {
	p := pruner{Store: s, Pruning: scope, wouldRemove: map[runid.Key]bool{}}
	awaited, err := s.awaitedRuns(ctx)
	if err == nil {
		err = p.runs(ctx, awaited)
	}
	if err == nil {
		err = p.artifacts(ctx)
	}
	return p.total, err
}

type pruner struct {
	*Store
	Pruning
	total Pruned
	// wouldRemove holds the runs that a dry run would have removed.
	wouldRemove map[runid.Key]bool
}

// batch is a limited amount of pruning that is done in one transaction. In a dry run,
// tx is nil.
type batch struct {
	Reader
	tx  *Tx
	did Pruned
	// more is set if there is work left for another batch.
	more bool
}

func (b *batch) delete(ctx context.Context, query string, args ...any) error {
	if b.tx == nil {
		return nil
	}
	return b.tx.exec(ctx, `DELETE FROM `+query, args...)
}

// inBatches calls step repeatedly, each time in a new transaction that holds the user's
// lock, until step has no more to do. It adds what each batch removed to p.total.
func (p *pruner) inBatches(ctx context.Context, id harness.Identity, step func(*batch) error) (err error) {
	for more := true; more; {
		b := batch{Reader: p.Reader}
		if p.DryRun {
			err = step(&b)
		} else {
			err = p.Update(ctx, func(tx *Tx) error {
				if err := p.lockUser(ctx, tx, id, exclusiveLock); err != nil {
					return err
				}
				b.Reader, b.tx = tx.Reader, tx
				return step(&b)
			})
		}
		if errors.Is(err, ErrNotFound) {
			return nil // Another process has pruned it already.
		} else if err != nil {
			return err
		}
		t := p.total
		more, p.total = b.more, Pruned{
			Runs: t.Runs + b.did.Runs, Kept: t.Kept + b.did.Kept, Sessions: t.Sessions + b.did.Sessions, Events: t.Events + b.did.Events,
			Artifacts: t.Artifacts + b.did.Artifacts, ArtifactBytes: t.ArtifactBytes + b.did.ArtifactBytes,
		}
	}
	return nil
}

// anyRun reports whether any root run meets an SQL condition. In a dry run, it ignores
// the runs that would have been removed by now.
func (p *pruner) anyRun(ctx context.Context, b *batch, condition string, args ...any) (bool, error) {
	query := `SELECT key FROM runs WHERE key = root_key AND ` + condition
	if !p.DryRun {
		query += ` LIMIT 1`
	}
	keys, err := all(ctx, b.Reader, plainColumn[runid.Key], query, args...)
	return slices.ContainsFunc(keys, func(key runid.Key) bool { return !p.wouldRemove[key] }), err
}

const inScope = `($1 = '' OR tenant = $1) AND ($2 = '' OR user_id = $2)`

// runs prunes the selected runs, except for those in awaited. It goes from the newest
// to the oldest. A run is newer than the run whose conversation it continues, so one
// pass can remove a whole chain of them.
func (p *pruner) runs(ctx context.Context, awaited map[runid.Key]bool) error {
	for created, key := int64(math.MaxInt64), runid.Key(""); ; {
		page, err := all(ctx, p.Reader, runFields, `SELECT `+runColumns+` FROM runs
			WHERE `+inScope+` AND parent_key = '' AND finished_at > 0 AND finished_at < $3 AND (created_at, key) < ($4, $5)
			AND $8 IN ('', session) AND substr(key, 1, length(CAST($7 AS TEXT))) = $7
			AND NOT EXISTS (SELECT 1 FROM runs child WHERE child.root_key = runs.key AND child.finished_at = 0)
			AND ($8 <> '' OR NOT EXISTS (SELECT 1 FROM scheduled_runs WHERE scheduled_runs.root_key = runs.key AND awaits_review))
			ORDER BY created_at DESC, key DESC LIMIT $6`, p.Tenant, p.User, asMicros{&p.Before}, created, key, prunePage, p.prefix(), p.session)
		if err != nil || len(page) == 0 {
			return err
		}
		for _, run := range page {
			created, key = run.CreatedAt.UnixMicro(), run.Key
			if awaited[key] || p.triageOf != "" && !digestID.MatchString(string(key)[len(p.prefix()):]) {
				continue
			}
			if owns, err := p.ownsWorktree(ctx, key); err != nil {
				return err
			} else if owns {
				continue
			}
			err := p.inBatches(ctx, run.Identity, func(b *batch) error { return p.run(ctx, b, run) })
			if err == nil && p.triageOf != "" { // PruneTriage does not call p.artifacts.
				err = p.inBatches(ctx, run.Identity, func(b *batch) error { return p.sessionArtifacts(ctx, b, run.Identity) })
			}
			if err != nil {
				return err
			}
		}
	}
}

// ownsWorktree reports whether a root run or one of its descendants owns one of p.Worktrees.
func (p *pruner) ownsWorktree(ctx context.Context, root runid.Key) (bool, error) {
	if len(p.Worktrees) == 0 {
		return false, nil
	}
	keys, err := p.Subtree(ctx, root)
	for _, key := range keys {
		spec, err := OrZero(SpecRecord.Get(ctx, p.Reader, key))
		if err != nil {
			return false, err
		}
		if spec.OwnWorktree && slices.Contains(p.Worktrees, spec.WorktreeName()) {
			return true, nil
		}
	}
	return false, err
}

func (p *pruner) run(ctx context.Context, b *batch, run Run) error {
	// Since it was listed, the run may have been removed and its ID used again.
	if now, err := b.Run(ctx, run.Key); err != nil || !now.CreatedAt.Equal(run.CreatedAt) {
		return err
	}
	if err := p.trimEvents(ctx, b, run.Key); err != nil || b.more {
		return err
	}
	if err := expireSession(ctx, b, run); err != nil {
		return err
	}
	if needed, err := p.anyRun(ctx, b, `base_key = $1`, run.Key); err != nil || needed {
		b.did.Kept++
		return err
	}

	b.did.Runs++
	b.did.Events++
	if p.DryRun {
		p.wouldRemove[run.Key] = true
	}
	if err := b.delete(ctx, `effects WHERE owner IN (SELECT key FROM runs WHERE root_key = $1)`, run.Key); err != nil {
		return err
	}
	return b.delete(ctx, `trees WHERE root_key = $1`, run.Key)
}

// trimEvents removes one batch of a tree's oldest events. The last event stays, so that
// a reader can tell from its number that the others are missing.
func (p *pruner) trimEvents(ctx context.Context, b *batch, key runid.Key) error {
	last, err := b.LastSeq(ctx, key)
	if err != nil {
		return err
	}
	first, err := one(ctx, b.Reader, plainColumn[int64], `SELECT seq FROM events WHERE root_key = $1 ORDER BY seq LIMIT 1`, key)
	if err != nil || first == last {
		return err
	}
	b.did.Events = last - first
	if !p.DryRun && b.did.Events > eventBatch {
		b.did.Events, b.more = eventBatch, true
	}
	return b.delete(ctx, `events WHERE root_key = $1 AND seq < $2`, key, first+b.did.Events)
}

// expireSession removes an old run's session, unless the session has a later run.
func expireSession(ctx context.Context, b *batch, run Run) error {
	const session = `sessions WHERE tenant = $1 AND user_id = $2 AND id = $3`
	id := []any{run.Identity.Tenant, run.Identity.User, run.Identity.Session}
	last, err := OrZero(one(ctx, b.Reader, plainColumn[runid.Key], `SELECT last_key FROM `+session, id...))
	if err != nil || last != run.Key {
		return err
	}
	b.did.Sessions++
	if err := b.delete(ctx, session, id...); err != nil {
		return err
	}
	return b.delete(ctx, `allowances WHERE `+ofSession, id...)
}

const ofSession = `tenant = $1 AND user_id = $2 AND session = $3`

func (p *pruner) artifacts(ctx context.Context) error {
	fields := func(id *harness.Identity) []any { return []any{&id.Tenant, &id.User, &id.Session} }
	for last := (harness.Identity{}); ; {
		page, err := all(ctx, p.Reader, fields, `SELECT DISTINCT tenant, user_id, session FROM artifacts
			WHERE `+inScope+` AND created_at < $3 AND (tenant, user_id, session) > ($4, $5, $6)
			ORDER BY tenant, user_id, session LIMIT $7`,
			p.Tenant, p.User, asMicros{&p.Before}, last.Tenant, last.User, last.Session, prunePage)
		if err != nil || len(page) == 0 {
			return err
		}
		for _, last = range page {
			if err := p.inBatches(ctx, last, func(b *batch) error { return p.sessionArtifacts(ctx, b, last) }); err != nil {
				return err
			}
		}
	}
}

// sessionArtifacts removes one batch of a session's old artifacts, unless the session
// still has a run. This also protects the artifacts that a fork reads, because the run
// that it was forked from is kept.
func (p *pruner) sessionArtifacts(ctx context.Context, b *batch, id harness.Identity) error {
	if used, err := p.anyRun(ctx, b, ofSession, id.Tenant, id.User, id.Session); err != nil || used {
		return err
	}
	// The DELETE tests the age again outside its subquery, so that it keeps an artifact
	// that is being uploaded again at this moment.
	const old = ` FROM artifacts WHERE ` + ofSession + ` AND created_at < $4`
	query, args := `SELECT length(body)`+old, []any{id.Tenant, id.User, id.Session, asMicros{&p.Before}}
	if !p.DryRun {
		query, args = `DELETE`+old+` AND id IN (SELECT id`+old+` LIMIT $5) RETURNING length(body)`, append(args, artifactBatch)
	}
	sizes, err := all(ctx, b.Reader, plainColumn[int64], query, args...)
	for _, size := range sizes {
		b.did.ArtifactBytes += size
	}
	b.did.Artifacts, b.more = len(sizes), !p.DryRun && len(sizes) == artifactBatch
	return err
}
