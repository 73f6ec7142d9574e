package process

import (
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/testkit/testenv"
)

func python(t *testing.T) string {
	const path = "/usr/bin/python3"
	if _, err := os.Stat(path); err != nil {
		testenv.Missing(t, path)
	}
	return path
}

// The test's process does not adopt orphans, so it is in the position of a supervisor on macOS.
func TestATreeIsNotEmptyWhileItsProcessGroupHasAnOrphan(t *testing.T) {
	input, release, err := os.Pipe()
	require.NoError(t, err)
	defer input.Close()
	defer release.Close()
	// The leader's child leaves the group and collects the grandchild, which stays in it. In a
	// container, nothing else may do that.
	const program = `
import os
if os.fork() == 0:
    if os.fork() == 0: os.read(0, 1)
    else: os.setsid(); os.wait()`
	leader, err := syscall.ForkExec(python(t), []string{python(t), "-c", program}, &syscall.ProcAttr{
		Files: []uintptr{input.Fd()}, Sys: &syscall.SysProcAttr{Setsid: true},
	})
	require.NoError(t, err)
	tree := &tree{leader: leader, exited: make(chan struct{}), empty: make(chan struct{})}
	go tree.reap()

	<-tree.exited
	require.False(t, closedWithin(tree.empty, 200*time.Millisecond))
	require.NoError(t, release.Close())
	require.True(t, closedWithin(tree.empty, time.Minute))
}
