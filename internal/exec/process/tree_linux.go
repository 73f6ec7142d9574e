package process

import (
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// adoptOrphans keeps processes that detach themselves among the supervisor's
// descendants.
func adoptOrphans() error {
	return os.NewSyscallError("become a subreaper", unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
}

func (t *tree) signalAll(signal syscall.Signal) {
	if os.Getpid() == 1 { // in a PID namespace of its own, which holds only the command
		_ = syscall.Kill(-1, signal)
		return
	}
	if signal != syscall.SIGKILL {
		// List them first, because a process that exits would move its children out of the walk.
		for _, p := range slices.Collect(descendants()) {
			_ = syscall.Kill(p.pid, signal)
		}
		return
	}
	// A signal to a group also reaches a process that is being forked, so forking cannot outrun
	// it. The command has its own session, and so its groups hold no other process.
	for p := range descendants() {
		if p.group > 1 {
			_ = syscall.Kill(-p.group, signal)
		}
		_ = syscall.Kill(p.pid, signal)
	}
}
