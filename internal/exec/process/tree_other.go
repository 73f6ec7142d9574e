//go:build !linux

package process

import "syscall"

// EnforcesLimits says whether [Limits] have any effect on this system.
const EnforcesLimits = false

func (t *tree) enforce(Limits) {}

func adoptOrphans() error { return nil }

// signalAll reaches the command's process group. Only Linux can follow a process
// that leaves it.
func (t *tree) signalAll(signal syscall.Signal) { _ = syscall.Kill(-t.leader, signal) }
