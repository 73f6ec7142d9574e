package suspend

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const childVariable = "SUSPEND_TEST_CHILD"

// TestMain makes the test binary a process that postpones its suspension until it reads
// a line, when it is run as one.
func TestMain(m *testing.M) {
	if os.Getenv(childVariable) == "" {
		os.Exit(m.Run())
	}
	Handle()
	for lines := bufio.NewScanner(os.Stdin); ; {
		done := Postpone()
		fmt.Println("postponed")
		if !lines.Scan() {
			return
		}
		done()
	}
}

func TestCtrlZWaitsForTheEndOfASection(t *testing.T) {
	child := exec.Command(os.Args[0])
	child.Env, child.SysProcAttr = []string{childVariable + "=1"}, &syscall.SysProcAttr{Setpgid: true}
	stdin, err := child.StdinPipe()
	require.NoError(t, err)
	stdout, err := child.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, child.Start())
	defer func() { _, _ = child.Process.Kill(), child.Wait() }()
	suspended := func() bool {
		var status syscall.WaitStatus
		pid, _ := syscall.Wait4(child.Process.Pid, &status, syscall.WUNTRACED|syscall.WNOHANG, nil)
		return pid > 0 && !status.Exited() && !status.Signaled()
	}

	lines := bufio.NewScanner(stdout)
	for range 2 {
		require.True(t, lines.Scan())
		require.NoError(t, child.Process.Signal(syscall.SIGTSTP))
		require.Never(t, suspended, 500*time.Millisecond, 10*time.Millisecond)
		_, err = fmt.Fprintln(stdin)
		require.NoError(t, err)
		require.Eventually(t, suspended, time.Minute, 10*time.Millisecond)
		require.NoError(t, child.Process.Signal(syscall.SIGCONT))
	}
}
