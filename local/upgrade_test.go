package local

import (
	"database/sql"
	"encoding/json"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/server/common/headers"
	"go.temporal.io/server/schema"
	sqliteschema "go.temporal.io/server/schema/sqlite"
	"go.uber.org/zap"

	"github.com/belay/belay/internal/localhost"
)

func openDatabase(t *testing.T, path string) *sql.DB {
	db, err := sql.Open("sqlite", "file:"+uriPath(path))
	require.NoError(t, err)
	db.SetMaxOpenConns(1)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func execute(t *testing.T, db *sql.DB, statement string, args ...any) {
	t.Helper()
	_, err := db.Exec(statement, args...)
	require.NoError(t, err)
}

func queryText(t *testing.T, db *sql.DB, query string, args ...any) (text string) {
	t.Helper()
	require.NoError(t, db.QueryRow(query, args...).Scan(&text))
	return text
}

// structure lists the tables, columns, indexes and triggers of a database.
func structure(t *testing.T, path string) []string {
	db := openDatabase(t, path)
	defer db.Close()
	return strings.Split(queryText(t, db, `
		SELECT group_concat(line, char(10) ORDER BY line) FROM (
			SELECT concat_ws(' ', s.type, s.name, c.name, c.type, c."notnull", c.dflt_value, c.pk) AS line
			FROM sqlite_schema s LEFT JOIN pragma_table_xinfo(s.name) c)`), "\n")
}

func recordedVersion(t *testing.T, path string) string {
	db := openDatabase(t, path)
	defer db.Close()
	return queryText(t, db, `SELECT server_version FROM belay_origin`)
}

func newDatabase(t *testing.T, home string) string {
	_, err := prepareDatabase(t.Context(), home, zap.NewNop())
	require.NoError(t, err)
	return filepath.Join(home, databaseFile)
}

// makeOlder takes a table and an index out of a database, and says that it is from a
// release that did not have that table.
func makeOlder(t *testing.T, path string) {
	db := openDatabase(t, path)
	defer db.Close()
	execute(t, db, `DROP TABLE current_chasm_executions; DROP INDEX by_status; UPDATE belay_origin SET server_version = '1.30.1'`)
}

func TestThisReleaseOfTemporalIsListed(t *testing.T) {
	assert.Equal(t, sqliteschema.Version, schemaVersions[minorRelease(headers.ServerVersion)], "update schemaVersions")
}

func TestSchemaChangesComeInTheOrderOfTheirNumbers(t *testing.T) {
	scripts, err := scriptsAfter(schema.Assets(), "0.8")
	require.NoError(t, err)
	for i, version := range []string{"/v0.9/", "/v0.10/", "/v0.11/"} {
		assert.Contains(t, scripts[i], version)
	}
	scripts, err = scriptsAfter(schema.Assets(), sqliteschema.Version)
	require.NoError(t, err)
	assert.Empty(t, scripts)
}

// The old tables come from the source of each earlier release, which the go command
// downloads. Their rows come from a host that is stopped while a workflow waits.
func TestWorkflowsGoOnInTheDatabaseOfAnEarlierRelease(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"1.29.1", "1.30.1", "1.31.0"} {
		t.Run(version, func(t *testing.T) {
			download := exec.Command("go", "mod", "download", "-json", "go.temporal.io/server@v"+version)
			download.Dir = t.TempDir()
			printed, err := download.Output()
			if err != nil {
				t.Skipf("cannot download Temporal %s: %v", version, err)
			}
			var module struct{ Dir string }
			require.NoError(t, json.Unmarshal(printed, &module))
			source := func(name string) string {
				data, err := os.ReadFile(filepath.Join(module.Dir, "schema", "sqlite", name))
				require.NoError(t, err)
				return string(data)
			}
			require.Contains(t, source("version.go"), `const Version = "`+schemaVersions[minorRelease(version)]+`"`)

			r := newRig(t)
			r.ensure()
			c := r.client()
			run := r.start(c, keyOnSignal)
			listed := func() bool {
				found, err := c.CountWorkflow(r.ctx, &workflowservice.CountWorkflowExecutionsRequest{Query: "WorkflowType = 'keyOnSignal'"})
				return err == nil && found.GetCount() == 1
			}
			r.eventually("the workflow is listed", listed)
			require.NoError(t, localhost.Stop(r.ctx, r.home))
			path := filepath.Join(r.home, databaseFile)
			current := structure(t, path)
			moveToSchema(t, path, version, source("v3/temporal/schema.sql")+source("v3/visibility/schema.sql"))
			old := structure(t, path)

			r.ensure("OPENAI_API_KEY=k")
			r.eventually("the workflow is still listed", listed)
			require.NoError(t, c.SignalWorkflow(r.ctx, run.GetID(), "", "go", nil))
			assert.Equal(t, "k", result[string](r, run))
			assert.Equal(t, current, structure(t, path))
			assert.Equal(t, headers.ServerVersion, recordedVersion(t, path))
			backup := backupPath(path, minorRelease(version))
			assert.Equal(t, old, structure(t, backup))
			assert.Equal(t, version, recordedVersion(t, backup))
		})
	}
}

// moveToSchema replaces a database with one that has the same rows in another schema.
func moveToSchema(t *testing.T, path, version, script string) {
	require.NoError(t, writeDraft(path, func(draft string) error {
		db := openDatabase(t, draft)
		execute(t, db, "BEGIN;"+script+"COMMIT")
		execute(t, db, `ATTACH ? AS live`, "file:"+uriPath(path))
		execute(t, db, queryText(t, db, `
			SELECT group_concat(format('REPLACE INTO main.%s SELECT %s FROM live.%s;',
				t.name, (SELECT group_concat(name) FROM pragma_table_info(t.name, 'main')), t.name), '')
			FROM pragma_table_list t WHERE t.schema = 'main' AND t.type = 'table' AND t.name NOT LIKE 'sqlite%'`))
		require.NoError(t, db.Close())
		return recordVersion(t.Context(), draft, version)
	}))
}

func TestUpgradeKeepsRowsThatAreOnlyInTheWriteAheadLog(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	path := newDatabase(t, home)
	makeOlder(t, path)
	db := openDatabase(t, path)
	execute(t, db, `PRAGMA journal_mode = wal`)
	execute(t, db, `
		INSERT INTO executions_visibility (namespace_id, run_id, start_time, execution_time, workflow_id, workflow_type_name, status, encoding, search_attributes)
		VALUES ('n', 'r', '2026-01-02 03:04:05+00:00', '2026-01-02 03:04:05+00:00', 'w', 't', 1, 'proto3', '{"Text01": "a red fox"}')`)

	newDatabase(t, home)
	for _, file := range []string{path, backupPath(path, "1.30")} {
		assert.Equal(t, "w 2026-01-02 03:04:05+00:00", queryText(t, openDatabase(t, file), `
			SELECT workflow_id || ' ' || start_time FROM executions_visibility
			WHERE rowid IN (SELECT rowid FROM executions_visibility_fts_text('fox'))`))
		info, err := os.Stat(file)
		require.NoError(t, err)
		assert.Equal(t, fs.FileMode(0o600), info.Mode().Perm())
	}
}

func TestFailedUpgradeChangesNothing(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	path := newDatabase(t, home)
	makeOlder(t, path)
	execute(t, openDatabase(t, path), `CREATE INDEX by_status ON shards (range_id)`) // The upgrade needs this name late.
	before := structure(t, path)

	_, err := prepareDatabase(t.Context(), home, zap.NewNop())
	assert.ErrorContains(t, err, "so it is unchanged")
	assert.Equal(t, before, structure(t, path))
	assert.Equal(t, "1.30.1", recordedVersion(t, path))
}

func TestKillDuringAnUpgradeLosesNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.ensure()
	c := r.client()
	run := r.start(c, keyOnSignal)
	require.NoError(t, localhost.Stop(r.ctx, r.home))
	path := filepath.Join(r.home, databaseFile)
	current := structure(t, path)
	makeOlder(t, path)

	// The first host dies as it makes the backup, and the second as it changes the tables.
	for _, prefix := range []string{draftPrefix, backupPath(databaseFile, "")} {
		host := r.command()
		require.NoError(t, host.Start())
		for !r.hasFile(prefix) && !r.running() && r.ctx.Err() == nil {
			time.Sleep(100 * time.Microsecond)
		}
		require.NoError(t, host.Process.Kill())
		require.Error(t, host.Wait())
	}

	r.ensure("OPENAI_API_KEY=k")
	require.NoError(t, c.SignalWorkflow(r.ctx, run.GetID(), "", "go", nil))
	assert.Equal(t, "k", result[string](r, run))
	assert.Equal(t, current, structure(t, path))
	assert.Equal(t, "1.30.1", recordedVersion(t, backupPath(path, "1.30")))
	assert.False(t, r.hasFile(draftPrefix))
}

func TestDatabaseThatCannotBeUpgradedIsRefusedAndKept(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	path := newDatabase(t, home)
	db := openDatabase(t, path)
	for version, want := range map[string]string{
		minorRelease(headers.ServerVersion) + ".99": "",

		"1.100.0": "which is newer than this program's " + headers.ServerVersion + ": upgrade Belay",
		"2.0.0":   "upgrade Belay",
		"1.4.1":   "cannot upgrade: go back",
		"unknown": "cannot upgrade: go back",
	} {
		execute(t, db, `UPDATE belay_origin SET server_version = ?`, version)
		if _, err := prepareDatabase(t.Context(), home, zap.NewNop()); want == "" {
			assert.NoError(t, err)
		} else {
			assert.ErrorContains(t, err, want)
		}
		assert.Equal(t, version, recordedVersion(t, path))
	}
	backups, err := filepath.Glob(backupPath(path, "*"))
	require.NoError(t, err)
	assert.Empty(t, backups)
}

func TestTheLongestHomeHoldsADatabaseAndItsBackup(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	for range 3 {
		home = filepath.Join(home, strings.Repeat("d", 100))
	}
	home += "/" + strings.Repeat("e", 200)
	for _, err := localhost.Prepare(home); err != nil; _, err = localhost.Prepare(home) {
		home = home[:len(home)-1]
	}
	makeOlder(t, newDatabase(t, home))
	assert.FileExists(t, backupPath(newDatabase(t, home), "1.30"))
}
