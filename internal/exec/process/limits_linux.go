package process

import (
	"syscall"
	"time"
)

// The kernel's own limits do not suit a worker in an unprivileged container. It cannot make
// cgroups. RLIMIT_NPROC counts all the processes of a user, and so of every tenant. RLIMIT_AS
// counts address space, of which Go, Java and Node reserve far more than they use. So the
// supervisor measures the command at each poll, and kills it once it is over a limit:
//
//  1. Measuring goes on until the last descendant has gone, because the command's first
//     process may exit and leave the others growing.
//  2. The command runs at the lowest priority. Otherwise hundreds of busy processes would
//     leave the supervisor too little time to count them.
//  3. There is no SIGTERM first. A process can allocate gigabytes in the second that it would get.

// EnforcesLimits says whether [Limits] have any effect on this system.
const EnforcesLimits = true

const (
	lowestPriority = 19
	// After an exact measurement of memory, the next is due in exactPauseFactor times as long as
	// it took, but in maxExactPause at most.
	exactPauseFactor = 10
	maxExactPause    = time.Second
)

// enforce starts to watch the tree, if there are limits.
func (t *tree) enforce(limits Limits) {
	if limits == (Limits{}) {
		return
	}
	_ = syscall.Setpriority(syscall.PRIO_PGRP, t.leader, lowestPriority)
	go func() {
		m := meter{limits: limits}
		for !closedWithin(t.empty, lastPoll) {
			if exceeded := m.exceeded(); exceeded != nil {
				t.exceeded.Store(exceeded)
				t.kill()
				return
			}
		}
	}()
}

// meter compares the supervisor's descendants with their limits.
type meter struct {
	limits Limits
	// overcount is by how much the estimate of memory was too high at the last exact measurement.
	// It is trusted until exactDue, and no longer, because a process that writes to a shared page
	// gets a copy of it without any change in the estimate.
	overcount int64
	exactDue  time.Time
}

// exceeded returns the one limit that the descendants are over, or nil.
func (m *meter) exceeded() *Limits {
	var members []member
	threads := 0
	for p := range descendants() {
		members, threads = append(members, p), threads+p.threads
		if m.limits.Processes > 0 && threads > m.limits.Processes {
			return &Limits{Processes: m.limits.Processes}
		}
	}
	if m.limits.Memory > 0 && m.overMemory(members) {
		return &Limits{Memory: m.limits.Memory}
	}
	return nil
}

// overMemory starts from an estimate that is cheap, but counts a shared page once for each
// process that has it. The exact figure makes the kernel visit every page, so it is read only
// when the estimate is over the limit.
func (m *meter) overMemory(members []member) bool {
	var estimate int64
	for _, p := range members {
		estimate += p.memory
	}
	if time.Now().After(m.exactDue) {
		m.overcount = 0
	}
	if estimate-m.overcount <= m.limits.Memory {
		return false
	}
	started := time.Now()
	exact := exactMemory(members)
	if exact > m.limits.Memory {
		// A process that exits during the measurement leaves its share of each page to the others,
		// and that share can then be counted twice.
		exact = exactMemory(members)
	}
	m.overcount = estimate - exact
	m.exactDue = time.Now().Add(min(exactPauseFactor*time.Since(started), maxExactPause))
	return exact > m.limits.Memory
}

func exactMemory(members []member) (total int64) {
	for _, p := range members {
		total += p.proportionalMemory()
	}
	return total
}
