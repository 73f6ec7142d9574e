package workspace

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/exec/sandbox"
	"github.com/belay/belay/internal/testkit/testenv"
)

// These commands use a fixed amount, and end by themselves, even if no limit stops them.
const (
	useMemory    = `/usr/bin/python3 -c 'import time; data = b"x" * (80 << 20); time.sleep(30)'`
	useProcesses = "for i in $(seq 16); do sleep 30 & done; wait"
)

func limited(_ *Workspace, env *harness.Env) {
	env.CommandLimits = harness.CommandLimits{Memory: 64 << 20, Processes: 16}
}

func TestLimitsHoldWithEverySandbox(t *testing.T) {
	testenv.Program(t, "/usr/bin/python3")
	check := func(t *testing.T, b *bench) {
		family, alive := b.family()
		call := b.prepare(sh("echo begun; " + family + useMemory))
		out, err := call.run(t.Context())
		require.NoError(t, err)
		require.False(t, alive())
		require.Contains(t, out.Text, "begun\n")
		require.NotNil(t, out.Failure)
		require.Equal(t, harness.FailCommandLimit, out.Failure.Kind)
		require.Contains(t, out.Failure.Message, "limit of 64 MiB of memory")

		recovered, err := call.reconcile(t.Context())
		require.NoError(t, err)
		require.Equal(t, out.Failure, recovered.Failure)

		require.Contains(t, b.call(sh(useProcesses)).Failure.Message, "limit of 16 processes")
		require.Equal(t, "19\n", b.ok(sh("until [ $(nice) = 19 ] || [ $SECONDS -gt 30 ]; do sleep 0.02; done; nice")))
	}
	t.Run("off", func(t *testing.T) { check(t, newBench(t, limited, sandboxOff)) })
	onEachSystem(t, func(t *testing.T, _ sandbox.Report, _ string) { check(t, newBench(t, limited)) })
}

func TestABackgroundProcessHasItsOwnLimits(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "/usr/bin/python3")
	b := newBench(t, limited)
	_, id := b.background(gate + useMemory)
	require.Equal(t, harness.FailCommandLimit, b.call(sh(useProcesses)).Failure.Kind)
	require.Equal(t, "[process "+id+" is running]", b.ok(readProcessArgs{ID: id}))

	b.put("go", "")
	out := b.call(readProcessArgs{ID: id, WaitSeconds: maxWaitSeconds}) // The command has the lowest priority.
	require.NotNil(t, out.Failure, out.Text)
	require.Contains(t, out.Failure.Message, "limit of 64 MiB of memory")
}
