package watcher_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/watch"
)

// archivist is a triager whose runs are in the store, each with an artifact.
type archivist struct {
	*rig
	// artifacts maps the ID of each run to that of its artifact.
	artifacts map[string]string
}

func (archivist) Check(context.Context, store.Watch) error { return nil }

func (a archivist) Run(_ context.Context, _ store.Watch, digest watch.Digest) (*harness.Result, error) {
	a.finish(store.TriageRunID(digest.Watch, digest.ID))
	return &harness.Result{Status: harness.Completed, Text: "ok"}, nil
}

func identityOf(run string) harness.Identity {
	return harness.Identity{Tenant: owner.Tenant, User: owner.User, Session: run}
}

func (a archivist) finish(id string) {
	ctx, run := a.t.Context(), store.NewRun{Key: runid.NewKey(owner.Tenant, id), Identity: identityOf(id)}
	require.NoError(a.t, a.store.CreateRun(ctx, run))
	require.NoError(a.t, a.store.UpdateRun(ctx, run.Key, func(tx *store.RunTx) error {
		artifact, err := tx.PutArtifact(ctx, run.Identity, []byte(id))
		require.NoError(a.t, err)
		a.artifacts[id], tx.Run.Status, tx.Run.FinishedAt = artifact.ID, harness.Completed, a.now
		return tx.Emit(ctx, harness.RunFinished, harness.Result{})
	}))
}

func (a archivist) keeps(id string) bool {
	_, runErr := a.store.Run(a.t.Context(), runid.NewKey(owner.Tenant, id))
	_, artifactErr := a.store.Artifact(a.t.Context(), identityOf(id), a.artifacts[id])
	assert.Equal(a.t, runErr == nil, artifactErr == nil, "the artifact of %s goes with it", id)
	return runErr == nil
}

func aWatchRemovesItsOwnOldTriageRuns(t *testing.T, r *rig) {
	d, a := define(), archivist{r, map[string]string{}}
	r.Triager, d.Triage, r.now = a, &watch.Triage{}, store.Now()
	r.add(d)
	others := []string{"report", "triage-inbox-by-hand", store.TriageRunID("inbox-2", strings.Repeat("a", 32))}
	for _, id := range others {
		a.finish(id)
	}
	for range 4 {
		r.feed.add("a")
		r.after(20 * 24 * time.Hour)
	}

	var kept []bool
	for _, digest := range r.sink.digests {
		kept = append(kept, a.keeps(store.TriageRunID(digest.Watch, digest.ID)))
	}
	assert.Equal(t, []bool{false, false, true, true}, kept)
	for _, id := range others {
		assert.True(t, a.keeps(id), id)
	}
}
