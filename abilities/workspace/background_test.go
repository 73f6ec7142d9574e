package workspace

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/exec/sandbox"
)

// background starts a command that keeps running, and returns its call and its ID.
func (b *bench) background(command string) (*pending, string) {
	b.t.Helper()
	call := b.prepare(shellArgs{Command: command, Background: true})
	b.t.Cleanup(func() { require.NoError(b.t, call.Abort(call.context(context.Background()))) })
	out, err := call.run(b.t.Context())
	require.NoError(b.t, err)
	require.True(b.t, out.LeftRunning, "%+v", out)
	return call, regexp.MustCompile(`\[process (\w+) is running\]$`).FindStringSubmatch(out.Text)[1]
}

// rebind returns the same folders as another worker, or another run, would have them.
func (b *bench) rebind(runID string) *bench {
	return newBench(b.t, func(_ *Workspace, env *harness.Env) {
		env.Workspace, env.StateDir, env.RunID = b.env.Workspace, b.env.StateDir, runID
	})
}

func TestABackgroundProcessTakesInputAndShowsEachOutputOnce(t *testing.T) {
	t.Parallel()
	first := newBench(t)
	_, id := first.background(`while read line; do echo "got $line"; done`)
	b := first.rebind("")

	send := b.prepare(readProcessArgs{ID: id, Input: "one\n", Until: "^got"})
	assert.False(t, send.Harmless)
	assert.Contains(t, send.Command, "\none\n")
	for range 2 { // A call that is tried again sends nothing more, and gets the same answer.
		out, err := send.run(t.Context())
		require.NoError(t, err)
		assert.Equal(t, "got one\n[process "+id+" is running]", out.Text)
	}
	assert.True(t, b.prepare(readProcessArgs{ID: id}).Harmless)
	assert.Equal(t, "got two\n[process "+id+" is running]", b.ok(readProcessArgs{ID: id, Input: "two\n", Until: "two"}))
	assert.Contains(t, b.ok(readProcessArgs{ID: id, Until: "two", WaitSeconds: 1}), "did not match")

	b.refused("invalid_pattern", readProcessArgs{ID: id, Until: "("})
	b.refused("not_found", readProcessArgs{ID: "../" + id})
	b.rebind("another-run").refused("not_found", stopProcessArgs{ID: id})
	assert.Equal(t, "[process "+id+" has been stopped]", b.ok(stopProcessArgs{ID: id}))
}

func TestInputAsksForTheNetworkThatItsProcessHasAndItsRunHasLost(t *testing.T) {
	t.Parallel()
	online := newBench(t, func(_ *Workspace, env *harness.Env) { env.AllowNetwork = true })
	_, id := online.background("sh")
	input := readProcessArgs{ID: id, Input: "true\n"}
	assert.Empty(t, online.prepare(input).Hosts)
	assert.Equal(t, []string{"*"}, online.rebind("").prepare(input).Hosts)
}

func TestTheFirstWaitFindsALineThatCameAtTheStart(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	_, id := b.background("echo listening; sleep 600")
	assert.Equal(t, "listening\n[process "+id+" is running]", b.ok(readProcessArgs{ID: id, Until: "listening"}))
}

func TestABackgroundProcessThatFailsAtOnceSaysSo(t *testing.T) {
	t.Parallel()
	out := newBench(t).call(shellArgs{Command: "echo oops; exit 3", Background: true})
	assert.Regexp(t, `^oops\n\[process \w+ has ended with status 3\]$`, out.Text)
	assert.Equal(t, "exit_status", out.Failure.Kind)
	assert.False(t, out.LeftRunning)
}

func TestAnInterruptedStartIsFoundAndNotRepeated(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	_, err := b.prepare(shellArgs{Command: "touch never", Background: true}).reconcile(t.Context())
	require.ErrorIs(t, err, harness.ErrNotApplied)

	call, id := b.background("echo started >> log; sleep 600")
	out, err := call.reconcile(t.Context())
	require.NoError(t, err)
	assert.True(t, out.LeftRunning)
	require.NoError(t, call.Abort(call.context(t.Context())))
	assert.Contains(t, b.ok(readProcessArgs{ID: id}), "stopped")
	assert.Equal(t, "started\n", b.get("log"))
}

func TestTheCommandsOfARunShareALoopbackThatNobodyElseHas(t *testing.T) {
	onEachSystem(t, func(t *testing.T, system sandbox.Report, _ string) {
		if !system.Namespaces {
			return
		}
		self, err := os.Executable()
		require.NoError(t, err)
		listen, connect := fmt.Sprintf("exec %q play listen 127.0.0.1:3000", self), fmt.Sprintf("%q play client tcp 127.0.0.1:3000", self)
		b := newBench(t).rebind("run")
		_, id := b.background(listen)
		require.Eventually(t, func() bool { return b.call(sh(connect)).Failure == nil }, time.Minute, 10*time.Millisecond)
		b.rebind("run/child").ok(sh(connect))
		b.rebind("another").denied(connect)
		assert.Equal(t, "lo\n", b.ok(sh(`tail -n +3 /proc/net/dev | cut -d: -f1 | tr -d ' ' | grep -x -e lo -e 'eth.*' -e 'en.*'`)))
		b.denied("touch ~/new")

		b.ok(stopProcessArgs{ID: id})
		assert.Contains(t, b.call(sh(connect)).Failure.Recovery, "set background")
	})
}
