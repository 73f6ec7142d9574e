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
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/testkit/testenv"
)

// Postgres is a PostgreSQL server of a test's own, on loopback.
type Postgres struct {
	dir     string
	port    int
	account *syscall.Credential
}

// StartPostgres starts a server for the length of a test.
func StartPostgres(t testing.TB) *Postgres {
	t.Helper()
	p := newPostgres(t)
	p.run(t, "initdb", "--username=belay", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync")
	// Only the server's processes ever crash, so writes need not reach the disk.
	require.NoError(t, os.WriteFile(filepath.Join(p.dir, "data", "postgresql.auto.conf"), []byte("fsync = off\n"), 0o600))
	p.Start(t)
	return p
}

// newPostgres returns a server that has no data yet.
func newPostgres(t testing.TB) *Postgres {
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
	testenv.AtExit(t, p.command(t, "pg_ctl", "stop", "--mode=immediate"))
	return p
}

// Start starts the server again after [Postgres.Crash].
func (p *Postgres) Start(t testing.TB) {
	t.Helper()
	p.run(t, "pg_ctl", "start", "--wait", "--log", filepath.Join(p.dir, "log"), "-o", fmt.Sprintf(
		"-c listen_addresses=127.0.0.1 -c port=%d -c unix_socket_directories= -c max_connections=300", p.port))
}

// Crash stops the server with no clean shutdown.
func (p *Postgres) Crash(t testing.TB) {
	t.Helper()
	p.run(t, "pg_ctl", "stop", "--wait", "--mode=immediate")
}

// Database returns the URL of a new database.
func (p *Postgres) Database(t testing.TB) string {
	t.Helper()
	name := "test_" + strings.ToLower(rand.Text())
	p.execute(t, "CREATE DATABASE "+name)
	return p.url(name)
}

// Address returns the server's HOST:PORT.
func (p *Postgres) Address() string { return fmt.Sprint("127.0.0.1:", p.port) }

func (p *Postgres) url(database string) string {
	return fmt.Sprintf("postgres://belay@%s/%s?sslmode=disable", p.Address(), database)
}

// Set changes one of the server's settings, also for the connections that are open.
func (p *Postgres) Set(t testing.TB, name, value string) {
	t.Helper()
	p.execute(t, fmt.Sprintf("ALTER SYSTEM SET %s = '%s'", name, value))
	p.execute(t, "SELECT pg_reload_conf()")
	p.await(t, fmt.Sprintf("SELECT current_setting('%s') = '%s'", name, value))
}

func (p *Postgres) execute(t testing.TB, statement string) {
	t.Helper()
	admin := Connect(t, p.url("postgres"))
	defer admin.Close(context.Background())
	_, err := admin.Exec(context.Background(), statement)
	require.NoError(t, err)
}

// patience bounds a wait for a server, on a heavily loaded machine.
const patience = 2 * time.Minute

// await waits until a query returns true.
func (p *Postgres) await(t testing.TB, query string) {
	t.Helper()
	admin := Connect(t, p.url("postgres"))
	defer admin.Close(context.Background())
	for deadline := time.Now().Add(patience); !Value[bool](t, admin, query); time.Sleep(20 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "waited in vain for: %s", query)
	}
}

// Connect returns a plain connection to a PostgreSQL database, for the length of a test.
func Connect(t testing.TB, database string) *pgx.Conn {
	t.Helper()
	conn, err := pgx.Connect(context.Background(), database)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

// Value returns the one value that a query gives.
func Value[T any](t testing.TB, conn *pgx.Conn, query string) (value T) {
	t.Helper()
	require.NoError(t, conn.QueryRow(context.Background(), query).Scan(&value))
	return value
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
