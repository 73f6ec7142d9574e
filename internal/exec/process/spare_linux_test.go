package process

import (
	"fmt"
	"io"
	"os"
	"runtime/pprof"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// shellOutput runs a script, and then waits until the spare for the next one has been started.
func shellOutput(t *testing.T, script string) string {
	result, err := Spool{Dir: t.TempDir()}.Run(t.Context(), "key", Command{Args: []string{"/bin/sh", "-c", script}, Timeout: time.Minute}, io.Discard)
	require.NoError(t, err)
	require.Equal(t, Exited, result.Ending, result.Error)
	awaitNoGoroutine(t, "process.useSpare")
	return strings.TrimSpace(result.Output)
}

// awaitNoGoroutine waits until no goroutine is in a function, or was created by it.
func awaitNoGoroutine(t *testing.T, function string) {
	require.Eventually(t, func() bool {
		var stacks strings.Builder
		return pprof.Lookup("goroutine").WriteTo(&stacks, 2) == nil && !strings.Contains(stacks.String(), function)
	}, time.Minute, time.Millisecond)
}

// dismissSpares closes the sockets of the spares and of the spawner, as the caller's exit would,
// and waits until those processes have ended.
func dismissSpares(t *testing.T) {
	awaitNoGoroutine(t, "process.useSpare")
	for _, socket := range spares.Range {
		require.NoError(t, socket.(*os.File).Close())
	}
	spares.Clear()
	spawner.Lock()
	defer spawner.Unlock()
	if spawner.socket != nil {
		require.NoError(t, spawner.socket.Close())
		spawner.socket = nil
	}
	awaitNoGoroutine(t, "process.askSpawner")
}

func TestCommandsRunUnderSparesAndOutlastTheDeathOfASpareOrTheSpawner(t *testing.T) {
	dismissSpares(t)
	defer dismissSpares(t)
	parentOfSupervisor := func() int {
		pid, err := strconv.Atoi(shellOutput(t, "read _ _ _ parent _ </proc/$PPID/stat; echo $parent"))
		require.NoError(t, err)
		return pid
	}
	assert.Equal(t, os.Getpid(), parentOfSupervisor())
	firstSpawner := parentOfSupervisor()
	require.NotEqual(t, os.Getpid(), firstSpawner)

	for _, socket := range spares.Range {
		require.NoError(t, syscall.Shutdown(int(socket.(*os.File).Fd()), syscall.SHUT_RDWR))
	}
	require.NoError(t, syscall.Kill(firstSpawner, syscall.SIGKILL))
	awaitNoGoroutine(t, "process.askSpawner")
	assert.Equal(t, os.Getpid(), parentOfSupervisor())
	assert.NotContains(t, []int{os.Getpid(), firstSpawner}, parentOfSupervisor())
}

func TestACommandDoesNotInheritTheWorkersOpenFiles(t *testing.T) {
	dismissSpares(t)
	defer dismissSpares(t) // The test of a tree's orphans waits for every child of this process.
	inheritable, err := unix.FcntlInt(os.Stderr.Fd(), unix.F_DUPFD, 100)
	require.NoError(t, err)
	defer unix.Close(inheritable)
	for range 2 { // The second runs under a spare.
		assert.Equal(t, "closed", shellOutput(t, fmt.Sprintf("test -e /proc/self/fd/%d || echo closed", inheritable)))
	}
}
