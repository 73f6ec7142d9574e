package testenv

import (
	"cmp"
	"os/exec"
	"syscall"
	"testing"
)

// AtExit runs a command when the test ends. Unlike t.Cleanup, it works even if the
// test's process is killed or times out. It returns the ID of the process group in
// which the command will run.
func AtExit(t testing.TB, command *exec.Cmd) (group int) {
	t.Helper()
	// The pipe closes when this process ends, whatever ends it.
	janitor := exec.Command("sh", append([]string{"-c", `trap '' HUP; read -r _; exec "$@"`, "sh", command.Path}, command.Args[1:]...)...)
	janitor.Dir, janitor.Env = command.Dir, command.Env
	janitor.SysProcAttr = cmp.Or(command.SysProcAttr, &syscall.SysProcAttr{})
	janitor.SysProcAttr.Setpgid = true
	pipe, err := janitor.StdinPipe()
	if err == nil {
		err = janitor.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = pipe.Close()
		_ = janitor.Wait()
	})
	return janitor.Process.Pid
}

// ProcessGroup returns the ID of a new process group, whose members are killed
// when the test ends, in whatever way.
func ProcessGroup(t testing.TB) int {
	t.Helper()
	return AtExit(t, exec.Command("sh", "-c", "kill -KILL 0"))
}
