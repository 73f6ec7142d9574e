package process

import (
	"bytes"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// adoptOrphans keeps processes that detach themselves among the supervisor's
// descendants.
func adoptOrphans() error {
	return os.NewSyscallError("become a subreaper", unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
}

func (t *tree) signal(signal syscall.Signal) {
	select {
	case <-t.empty:
		return
	default:
	}
	self := os.Getpid()
	if self == 1 { // in a PID namespace of its own, which holds only the command
		_ = syscall.Kill(-1, signal)
		return
	}
	children := childrenByParent()
	for queue := children[self]; len(queue) > 0; queue = queue[1:] {
		pid := queue[0]
		_ = syscall.Kill(pid, signal)
		queue = append(queue, children[pid]...)
	}
}

func childrenByParent() map[int][]int {
	children := map[int][]int{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		// "pid (name) state parent …", and the name may hold anything.
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
		if fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:]); len(fields) > 1 {
			parent, _ := strconv.Atoi(string(fields[1]))
			children[parent] = append(children[parent], pid)
		}
	}
	return children
}
