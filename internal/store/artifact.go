package store

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runid"
)

// Artifact identifies stored bytes by their content.
type Artifact struct {
	// ID is short enough for a small model to copy.
	ID     string `json:"id"`
	SHA256 string `json:"sha256"`
}

func artifactOf(body []byte) Artifact {
	sum := fmt.Sprintf("%x", sha256.Sum256(body))
	return Artifact{ID: "art-" + sum[:20], SHA256: sum}
}

// PutArtifact stores bytes for one session. Storing the same bytes again resets their
// age, which postpones their pruning.
func (tx *Tx) PutArtifact(ctx context.Context, id harness.Identity, body []byte) (Artifact, error) {
	if body == nil {
		body = []byte{} // A nil slice would be stored as NULL.
	}
	artifact := artifactOf(body)
	return artifact, tx.exec(ctx, `INSERT INTO artifacts VALUES ($1, $2, $3, $4, $5, $6, $7)
		ON CONFLICT (tenant, user_id, session, id) DO UPDATE SET created_at = excluded.created_at`,
		id.Tenant, id.User, id.Session, artifact.ID, artifact.SHA256, asMicros{new(Now())}, body)
}

// Artifact returns an artifact of one session, after checking its hash.
func (r Reader) Artifact(ctx context.Context, id harness.Identity, artifactID string) ([]byte, error) {
	if !runid.Valid(artifactID) {
		return nil, ErrNotFound
	}
	type row struct {
		sum  string
		body []byte
	}
	found, err := one(ctx, r, func(a *row) []any { return []any{&a.sum, &a.body} },
		`SELECT sha256, body FROM artifacts WHERE tenant = $1 AND user_id = $2 AND session = $3 AND id = $4`,
		id.Tenant, id.User, id.Session, artifactID)
	if err == nil && artifactOf(found.body).SHA256 != found.sum {
		return nil, fmt.Errorf("artifact %s is damaged: it does not match its SHA-256", artifactID)
	}
	return found.body, err
}

// RunArtifact returns an artifact that a run can read. It looks in the run's session,
// and then in the sessions that the run's conversation was forked from.
func (r Reader) RunArtifact(ctx context.Context, run Run, artifactID string) ([]byte, error) {
	for {
		body, err := r.Artifact(ctx, run.Identity, artifactID)
		if !errors.Is(err, ErrNotFound) {
			return body, err
		}
		for session := run.Identity.Session; run.Identity.Session == session; {
			if run.Base == "" {
				return nil, ErrNotFound
			}
			if run, err = r.Run(ctx, run.Base); err != nil {
				return nil, err
			}
		}
	}
}

// Artifacts returns the artifacts that a run's abilities can read.
func (s *Store) Artifacts(run Run) harness.Artifacts { return runArtifacts{s, run} }

type runArtifacts struct {
	store *Store
	run   Run
}

func (a runArtifacts) Read(ctx context.Context, id string) ([]byte, error) {
	return orNotExist(a.store.RunArtifact(ctx, a.run, id))
}
