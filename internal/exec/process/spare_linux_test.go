package process

import (
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheNextCommandRunsUnderTheSpareOrWithoutItIfThatHasDied(t *testing.T) {
	spool := Spool{Dir: t.TempDir()}
	supervisorOf := func(key string) string {
		result, err := spool.Run(t.Context(), key, Command{Args: []string{"/bin/sh", "-c", "printf $PPID"}, Timeout: time.Minute}, io.Discard)
		require.NoError(t, err)
		require.Equal(t, Exited, result.Ending, result.Error)
		return result.Output
	}
	awaitSpare := func() (s *spare) {
		require.Eventually(t, func() bool {
			found, ok := spares.Load(uintptr(0))
			s, _ = found.(*spare)
			return ok
		}, time.Minute, time.Millisecond)
		return s
	}
	supervisorOf("first")
	waiting := fmt.Sprint(awaitSpare().process.Pid)
	assert.Equal(t, waiting, supervisorOf("second"))

	dead := awaitSpare().process
	require.NoError(t, dead.Kill())
	_, err := dead.Wait()
	require.NoError(t, err)
	assert.NotEqual(t, fmt.Sprint(dead.Pid), supervisorOf("third"))

	// The test of orphans waits for every child of this process.
	if last := awaitSpare(); spares.CompareAndDelete(uintptr(0), last) {
		last.dismiss()
	}
}
