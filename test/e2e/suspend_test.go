package e2e

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCommandSuspendedAsItStartsTheHostBlocksNobodyAndGoesOn(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	model := m.script("replies: [{text: Done.}]")
	cmd := m.command(binary, "run", "--model", model, "one")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // A shell does this for each job.
	first := m.launch(cmd)
	m.await("the start of the host", func() bool {
		_, err := os.Stat(filepath.Join(m.home, "host.json"))
		return err == nil
	})
	require.NoError(t, first.cmd.Process.Signal(syscall.SIGTSTP))

	assert.Equal(t, "Done.", m.ok("run", "--model", model, "two"))
	m.ok("stop")
	assert.Equal(t, "Done.", m.ok("run", "--model", model, "three"))

	require.NoError(t, first.cmd.Process.Signal(syscall.SIGCONT))
	assert.Equal(t, "Done.\n", first.wait().exits(0).stdout)
}
