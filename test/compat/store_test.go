package compat

import (
	"database/sql"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store/namespace"
	"github.com/belay/belay/internal/testkit/storetest"
	"github.com/belay/belay/internal/testkit/temporaltest"
	"github.com/belay/belay/internal/testkit/testenv"
)

func TestEveryStoredSQLiteFileOpensWhole(t *testing.T) {
	newest := 0
	eachRelease(t, sqliteFile, func(t *testing.T, content []byte) {
		path := storetest.SQLite(t)
		require.NoError(t, os.WriteFile(path, content, 0o600))
		db, err := sql.Open("sqlite", path)
		require.NoError(t, err)
		var version int
		require.NoError(t, db.QueryRow(`SELECT MAX(version_id) FROM belay_versions`).Scan(&version))
		require.NoError(t, db.Close())
		newest = max(newest, version)
		readWhole(t, path, "sqlite")
	})
	migrations, err := filepath.Glob(filepath.Join(testenv.Root(), "internal", "store", "migrations", "*.sql"))
	require.NoError(t, err)
	assert.Len(t, migrations, newest, "the newest format needs a recorded store")
}

func TestEveryStoredPostgreSQLDatabaseOpensWhole(t *testing.T) {
	server := storetest.StartPostgres(t)
	eachRelease(t, postgresFile, func(t *testing.T, content []byte) {
		url := server.Database(t)
		db, err := sql.Open("pgx", url)
		require.NoError(t, err)
		_, err = db.Exec(string(content))
		require.NoError(t, err)
		require.NoError(t, db.Close())
		readWhole(t, url, "postgres")
	})
}

func readWhole(t *testing.T, database, tenant string) {
	// No worker yet: this server has never heard of the waiting run, so one would end it.
	ctx := t.Context()
	c, err := belay.Connect(ctx, belay.Config{Database: database, Temporal: temporaltest.Server(t).Client()})
	require.NoError(t, err)
	defer c.Close()
	c = c.As(tenant, "owner")

	statuses := map[string]harness.Status{}
	for summary, err := range c.List(ctx, belay.ListOptions{}) {
		require.NoError(t, err)
		statuses[summary.ID] = summary.Status
	}
	for _, id := range []string{"paused", "attempts"} { // The first release had neither.
		if status, recorded := statuses[id]; recorded {
			require.Equal(t, harness.Completed, status)
			delete(statuses, id)
		}
	}
	require.Equal(t, map[string]harness.Status{
		"talk": harness.Completed, "graph": harness.Completed, "team": harness.Completed,
		"cancelled": harness.Cancelled, "late": harness.Cancelled, "waiting": harness.AwaitingInput,
	}, statuses)
	waiting, err := c.Run(ctx, "waiting")
	require.NoError(t, err)
	info, err := waiting.Info(ctx)
	require.NoError(t, err)
	assert.Equal(t, "send", info.Pending[0].Tool)
	w, err := c.Watch(ctx, "inbox")
	require.NoError(t, err)
	status, err := w.Status(ctx)
	require.NoError(t, err)
	assert.NotEmpty(t, status.Cursor)

	// The store was recorded on another server.
	current, err := (&namespace.Guard{Temporal: temporaltest.Server(t).Client()}).Describe(ctx)
	require.NoError(t, err)
	t.Setenv(namespace.MoveVariable, current.ID)
	r := temporaltest.NewOn(t, database, workerOptions())
	r.Client = r.As(tenant, "owner")
	talk, err := r.Run(ctx, "talk")
	require.NoError(t, err)
	events := r.Events(talk)
	assert.Equal(t, r.Result(talk), temporaltest.Data[harness.Result](t, events[len(events)-1]))
	assert.NotEmpty(t, temporaltest.All[harness.Compaction](t, events, harness.ContextCompacted))
	results := temporaltest.All[harness.ToolResult](t, events, harness.ToolFinished)
	output, err := talk.Artifact(ctx, results[len(results)-1].Output)
	require.NoError(t, err)
	assert.Equal(t, longOutput, string(output))

	assert.Equal(t, "Third answer.", r.Result(r.Begin(belay.Request{Session: "talk", Harness: "desk"})).Text, "the session goes on")
}
