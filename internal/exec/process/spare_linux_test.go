package process

import (
	"fmt"
	"io"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheNextCommandRunsUnderTheSpareOrWithoutItIfThatHasDied(t *testing.T) {
	spool := Spool{Dir: t.TempDir()}
	parentOfSupervisor := func(key string) (pid int) {
		command := Command{Args: []string{"/bin/sh", "-c", "read _ _ _ parent _ </proc/$PPID/stat; echo $parent"}, Timeout: time.Minute}
		result, err := spool.Run(t.Context(), key, command, io.Discard)
		require.NoError(t, err)
		require.Equal(t, Exited, result.Ending, result.Error)
		_, err = fmt.Sscan(result.Output, &pid)
		require.NoError(t, err)
		return pid
	}
	awaitSpare := func() (socket *os.File) {
		require.Eventually(t, func() bool {
			for _, found := range spares.Range {
				socket = found.(*os.File)
			}
			return socket != nil
		}, time.Minute, time.Millisecond)
		return socket
	}
	parentOfSupervisor("first")
	awaitSpare()
	firstSpawner := parentOfSupervisor("second")
	require.NotEqual(t, os.Getpid(), firstSpawner)

	require.NoError(t, syscall.Shutdown(int(awaitSpare().Fd()), syscall.SHUT_RDWR))
	require.NoError(t, syscall.Kill(firstSpawner, syscall.SIGKILL))
	require.Eventually(t, func() bool { return syscall.Kill(firstSpawner, 0) != nil }, time.Minute, time.Millisecond)
	assert.Equal(t, os.Getpid(), parentOfSupervisor("third"))
	awaitSpare()
	secondSpawner := parentOfSupervisor("fourth")
	require.NotContains(t, []int{os.Getpid(), firstSpawner}, secondSpawner)

	// The spawner ends with its caller. The test of orphans, which waits for every child of this process, needs that too.
	require.NoError(t, awaitSpare().Close())
	spares.Clear()
	spawner.Lock()
	defer spawner.Unlock()
	require.NoError(t, spawner.socket.Close())
	require.Eventually(t, func() bool { return syscall.Kill(secondSpawner, 0) != nil }, time.Minute, time.Millisecond)
}
