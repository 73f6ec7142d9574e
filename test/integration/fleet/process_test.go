package fleet_test

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/testsuite"
	"go.uber.org/zap"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/config/yamlfile"
	"github.com/belay/belay/internal/telemetry/logging"
	"github.com/belay/belay/internal/testkit/storetest"
	"github.com/belay/belay/internal/testkit/testenv"
	"github.com/belay/belay/model/script"
)

// buildWorker gives each test a binary of its own. They take turns, so that only
// the first one compiles.
func buildWorker(t testing.TB) string {
	t.Helper()
	building.Lock()
	defer building.Unlock()
	program := filepath.Join(t.TempDir(), "belay-worker")
	build := exec.Command(testenv.Program(t, "go"), "build", "-buildvcs=false", "-ldflags=-s -w", "-o", program, "./cmd/worker")
	build.Dir = testenv.Root()
	output, err := build.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return program
}

var building sync.Mutex

// consoleServer is a Temporal server with its UI, Belay's search attributes and a
// database on disk.
type consoleServer struct {
	*testsuite.DevServer
	ui, database string
}

func startConsoleServer(t *testing.T) consoleServer {
	t.Helper()
	port := fmt.Sprint(testenv.FreePort(t))
	s := consoleServer{ui: "http://127.0.0.1:" + port, database: filepath.Join(t.TempDir(), "temporal.db")}
	options := testsuite.DevServerOptions{
		ExistingPath: testenv.Program(t, "temporal"), DBFilename: s.database, EnableUI: true, UIPort: port,
		ClientOptions: &client.Options{Logger: logging.Temporal(zap.NewNop())}, LogLevel: "never", Stdout: io.Discard,
		ExtraArgs: []string{"--disable-config-env", "--disable-config-file", "--dynamic-config-value", "matching.enableFairness=true"},
	}
	for _, name := range []string{"BelayHarness", "BelayTenant", "BelaySession", "BelayState"} {
		options.ExtraArgs = append(options.ExtraArgs, "--search-attribute", name+"=Keyword")
	}
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var err error
	s.DevServer, err = testsuite.StartDevServer(ctx, options)
	require.NoError(t, err)
	t.Cleanup(func() { _ = s.Stop() })
	t.Cleanup(s.Client().Close)
	return s
}

// cluster is a PostgreSQL, a Temporal server and the belay-worker processes on them.
type cluster struct {
	t        testing.TB
	postgres *storetest.Postgres
	temporal *testsuite.DevServer

	program, database, taskQueue, scripts string
}

func newCluster(t testing.TB, temporal *testsuite.DevServer) *cluster {
	postgres := storetest.StartPostgres(t)
	c := newClusterOn(t, temporal, postgres.Database(t))
	c.postgres = postgres
	return c
}

func newClusterOn(t testing.TB, temporal *testsuite.DevServer, database string) *cluster {
	return &cluster{t: t, temporal: temporal, database: database, program: buildWorker(t), taskQueue: rand.Text(), scripts: t.TempDir()}
}

func (c *cluster) connect() *belay.Client {
	client, err := belay.Connect(c.t.Context(), belay.Config{Database: c.database, Temporal: c.temporal.Client(), TaskQueue: c.taskQueue})
	require.NoError(c.t, err)
	c.t.Cleanup(func() { _ = client.Close() })
	return client
}

// model returns the name of a model that plays a script.
func (c *cluster) model(s script.Script) string {
	data, err := yamlfile.Marshal(s)
	require.NoError(c.t, err)
	return "script/" + write(c.t, filepath.Join(c.scripts, rand.Text()+".yaml"), string(data))
}

// process is a worker that holds the root dir/work/{tenant}, across restarts.
type process struct {
	*cluster
	dir, address string
	env          []string
	cmd          *exec.Cmd
}

func (c *cluster) newWorker(settings string, env ...string) *process {
	p := &process{cluster: c, dir: c.t.TempDir()}
	folder(c.t, p.dir, "work")
	if !strings.Contains(settings, "heartbeat_timeout") {
		settings += "\nheartbeat_timeout: 5s"
	}
	write(c.t, filepath.Join(p.dir, "worker.yaml"), fmt.Sprintf(
		"state_dir: state\nworkspace_roots: ['work/{tenant}']\nscript_roots: [%q]\ndrain: 1s\n%s", c.scripts, settings))
	p.env = append([]string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + folder(c.t, p.dir, "home"), "TMPDIR=" + c.t.TempDir(),
		"BELAY_DATABASE_URL=" + c.database, "BELAY_TASK_QUEUE=" + c.taskQueue, "TEMPORAL_ADDRESS=" + c.temporal.FrontendHostPort(),
	}, env...)
	c.t.Cleanup(func() {
		if p.cmd != nil {
			_ = p.end(syscall.SIGKILL)
		}
		if c.t.Failed() {
			c.t.Log(cmp.Or(p.log(), "no log"))
		}
	})
	return p
}

func (p *process) log() string { return read(filepath.Join(p.dir, "log")) }

func (p *process) workspace(tenant, name string) string {
	return folder(p.t, p.dir, "work", tenant, name)
}

func (p *process) start() *process {
	log, err := os.OpenFile(filepath.Join(p.dir, "log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	require.NoError(p.t, err)
	defer log.Close()
	p.address = fmt.Sprint("127.0.0.1:", testenv.FreePort(p.t))
	p.cmd = exec.Command(p.program, "--config", filepath.Join(p.dir, "worker.yaml"), "--listen", p.address)
	p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = p.env, log, log
	require.NoError(p.t, p.cmd.Start())
	return p
}

func (p *process) awaitReadiness(want int) {
	p.t.Helper()
	eventually(p.t, fmt.Sprint("/readyz answers ", want), func() bool {
		status, _ := p.get("/readyz")
		return status == want
	})
}

func (p *process) get(path string) (status int, body string) {
	response, err := http.Get("http://" + p.address + path)
	if err != nil {
		return 0, ""
	}
	defer response.Body.Close()
	data, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(data)
}

// end signals the worker, and returns an error unless it exits with 0.
func (p *process) end(signal syscall.Signal) error {
	cmd := p.cmd
	p.cmd = nil
	require.NoError(p.t, cmd.Process.Signal(signal))
	return cmd.Wait()
}

// metric returns the sum of the worker's series whose lines start with a text.
func (p *process) metric(prefix string) (sum float64, found bool) {
	_, metrics := p.get("/metrics")
	for line := range strings.Lines(metrics) {
		if strings.HasPrefix(line, prefix) {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
			require.NoError(p.t, err)
			sum, found = sum+value, true
		}
	}
	return sum, found
}
