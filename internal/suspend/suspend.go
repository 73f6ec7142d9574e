// Package suspend keeps Ctrl-Z from suspending this process while it holds a lock that
// other processes need, such as SQLite's write lock. A suspended process keeps its
// locks, so the local host and every other command would wait until it was resumed.
package suspend

import (
	"os"
	"os/signal"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// sections is locked for reading by each call of [Postpone], and for writing while the
// process is being suspended.
var sections sync.RWMutex

// Postpone delays any suspension until done is called. Use it only around brief work,
// and never call it again before calling done. If a suspension is already under way,
// Postpone returns when the process has been resumed.
func Postpone() (done func()) {
	sections.RLock()
	return sections.RUnlock
}

// Possible reports whether Ctrl-Z can suspend this process. If the process is in its session's
// first process group, as under "ssh -t", there is no shell that could resume it. The system
// then ignores the signal.
func Possible() bool {
	session, err := unix.Getsid(0)
	return err == nil && session != syscall.Getpgrp()
}

// Handle takes over SIGTSTP, the signal of Ctrl-Z, for the life of the process. Only a
// program's main function should call it. Without it, [Postpone] has no effect.
func Handle() {
	if !Possible() {
		return
	}
	requests, resumed := make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(requests, syscall.SIGTSTP)
	go func() {
		for range requests {
			sections.Lock()
			signal.Notify(resumed, syscall.SIGCONT)
			// Go cannot give SIGTSTP its default action back, so use SIGSTOP.
			_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP) // A process may signal itself.
			<-resumed
			signal.Stop(resumed)
			sections.Unlock()
			// Drop any Ctrl-Z that was repeated during the wait.
			select {
			case <-requests:
			default:
			}
		}
	}()
}
