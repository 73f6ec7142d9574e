package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/store/ledger"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

var (
	// ErrExists means that the run's ID is taken.
	ErrExists = errors.New("the run exists")
	// ErrSessionConflict means that another run is writing to the session.
	ErrSessionConflict = errors.New("session_conflict")
	// ErrNoAttachment means that the input refers to an artifact that its session lacks.
	ErrNoAttachment = errors.New("an attachment was not uploaded")
)

// NewRun is a root run to create.
type NewRun struct {
	Key      runid.Key
	Identity harness.Identity
	Spec     Spec
	// Graph is the graph to execute, if Spec names the graph driver.
	Graph *graph.Graph
	// ForkOf, if set, is the run whose conversation the new run continues, instead of
	// its session's. The new run gets the rounds that were complete at the event
	// numbered ForkAt.
	ForkOf runid.Key
	ForkAt int64
	// Launcher is set if a workflow starts the run; see [LauncherRecord]. Occurrence is set
	// if that workflow is a schedule's.
	Launcher   *wire.Workflow
	Occurrence *Occurrence
}

// CreateRun stores a root run with its first event, and makes it the one run that may
// write to its session. [ErrNotFound] means that the run n.ForkOf no longer exists.
func (s *Store) CreateRun(ctx context.Context, n NewRun) error {
	return s.Update(ctx, func(tx *Tx) error {
		if err := s.lockUser(ctx, tx, n.Identity, sharedLock); err != nil {
			return err
		}
		fresh, err := tx.changed(ctx, `INSERT INTO trees VALUES ($1, 0, $2) ON CONFLICT DO NOTHING`,
			n.Key, asJSON{ledger.Ledger{}})
		if err != nil {
			return err
		}
		if !fresh {
			return ErrExists
		}
		if n.Spec.Continues != "" {
			err = s.markContinued(ctx, tx, n) // Its attachments are those of the earlier run.
		} else {
			err = tx.checkAttachments(ctx, n)
		}
		if err != nil {
			return err
		}
		base, err := s.takeSession(ctx, tx, n)
		if err != nil {
			return err
		}
		if n.ForkOf != "" {
			if base, err = tx.rewind(ctx, n.ForkOf, n.ForkAt); err != nil {
				return err
			}
		}
		if err := tx.insertRun(ctx, n, base); err != nil {
			return err
		}
		return s.updateRun(ctx, tx, n.Key, func(tx *RunTx) error { return tx.emitStarted(ctx, n) })
	})
}

// CreateChild stores a child of the transaction's run, with an empty conversation. It
// returns [ErrExists] if the run already has a child of that name.
func (tx *RunTx) CreateChild(ctx context.Context, name string, spec Spec) (runid.Key, error) {
	return tx.CreateChildFrom(ctx, name, spec, Run{})
}

// CreateChildFrom is like [RunTx.CreateChild], but the child goes on with the whole
// conversation of base, which must have finished.
func (tx *RunTx) CreateChildFrom(ctx context.Context, name string, spec Spec, base Run) (runid.Key, error) {
	spec.Private = tx.Run.Private
	n := NewRun{Key: tx.Run.Key.Child(name), Identity: tx.Run.Identity, Spec: spec, ForkOf: base.Key}
	if _, err := tx.Tx.Run(ctx, n.Key); err == nil {
		return n.Key, ErrExists
	} else if !errors.Is(err, ErrNotFound) {
		return "", err
	}
	if err := tx.insertRun(ctx, n, base); err != nil {
		return "", err
	}
	return n.Key, tx.With(ctx, n.Key, func(child *RunTx) error { return child.emitStarted(ctx, n) })
}

func (tx *Tx) checkAttachments(ctx context.Context, n NewRun) error {
	for _, part := range n.Spec.Input {
		if part.Type == model.TextPart {
			continue
		}
		if _, err := tx.Artifact(ctx, n.Identity, part.Artifact); errors.Is(err, ErrNotFound) {
			return fmt.Errorf("%w to session %s: %q", ErrNoAttachment, n.Identity.Session, part.Artifact)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// takeSession makes n the session's latest run, and returns the run that was the latest
// before, if any. It fails if that run has not finished.
func (s *Store) takeSession(ctx context.Context, tx *Tx, n NewRun) (Run, error) {
	id := n.Identity
	fresh, err := tx.changed(ctx, `INSERT INTO sessions VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING`,
		id.Tenant, id.User, id.Session, n.Key)
	if err != nil || fresh {
		return Run{}, err
	}
	const session = ` WHERE tenant = $1 AND user_id = $2 AND id = $3`
	lastKey, err := one(ctx, tx.Reader, plainColumn[runid.Key], `SELECT last_key FROM sessions`+session+s.forUpdate(),
		id.Tenant, id.User, id.Session)
	if err != nil {
		return Run{}, err
	}
	last, err := tx.Run(ctx, lastKey)
	if err != nil {
		return Run{}, err
	}
	if !last.Status.Finished() {
		return Run{}, sessionConflict(last)
	}
	return last, tx.exec(ctx, `UPDATE sessions SET last_key = $4`+session, id.Tenant, id.User, id.Session, n.Key)
}

func sessionConflict(holder Run) error {
	return fmt.Errorf("%w: run %s is using session %s; steer it, cancel it or wait for it", ErrSessionConflict, holder.Key.RunID(), holder.Identity.Session)
}

// insertRun stores a run that continues the conversation of base. With the zero base,
// the conversation starts empty.
func (tx *Tx) insertRun(ctx context.Context, n NewRun, base Run) error {
	if err := runid.CheckWorkflowID(string(n.Key)); err != nil {
		return err
	}
	if err := tx.placeClone(ctx, &n, base); err != nil {
		return err
	}
	if err := tx.nameWorktree(ctx, &n, base); err != nil {
		return err
	}
	run := Run{
		Key: n.Key, Identity: n.Identity, Harness: n.Spec.Harness, Workspace: n.Spec.Workspace,
		Title: cmp.Or(clip.Line(asColumn(n.Spec.Task()), 200), base.Title), CreatedAt: Now(), Status: harness.Running,
		Base: base.Key, BaseLength: base.Length,
		Progress: Progress{Length: base.Length, Cut: base.Cut, Round: base.Round, Private: n.Spec.Private},
	}
	if err := tx.exec(ctx, `INSERT INTO runs (`+runColumns+`, root_key, parent_key)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15)`,
		append(runFields(&run), n.Key.Root(), n.Key.Parent())...); err != nil {
		return err
	}
	if err := tx.exec(ctx, `INSERT INTO compactions SELECT CAST($1 AS TEXT), cut, length, body
		FROM compactions WHERE run_key = $2 AND cut = $3`, n.Key, base.Key, base.Cut); err != nil {
		return err
	}
	if n.Graph != nil {
		if err := GraphRecord.Put(ctx, tx, n.Key, *n.Graph); err != nil {
			return err
		}
	}
	if n.Launcher != nil {
		if err := LauncherRecord.Put(ctx, tx, n.Key, *n.Launcher); err != nil {
			return err
		}
	}
	if n.Occurrence != nil {
		if err := tx.putOccurrence(ctx, n.Key, *n.Occurrence); err != nil {
			return err
		}
	}
	return SpecRecord.Put(ctx, tx, n.Key, n.Spec)
}

func (tx *RunTx) emitStarted(ctx context.Context, n NewRun) error {
	return tx.Emit(ctx, harness.RunStarted, harness.RunStart{
		Harness: n.Spec.Harness, Task: n.Spec.Task(), Session: n.Identity.Session,
		Workspace: n.Spec.Workspace, ForkOf: n.ForkOf.RunID(),
	})
}

// asColumn replaces the bytes that PostgreSQL refuses in a text column: NUL and invalid
// UTF-8.
func asColumn(s string) string { return strings.ReplaceAll(strings.ToValidUTF8(s, " "), "\x00", " ") }
