package storetest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Pair is a primary server and its standby. Commits wait for the standby.
type Pair struct{ Primary, Standby *Postgres }

// StartPair starts both servers for the length of a test.
func StartPair(t testing.TB) *Pair {
	t.Helper()
	pair := &Pair{StartPostgres(t), newPostgres(t)}
	pair.Standby.copyFrom(t, pair.Primary)
	pair.Primary.Set(t, "synchronous_standby_names", "*")
	pair.Standby.Set(t, "synchronous_standby_names", "*")
	return pair
}

// Database returns the URL of a new database. It lists both servers, the standby first.
func (p *Pair) Database(t testing.TB) string {
	t.Helper()
	database := p.Primary.Database(t)
	const names = `SELECT string_agg(datname, ' ' ORDER BY datname) FROM pg_database`
	p.Standby.await(t, fmt.Sprintf(`SELECT (%s) = '%s'`, names, Value[string](t, Connect(t, database), names)))
	return strings.Replace(database, "@", "@"+p.Standby.Address()+",", 1)
}

// FailOver crashes the primary and promotes the standby. The old primary then comes back at its
// address as the new standby, and commits wait until it has.
func (p *Pair) FailOver(t testing.TB) {
	t.Helper()
	p.Primary.Crash(t)
	p.promote(t)
	p.Standby.copyFrom(t, p.Primary)
}

// SwitchOver makes the primary read-only and promotes the standby. The old primary keeps its
// connections, and gets no more changes.
func (p *Pair) SwitchOver(t testing.TB) {
	t.Helper()
	p.Primary.Set(t, "default_transaction_read_only", "on")
	// A transaction that began earlier can still write, and its commit needs the standby.
	p.Primary.await(t, `SELECT NOT EXISTS (SELECT FROM pg_stat_activity
		WHERE backend_type = 'client backend' AND xact_start < pg_conf_load_time() + interval '200 ms')`)
	p.Standby.Set(t, "synchronous_standby_names", "")
	p.promote(t)
}

func (p *Pair) promote(t testing.TB) {
	t.Helper()
	p.Standby.run(t, "pg_ctl", "promote", "--wait")
	p.Primary, p.Standby = p.Standby, p.Primary
}

// copyFrom starts a stopped server as a new standby of another.
func (p *Postgres) copyFrom(t testing.TB, primary *Postgres) {
	t.Helper()
	require.NoError(t, os.RemoveAll(filepath.Join(p.dir, "data")))
	p.run(t, "pg_basebackup", "--pgdata=data", "--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--no-manifest",
		"--host=127.0.0.1", fmt.Sprint("--port=", primary.port), "--username=belay")
	p.Start(t)
	primary.await(t, `SELECT EXISTS (SELECT FROM pg_stat_replication WHERE state = 'streaming')`)
}
