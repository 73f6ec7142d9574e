package storetest

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/testkit/testenv"
)

// Pooler is a PgBouncer in transaction mode, with few connections to its server.
type Pooler struct {
	port     int
	settings string
	process  *os.Process
}

// StartPooler starts a pooler before a server, for the length of a test.
func StartPooler(t testing.TB, server *Postgres) *Pooler {
	t.Helper()
	p := &Pooler{port: testenv.FreePort(t)}
	p.settings = filepath.Join(server.dir, fmt.Sprint("pgbouncer-", p.port, ".ini"))
	require.NoError(t, os.WriteFile(p.settings+".users", []byte(`"belay" ""`+"\n"), 0o644))
	p.writeSettings(t, server)

	cmd := exec.Command(testenv.Program(t, "pgbouncer"), p.settings)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: server.account, Setpgid: true, Pgid: testenv.ProcessGroup(t)}
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	p.process = cmd.Process
	require.Eventually(t, func() bool {
		conn, err := net.Dial("tcp", p.address())
		return err == nil && conn.Close() == nil
	}, patience, 20*time.Millisecond, "PgBouncer did not start")
	return p
}

func (p *Pooler) address() string { return fmt.Sprint("127.0.0.1:", p.port) }

// writeSettings turns server_round_robin on, so that one client's transactions go to different connections.
func (p *Pooler) writeSettings(t testing.TB, server *Postgres) {
	t.Helper()
	require.NoError(t, os.WriteFile(p.settings, fmt.Appendf(nil, `[databases]
* = host=127.0.0.1 port=%d
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = trust
auth_file = %s.users
pool_mode = transaction
default_pool_size = 4
max_client_conn = 500
server_round_robin = 1
server_login_retry = 1
%s
`, server.port, p.port, p.settings, noStatementTracking(t)), 0o644))
}

// noStatementTracking returns the setting that keeps PgBouncer from tracking prepared statements, which
// is the harder case for a client. Versions before 1.21 cannot track them, and refuse the setting.
func noStatementTracking(t testing.TB) string {
	t.Helper()
	version, err := exec.Command(testenv.Program(t, "pgbouncer"), "--version").Output()
	require.NoError(t, err)
	if regexp.MustCompile(`PgBouncer 1\.(1\d|20)\.`).Match(version) {
		return ""
	}
	return "max_prepared_statements = 0"
}

// PointAt sends the pooler's clients to another server, as an operator does after a failover.
func (p *Pooler) PointAt(t testing.TB, server *Postgres) {
	t.Helper()
	p.writeSettings(t, server)
	require.NoError(t, p.process.Signal(syscall.SIGHUP))
}

var hosts = regexp.MustCompile(`@[^/]+`)

// URL returns a database's URL with the pooler in place of its servers.
func (p *Pooler) URL(database string) string {
	return hosts.ReplaceAllString(database, "@"+p.address())
}
