package local

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
	"go.uber.org/zap"

	"github.com/belay/belay/internal/localhost"
	"github.com/belay/belay/internal/telemetry/logging"
)

const (
	serveArg  = "serve-host"
	taskQueue = "test"
	patience  = 90 * time.Second
)

// TestMain makes the test binary a background host when it is run as one.
func TestMain(m *testing.M) {
	if len(os.Args) < 2 || os.Args[1] != serveArg {
		os.Exit(m.Run())
	}
	if err := serveHost(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func serveHost() error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	log, err := logging.New(os.Stderr, zap.InfoLevel)
	if err != nil {
		return err
	}
	idle, _ := time.ParseDuration(os.Getenv("TEST_IDLE_TIMEOUT")) // unset is the default
	return Serve(ctx, Options{Logger: log, Background: true, IdleTimeout: idle, Worker: startWorker})
}

func startWorker(ctx context.Context, h *Host) (func(), error) {
	if cause := os.Getenv("TEST_WORKER_ERROR"); cause != "" {
		return nil, errors.New(cause)
	}
	c, err := client.DialContext(ctx, h.ClientOptions())
	if err != nil {
		return nil, err
	}
	w := worker.New(c, taskQueue, worker.Options{MaxHeartbeatThrottleInterval: time.Second})
	w.RegisterWorkflow(keyOnSignal)
	w.RegisterWorkflow(holdWorkflow)
	w.RegisterWorkflow(rounds)
	w.RegisterActivity(readKey)
	w.RegisterActivity(hold)
	return func() { w.Stop(); c.Close() }, w.Start()
}

func withActivityOptions(ctx workflow.Context) workflow.Context {
	return workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		StartToCloseTimeout: time.Hour,
		HeartbeatTimeout:    5 * time.Second,
		RetryPolicy:         &temporal.RetryPolicy{InitialInterval: 100 * time.Millisecond},
	})
}

// keyOnSignal waits for the signal "go", then returns the worker's API key.
func keyOnSignal(ctx workflow.Context) (key string, err error) {
	workflow.GetSignalChannel(ctx, "go").Receive(ctx, nil)
	err = workflow.ExecuteActivity(withActivityOptions(ctx), readKey).Get(ctx, &key)
	return key, err
}

func readKey(context.Context) (string, error) { return os.Getenv("OPENAI_API_KEY"), nil }

// rounds runs n rounds of two activities.
func rounds(ctx workflow.Context, n int) error {
	for range 2 * n {
		if err := workflow.ExecuteActivity(withActivityOptions(ctx), readKey).Get(ctx, nil); err != nil {
			return err
		}
	}
	return nil
}

func holdWorkflow(ctx workflow.Context, dir string) (pid int, err error) {
	err = workflow.ExecuteActivity(withActivityOptions(ctx), hold, dir).Get(ctx, &pid)
	return pid, err
}

// hold creates dir/started, waits for dir/release and returns the worker's pid.
func hold(ctx context.Context, dir string) (int, error) {
	if err := os.WriteFile(filepath.Join(dir, "started"), nil, 0o600); err != nil {
		return 0, err
	}
	for ctx.Err() == nil {
		activity.RecordHeartbeat(ctx)
		if _, err := os.Stat(filepath.Join(dir, "release")); err == nil {
			return os.Getpid(), nil
		}
		time.Sleep(20 * time.Millisecond)
	}
	return 0, ctx.Err()
}

// rig is a home whose hosts are processes of the test binary.
type rig struct {
	t    testing.TB
	ctx  context.Context
	home string
}

func newRig(t testing.TB) *rig {
	// The name has what shells and URIs treat specially.
	home, err := localhost.Prepare(filepath.Join(t.TempDir(), "it's 100% #1?"))
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(context.Background(), 2*patience)
	t.Cleanup(func() {
		cancel()
		if err := localhost.Stop(context.Background(), home); !errors.Is(err, localhost.ErrNotRunning) {
			require.NoError(t, err)
		}
		if log, _ := os.ReadFile(localhost.LogPath(home)); t.Failed() || testing.Verbose() {
			t.Logf("host log:\n%s", log)
		}
	})
	return &rig{t: t, ctx: ctx, home: home}
}

// options gives a host the environment env, and nothing of the test's own.
func (r *rig) options(env ...string) localhost.Options {
	self, err := os.Executable()
	require.NoError(r.t, err)
	return localhost.Options{Home: r.home, Command: []string{self, serveArg}, Env: append([]string{"PATH=/usr/bin"}, env...)}
}

// command is a host that the test starts and waits for itself.
func (r *rig) command() *exec.Cmd {
	o := r.options("BELAY_HOME=" + r.home)
	cmd := exec.Command(o.Command[0], o.Command[1:]...)
	cmd.Env = o.Env
	return cmd
}

func (r *rig) ensure(env ...string) localhost.State {
	r.t.Helper()
	state, err := localhost.Ensure(r.ctx, r.options(env...))
	require.NoError(r.t, err)
	return state
}

func (r *rig) client() client.Client {
	r.t.Helper()
	options, err := localhost.ClientOptions(r.home)
	require.NoError(r.t, err)
	options.Logger = logging.Temporal(zap.NewNop())
	c, err := client.DialContext(r.ctx, options)
	require.NoError(r.t, err)
	r.t.Cleanup(c.Close)
	return c
}

func (r *rig) start(c client.Client, workflowFunc any, args ...any) client.WorkflowRun {
	r.t.Helper()
	run, err := c.ExecuteWorkflow(r.ctx, client.StartWorkflowOptions{TaskQueue: taskQueue}, workflowFunc, args...)
	require.NoError(r.t, err)
	return run
}

// startHolding returns once an activity is executing. It goes on until release.
func (r *rig) startHolding(c client.Client) (run client.WorkflowRun, release func()) {
	r.t.Helper()
	dir := r.t.TempDir()
	run = r.start(c, holdWorkflow, dir)
	r.eventually("the activity starts", func() bool {
		_, err := os.Stat(filepath.Join(dir, "started"))
		return err == nil
	})
	return run, func() { require.NoError(r.t, os.WriteFile(filepath.Join(dir, "release"), nil, 0o600)) }
}

func (r *rig) running() bool {
	_, err := localhost.Find(r.home)
	return err == nil
}

// hasFile reports whether the name of any file in the home starts with prefix.
func (r *rig) hasFile(prefix string) bool {
	entries, _ := os.ReadDir(r.home)
	return slices.ContainsFunc(entries, func(entry os.DirEntry) bool { return strings.HasPrefix(entry.Name(), prefix) })
}

func (r *rig) kill(state localhost.State) {
	r.t.Helper()
	require.NoError(r.t, syscall.Kill(state.PID, syscall.SIGKILL))
}

func (r *rig) eventually(what string, condition func() bool) {
	r.t.Helper()
	require.Eventually(r.t, condition, patience, 10*time.Millisecond, what)
}

func result[T any](r *rig, run client.WorkflowRun) (value T) {
	r.t.Helper()
	require.NoError(r.t, run.Get(r.ctx, &value))
	return value
}

// await starts waiting for a result now, as a client that follows a run does.
func await[T any](r *rig, run client.WorkflowRun) <-chan T {
	done := make(chan T, 1)
	go func() {
		var value T
		assert.NoError(r.t, run.Get(r.ctx, &value))
		done <- value
	}()
	return done
}
