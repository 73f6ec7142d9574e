// Package storetest gives tests real databases.
package storetest

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/testkit/testenv"
)

// SQLite returns the location of a new SQLite database.
func SQLite(t testing.TB) string { return filepath.Join(t.TempDir(), "store.db") }

// Open opens a store for the length of a test.
func Open(t testing.TB, location string) *store.Store {
	t.Helper()
	s, err := store.Open(context.Background(), location)
	require.NoError(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

// Each runs a suite once on SQLite and once on PostgreSQL. Each call of database
// returns the location of a new, empty database.
func Each(t *testing.T, suite func(t *testing.T, database func(testing.TB) string)) {
	t.Run("sqlite", func(t *testing.T) {
		t.Parallel()
		suite(t, SQLite)
	})
	t.Run("postgres", func(t *testing.T) {
		t.Parallel()
		suite(t, StartPostgres(t).Database)
	})
}

// Postgres is a PostgreSQL server of a test's own, on loopback.
type Postgres struct {
	dir     string
	port    int
	account *syscall.Credential
}

// StartPostgres starts a server for the length of a test.
func StartPostgres(t testing.TB) *Postgres {
	t.Helper()
	testenv.Program(t, "initdb")
	// t.TempDir would not do, because the server's account cannot enter its parent.
	dir, err := os.MkdirTemp("", "belay-postgres")
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })

	p := &Postgres{dir: dir, port: testenv.FreePort(t)}
	if os.Geteuid() == 0 { // PostgreSQL refuses to run as root.
		nobody, err := user.Lookup("nobody")
		require.NoError(t, err)
		uid, _ := strconv.Atoi(nobody.Uid)
		gid, _ := strconv.Atoi(nobody.Gid)
		require.NoError(t, os.Chown(dir, uid, gid))
		p.account = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	}
	p.run(t, "initdb", "--username=belay", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync")
	testenv.AtExit(t, p.command(t, "pg_ctl", "stop", "--mode=immediate"))
	p.Start(t)
	return p
}

// Start starts the server again after [Postgres.Crash].
func (p *Postgres) Start(t testing.TB) {
	t.Helper()
	p.run(t, "pg_ctl", "start", "--wait", "--log", filepath.Join(p.dir, "log"), "-o", fmt.Sprintf(
		"-c listen_addresses=127.0.0.1 -c port=%d -c unix_socket_directories= -c max_connections=300 -c fsync=off", p.port))
}

// Crash stops the server with no clean shutdown.
func (p *Postgres) Crash(t testing.TB) {
	t.Helper()
	p.run(t, "pg_ctl", "stop", "--wait", "--mode=immediate")
}

// Database returns the URL of a new database.
func (p *Postgres) Database(t testing.TB) string {
	t.Helper()
	ctx, name := context.Background(), "test_"+strings.ToLower(rand.Text())
	admin, err := pgx.Connect(ctx, p.url("postgres"))
	require.NoError(t, err)
	defer admin.Close(ctx)
	_, err = admin.Exec(ctx, "CREATE DATABASE "+name)
	require.NoError(t, err)
	return p.url(name)
}

func (p *Postgres) url(database string) string {
	return fmt.Sprintf("postgres://belay@127.0.0.1:%d/%s?sslmode=disable", p.port, database)
}

func (p *Postgres) command(t testing.TB, program string, args ...string) *exec.Cmd {
	cmd := exec.Command(testenv.Program(t, program), args...)
	cmd.Dir, cmd.Env = p.dir, []string{"PGDATA=" + filepath.Join(p.dir, "data"), "PATH=" + os.Getenv("PATH")}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: p.account}
	return cmd
}

func (p *Postgres) run(t testing.TB, program string, args ...string) {
	t.Helper()
	output, err := p.command(t, program, args...).CombinedOutput()
	require.NoError(t, err, "%s", output)
}
