package store_test

import (
	"database/sql"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/testkit/storetest"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
	"github.com/belay/belay/watch"
)

// attic is a store to prune, with a second way in that counts its rows.
type attic struct {
	*store.Store
	t  *testing.T
	db *sql.DB
}

func newAttic(t *testing.T, location string) attic {
	s, driver := storetest.Open(t, location), "sqlite"
	if store.IsPostgres(location) {
		driver = "pgx"
	}
	db, err := sql.Open(driver, location)
	require.NoError(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return attic{s, t, db}
}

func runIn(id, session string) store.NewRun {
	return store.NewRun{Key: runid.NewKey("acme", id), Identity: harness.Identity{Tenant: "acme", User: "ada", Session: session}}
}

func forkOf(base store.NewRun, id string) store.NewRun {
	n := runIn(id, id)
	n.ForkOf, n.ForkAt = base.Key, 1000
	return n
}

// finished stores a run that has an entry, a child, effects and an artifact, which
// it returns.
func (a attic) finished(n store.NewRun, warnings int) (artifact store.Artifact) {
	ctx := a.t.Context()
	require.NoError(a.t, a.CreateRun(ctx, n))
	finish := func(tx *store.RunTx) error {
		require.NoError(a.t, tx.PutEffect(ctx, store.Effect{Key: string(tx.Run.Key), Owner: string(tx.Run.Key), State: store.Confirmed}))
		_, err := tx.Append(ctx, store.Entry{Message: model.NewMessage(model.User, tx.Run.Key.RunID())})
		require.NoError(a.t, err)
		tx.Run.Status, tx.Run.FinishedAt = harness.Completed, store.Now()
		return tx.Emit(ctx, harness.RunFinished, harness.Result{})
	}
	require.NoError(a.t, a.UpdateRun(ctx, n.Key, func(tx *store.RunTx) error {
		child, err := tx.CreateChild(ctx, "child", store.Spec{})
		require.NoError(a.t, err)
		require.NoError(a.t, tx.With(ctx, child, finish))
		require.NoError(a.t, tx.Warn(ctx, make([]string, warnings)...))
		artifact, err = tx.PutArtifact(ctx, n.Identity, []byte(n.Key))
		require.NoError(a.t, err)
		return finish(tx)
	}))
	return artifact
}

func (a attic) upload(id harness.Identity, text string) (artifact store.Artifact) {
	require.NoError(a.t, a.Update(a.t.Context(), func(tx *store.Tx) (err error) {
		artifact, err = tx.PutArtifact(a.t.Context(), id, []byte(text))
		return err
	}))
	return artifact
}

// moment returns a time between all that has been stored and all that will be.
func moment() time.Time {
	time.Sleep(time.Millisecond)
	defer time.Sleep(time.Millisecond)
	return store.Now()
}

// prune also checks that a dry run changes nothing, and foretells the counts.
func (a attic) prune(scope store.Pruning) store.Pruned {
	a.t.Helper()
	before, dry := a.rows(), scope
	dry.DryRun = true
	foretold, err := a.Prune(a.t.Context(), dry)
	require.NoError(a.t, err)
	require.Equal(a.t, before, a.rows())
	pruned, err := a.Prune(a.t.Context(), scope)
	require.NoError(a.t, err)
	require.Equal(a.t, foretold, pruned)
	return pruned
}

// rows counts the rows of the tables that have any.
func (a attic) rows() map[string]int {
	counts := map[string]int{}
	for _, table := range []string{"trees", "runs", "sessions", "events", "entries", "records", "effects", "artifacts", "allowances"} {
		var n int
		require.NoError(a.t, a.db.QueryRow(`SELECT COUNT(*) FROM `+table).Scan(&n))
		if n > 0 {
			counts[table] = n
		}
	}
	return counts
}

func (a attic) conversation(key runid.Key) (texts []string) {
	run, err := a.Run(a.t.Context(), key)
	require.NoError(a.t, err)
	entries, err := a.Entries(a.t.Context(), run, 0, run.Length)
	require.NoError(a.t, err)
	for _, entry := range entries {
		texts = append(texts, entry.Text())
	}
	return texts
}

func TestPrune(t *testing.T) {
	t.Parallel()
	storetest.Each(t, func(t *testing.T, database func(testing.TB) string) {
		for name, test := range map[string]func(*testing.T, attic){
			"leaves nothing of an old session":            pruneWholeSession,
			"keeps what a live run goes on from":          pruneUnderLiveRun,
			"keeps what a fork reads and no more":         pruneUnderFork,
			"stays within its tenant and user":            pruneInScope,
			"spares an artifact that is uploaded again":   pruneUploads,
			"spares a run that a watch has yet to read":   pruneUnderWatch,
			"never takes the base of a run that it races": pruneInARace,
		} {
			t.Run(name, func(t *testing.T) { test(t, newAttic(t, database(t))) })
		}
	})
}

func pruneWholeSession(t *testing.T, a attic) {
	// Each count is more than one batch.
	const runs, warnings = 105, 1200
	a.finished(runIn("first", "s"), warnings)
	for i := range runs - 1 {
		a.finished(runIn(fmt.Sprint("r", i), "s"), 0)
	}
	_, err := a.db.Exec(`INSERT INTO allowances VALUES ('acme', 'ada', 's', 'shell')`)
	require.NoError(t, err)

	pruned := a.prune(store.Pruning{Before: moment()})
	assert.Positive(t, pruned.ArtifactBytes)
	assert.Equal(t, store.Pruned{Runs: runs, Sessions: 1, Events: 4*runs + warnings, Artifacts: runs, ArtifactBytes: pruned.ArtifactBytes}, pruned)
	assert.Empty(t, a.rows())

	a.finished(runIn("first", "s"), 0)
	assert.Equal(t, []string{"first"}, a.conversation("acme/first"), "the ID and the session start anew")
}

func pruneUnderLiveRun(t *testing.T, a attic) {
	old, live := runIn("old", "s"), runIn("live", "s")
	artifact := a.finished(old, 0)
	require.NoError(t, a.CreateRun(t.Context(), live))

	assert.Equal(t, store.Pruned{Kept: 1, Events: 3}, a.prune(store.Pruning{Before: moment()}))
	assert.Equal(t, store.Pruned{Kept: 1}, a.prune(store.Pruning{Before: moment()}))
	assert.Equal(t, []string{"old"}, a.conversation(live.Key))
	_, err := a.Artifact(t.Context(), live.Identity, artifact.ID)
	assert.NoError(t, err)
	assert.ErrorIs(t, a.CreateRun(t.Context(), runIn("second", "s")), store.ErrSessionConflict)
	events, err := a.Events(t.Context(), old.Key, 0, 10)
	require.NoError(t, err)
	require.Len(t, events, 1)
	assert.Equal(t, harness.RunFinished, events[0].Type)
}

func pruneUnderFork(t *testing.T, a attic) {
	base := runIn("base", "s")
	artifact := a.finished(base, 0)
	a.finished(runIn("after", "s"), 0)
	middle := forkOf(base, "middle")
	a.finished(middle, 0)
	cutoff, fork := moment(), forkOf(middle, "fork")
	a.finished(fork, 0)

	assert.Equal(t, store.Pruned{Runs: 1, Kept: 2, Sessions: 2, Events: 10}, a.prune(store.Pruning{Before: cutoff}))
	assert.Equal(t, []string{"base", "middle", "fork"}, a.conversation(fork.Key))
	run, err := a.Run(t.Context(), fork.Key)
	require.NoError(t, err)
	_, err = a.RunArtifact(t.Context(), run, artifact.ID)
	assert.NoError(t, err)

	assert.Equal(t, 3, a.prune(store.Pruning{Before: moment()}).Runs)
	assert.Empty(t, a.rows())
}

func pruneInScope(t *testing.T, a attic) {
	for _, id := range []harness.Identity{{Tenant: "acme", User: "ada"}, {Tenant: "acme", User: "bob"}, {Tenant: "zeta", User: "ada"}} {
		id.Session = "s"
		a.finished(store.NewRun{Key: runid.NewKey(id.Tenant, id.User), Identity: id}, 0)
	}
	for _, scope := range []store.Pruning{{Tenant: "acme", User: "ada"}, {Tenant: "acme"}, {}} {
		scope.Before = moment()
		pruned := a.prune(scope)
		assert.Equal(t, []int{1, 1, 1}, []int{pruned.Runs, pruned.Sessions, pruned.Artifacts})
	}
}

func pruneUploads(t *testing.T, a attic) {
	n := runIn("r", "s")
	forgotten := a.upload(n.Identity, "forgotten")
	a.upload(n.Identity, "wanted")
	cutoff := moment()
	wanted := a.upload(n.Identity, "wanted")

	assert.Equal(t, store.Pruned{Artifacts: 1, ArtifactBytes: 9}, a.prune(store.Pruning{Before: cutoff}))
	n.Spec.Input = []model.Part{{Type: model.FilePart, Artifact: forgotten.ID}}
	assert.ErrorIs(t, a.CreateRun(t.Context(), n), store.ErrNoAttachment)
	n.Spec.Input[0].Artifact = wanted.ID
	assert.NoError(t, a.CreateRun(t.Context(), n))
}

func pruneUnderWatch(t *testing.T, a attic) {
	n := runIn(store.TriageRunID("inbox", "d1"), "s")
	a.finished(n, 0)
	for i, unread := range []bool{true, false} {
		require.NoError(t, a.UpdateWatch(t.Context(), wire.NewWatchKey("acme", "inbox"), func(tx *store.WatchTx) error {
			tx.W.State, tx.W.Owner, tx.W.Digest = watch.Active, n.Identity, &store.OpenDigest{ID: "d1", Triage: unread}
			return nil
		}))
		assert.Equal(t, i, a.prune(store.Pruning{Before: moment()}).Runs)
	}
}

func pruneInARace(t *testing.T, a attic) {
	for i := range 60 {
		base := runIn(fmt.Sprint("base", i), fmt.Sprint("s", i))
		artifact := a.finished(base, 0)
		next := runIn(fmt.Sprint("next", i), base.Identity.Session)
		if i%2 == 0 {
			next = forkOf(base, next.Key.RunID())
		}

		var racers sync.WaitGroup
		scope := store.Pruning{Before: moment()}
		for range 2 {
			racers.Go(func() {
				_, err := a.Prune(t.Context(), scope)
				assert.NoError(t, err)
			})
		}
		time.Sleep(time.Duration(i) * 100 * time.Microsecond) // to meet each stage of a prune
		err := a.CreateRun(t.Context(), next)
		racers.Wait()
		if next.ForkOf != "" && err != nil {
			require.ErrorIs(t, err, store.ErrNotFound)
			continue
		}
		require.NoError(t, err)
		run, err := a.Run(t.Context(), next.Key)
		require.NoError(t, err)
		if run.Base != "" {
			require.Equal(t, []string{base.Key.RunID()}, a.conversation(next.Key))
			_, err = a.RunArtifact(t.Context(), run, artifact.ID)
			require.NoError(t, err)
		}
		require.NoError(t, a.UpdateRun(t.Context(), next.Key, func(tx *store.RunTx) error {
			tx.Run.Status, tx.Run.FinishedAt = harness.Completed, store.Now()
			return nil
		}))
		a.prune(store.Pruning{Before: moment()})
		require.Empty(t, a.rows())
	}
}
