package workspace

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/harness"
)

const (
	patience = time.Minute
	// gate holds a command until the test makes the file "go".
	gate = "touch waiting; until [ -e go ]; do sleep 0.02; done; "
)

func sandboxOff(_ *Workspace, env *harness.Env) { env.Sandbox = harness.SandboxOff }

// withAndWithoutSandbox covers both ways of finding a command's descendants.
func withAndWithoutSandbox(t *testing.T, test func(*testing.T, *bench)) {
	t.Parallel()
	t.Run("sandbox", func(t *testing.T) { t.Parallel(); test(t, newBench(t)) })
	t.Run("off", func(t *testing.T) { t.Parallel(); test(t, newBench(t, sandboxOff)) })
}

func (b *bench) await(name string) {
	b.t.Helper()
	require.Eventually(b.t, func() bool { _, err := os.Stat(b.path(name)); return err == nil }, patience, 5*time.Millisecond)
}

// start runs a call in the background. Its result is the call's error.
func (p *pending) start(ctx context.Context) <-chan error {
	done := make(chan error, 1)
	go func() {
		_, err := p.run(ctx)
		done <- err
	}()
	return done
}

// family returns the start of a command that leaves descendants of every kind,
// and a function that says whether any of them still holds their pipe open.
func (b *bench) family() (command string, alive func() bool) {
	require.NoError(b.t, syscall.Mkfifo(b.path("pulse"), 0o600))
	pulse, err := syscall.Open(b.path("pulse"), syscall.O_RDONLY|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
	require.NoError(b.t, err)
	b.t.Cleanup(func() { _ = syscall.Close(pulse) })
	command = "exec 9>pulse; sleep 300 & (trap '' TERM; exec sleep 300) & "
	if runtime.GOOS == "linux" {
		command += "(setsid sh -c 'touch detached; exec sleep 300' &); until [ -e detached ]; do sleep 0.02; done; "
	}
	return command, func() bool {
		_, err := syscall.Read(pulse, make([]byte, 1))
		return errors.Is(err, syscall.EAGAIN)
	}
}

func TestACommandReportsItsOutputAndStatus(t *testing.T) {
	withAndWithoutSandbox(t, func(t *testing.T, b *bench) {
		out := b.call(sh(`cat; echo out; echo err >/dev/stderr; printf '\377\0'; exit 3`))
		require.Equal(t, "out\nerr\n\uFFFD\uFFFD", out.Text)
		require.Equal(t, 3, *out.ExitCode)
		require.Equal(t, &harness.Failure{Kind: "exit_status", Message: "the command exited with status 3"}, out.Failure)

		require.Equal(t, 137, *b.call(sh("kill -9 $$")).ExitCode)
		require.Equal(t, 127, *b.call(sh("--version")).ExitCode)
		require.Equal(t, b.env.Workspace+"\n", b.ok(sh("pwd")))
		b.refused("invalid_arguments", sh(" "))
		b.refused("too_large", sh(strings.Repeat("x", maxCommandBytes+1)))
	})
}

type writerFunc func([]byte)

func (f writerFunc) Write(p []byte) (int, error) { f(p); return len(p), nil }

func TestOutputIsShownWhileTheCommandRuns(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	call, shown := b.prepare(sh("echo first; "+gate+"echo second")), ""
	call.progress = writerFunc(func(p []byte) { shown += string(p); b.put("go", "") })
	require.NoError(t, <-call.start(t.Context()))
	require.Equal(t, "first\nsecond\n", shown)
}

func TestDescendantsEndWithTheCommand(t *testing.T) {
	withAndWithoutSandbox(t, func(t *testing.T, b *bench) {
		family, alive := b.family()
		require.Equal(t, "ok\n", b.ok(shellArgs{Command: family + "echo ok", TimeoutSeconds: 60}))
		require.False(t, alive())
	})
}

func TestCancellingEndsTheTreeAndSaysThatItMayHaveActed(t *testing.T) {
	withAndWithoutSandbox(t, func(t *testing.T, b *bench) {
		family, alive := b.family()
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		done := b.prepare(sh(family + gate)).start(ctx)
		b.await("waiting")
		require.True(t, alive())
		cancel()
		err := <-done
		require.ErrorIs(t, err, context.Canceled)
		require.ErrorIs(t, err, harness.ErrUncertain)
		require.False(t, alive())
	})
}

// handOver starts a call that reaches the gate, and leaves it running.
func (b *bench) handOver(args shellArgs) *pending {
	ctx, cancel := context.WithCancelCause(b.t.Context())
	defer cancel(nil)
	call := b.prepare(args)
	done := call.start(ctx)
	b.await("waiting")
	cancel(harness.ErrHandover)
	require.ErrorIs(b.t, <-done, harness.ErrHandover)
	return call
}

func TestACommandThatWasHandedOverRunsUntilAborted(t *testing.T) {
	withAndWithoutSandbox(t, func(t *testing.T, b *bench) {
		family, alive := b.family()
		call := b.handOver(sh(family + gate))
		require.True(t, alive())
		require.NoError(t, call.Abort(call.context(t.Context())))
		require.False(t, alive())
		out, err := call.reconcile(t.Context())
		require.NoError(t, err)
		require.Equal(t, "cancelled", out.Failure.Kind)
	})
}

func TestTheTimeoutHoldsWithNobodyWatching(t *testing.T) {
	withAndWithoutSandbox(t, func(t *testing.T, b *bench) {
		family, alive := b.family()
		call := b.handOver(shellArgs{Command: "echo begun; " + family + gate, TimeoutSeconds: 3})
		require.Eventually(t, func() bool { return !alive() }, patience, 20*time.Millisecond)
		out, err := call.reconcile(t.Context())
		require.NoError(t, err)
		require.Equal(t, "timeout", out.Failure.Kind)
		require.Contains(t, out.Text, "begun\n")
	})
}

func TestACommandSurvivesItsWorkerAndRunsOnce(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	call := b.prepare(sh("echo x >> log; echo before; " + gate + "echo after; exit 7"))
	worker := exec.Command(self(t), "play", "worker", b.env.Workspace, b.env.StateDir, call.key, string(call.args))
	worker.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	require.NoError(t, worker.Start())
	b.await("waiting")
	require.NoError(t, syscall.Kill(-worker.Process.Pid, syscall.SIGKILL))
	require.ErrorContains(t, worker.Wait(), "killed")

	time.AfterFunc(100*time.Millisecond, func() { assert.NoError(t, os.WriteFile(b.path("go"), nil, 0o644)) })
	for _, attempt := range []func(context.Context) (harness.Output, error){call.reconcile, call.reconcile, call.run} {
		out, err := attempt(t.Context())
		require.NoError(t, err)
		require.Equal(t, "before\nafter\n", out.Text)
		require.Equal(t, 7, *out.ExitCode)
	}
	require.Equal(t, "x\n", b.get("log"))
}

func self(t *testing.T) string {
	path, err := os.Executable()
	require.NoError(t, err)
	return path
}

// The kill lands before, during and after the start of the supervisor.
func TestReconcilingIsRightWheneverTheWorkerDies(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	for i := range 20 {
		log := fmt.Sprint("log", i)
		call := b.prepare(sh("echo x >> " + log))
		worker := exec.Command(self(t), "play", "worker", b.env.Workspace, b.env.StateDir, call.key, string(call.args))
		require.NoError(t, worker.Start())
		for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(100 * time.Microsecond) {
			if _, err := os.Stat(filepath.Join(b.env.StateDir, "commands", call.key)); err == nil {
				break
			}
		}
		time.Sleep(time.Duration(i*i) * 50 * time.Microsecond)
		_ = worker.Process.Kill()
		_ = worker.Wait()

		_, err := call.reconcile(t.Context())
		if errors.Is(err, harness.ErrNotApplied) {
			require.Never(t, func() bool { _, err := os.Stat(b.path(log)); return err == nil }, 50*time.Millisecond, 10*time.Millisecond)
			_, err = call.run(t.Context())
		}
		require.NoError(t, err)
		require.Equal(t, "x\n", b.get(log))
	}
}

func TestOverlappingAttemptsShareOneExecution(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	call := b.prepare(sh("echo x >> log; sleep 0.2; cat log"))
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			out, err := call.run(t.Context())
			assert.NoError(t, err)
			assert.Equal(t, "x\n", out.Text)
		})
	}
	group.Wait()
	require.Equal(t, "x\n", b.get("log"))
}

func TestAnAbortedCallNeverStarts(t *testing.T) {
	b := newBench(t)
	call := b.prepare(sh("touch ran"))
	require.NoError(t, call.Abort(call.context(t.Context())))
	out, err := call.run(t.Context())
	require.NoError(t, err)
	require.Equal(t, "not_started", out.Failure.Kind)
	require.NoFileExists(t, b.path("ran"))
}

func TestAMissingRecordIsNoProof(t *testing.T) {
	b := newBench(t)
	call := b.prepare(sh("true"))
	require.NoError(t, <-call.start(t.Context()))
	require.NoError(t, os.RemoveAll(b.env.StateDir))
	_, err := call.reconcile(t.Context())
	require.ErrorContains(t, err, "no record")
}

func TestACommandWhoseSupervisorDiesIsUnknown(t *testing.T) {
	b := newBench(t, sandboxOff)
	call := b.prepare(sh("echo x >> log; kill -9 $PPID"))
	for _, attempt := range []func(context.Context) (harness.Output, error){call.run, call.reconcile, call.run} {
		_, err := attempt(t.Context())
		require.ErrorIs(t, err, harness.ErrUncertain)
	}
	require.Equal(t, "x\n", b.get("log"))
}

func TestCommandsGetNoSecretsEvenWithoutASandbox(t *testing.T) {
	for _, name := range []string{
		"OPENAI_API_KEY", "ANTHROPIC_API_KEY", "TEMPORAL_API_KEY", "BELAY_DATABASE_URL", "GOOGLE_API_KEY",
		"CARGO_REGISTRY_TOKEN", "npm_config__auth", "ANYTHING_ELSE",
	} {
		t.Setenv(name, "made-up-secret")
	}
	t.Setenv("PIP_INDEX_URL", "http://me:made-up-secret@127.0.0.1/simple")
	t.Setenv("RUSTFLAGS", "-g")
	t.Setenv("APP_TOKEN", "wanted")
	env := newBench(t, sandboxOff, func(w *Workspace, _ *harness.Env) { w.Env = []string{"APP_TOKEN"} }).ok(sh("env"))
	require.NotContains(t, env, "made-up-secret")
	require.Subset(t, strings.Split(env, "\n"), []string{"RUSTFLAGS=-g", "APP_TOKEN=wanted"})
}
