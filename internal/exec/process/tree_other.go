//go:build !linux

package process

import "syscall"

func adoptOrphans() error { return nil }

// signal reaches the command's process group. Only Linux can follow a process
// that leaves it.
func (t *tree) signal(signal syscall.Signal) { _ = syscall.Kill(-t.leader, signal) }
