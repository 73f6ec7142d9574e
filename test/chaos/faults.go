package chaos

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"
)

// Kind is what goes wrong.
type Kind string

// The kinds of fault.
const (
	KillWorker   Kind = "kill a worker"
	KillServer   Kind = "kill the server"
	FreezeWorker Kind = "freeze a worker"
	KillHost     Kind = "kill the host"
	FreezeHost   Kind = "freeze the host"
	CutStore     Kind = "cut off the store"
	Stall        Kind = "stall the stream"
	CutStream    Kind = "cut the stream"
	Answer429    Kind = "answer 429"
	Answer500    Kind = "answer 500"
)

// Moment is the point in a run's work at which a fault is injected.
type Moment string

// The moments. A journal commit is one that moves an effect to another state.
const (
	AnyTime             Moment = "at any time"
	ForASpell           Moment = "for a long spell"
	AfterEffect         Moment = "just after an effect"
	AfterDigest         Moment = "just after a digest"
	AtNotice            Moment = "at a notice"
	AfterNotice         Moment = "just after a notice"
	MidCommand          Moment = "in mid-command"
	AfterCommand        Moment = "just after a command"
	MidUndo             Moment = "during an undo"
	AtRequest           Moment = "at a model request"
	MidStream           Moment = "in mid-stream"
	AtQuery             Moment = "at a query"
	MidTransaction      Moment = "in a transaction"
	BeforeCommit        Moment = "before a commit"
	AfterCommit         Moment = "after a commit"
	BeforeJournalCommit Moment = "before a journal commit"
	AfterJournalCommit  Moment = "after a journal commit"
)

// Fault is something to inject.
type Fault struct {
	Kind Kind
	At   Moment
}

// Mix says how often each fault occurs, in relation to the others.
type Mix []struct {
	Fault
	share int
}

// FleetMix holds the faults of a fleet. Those that stop all work for several seconds are the rarest.
var FleetMix = Mix{
	{Fault{KillWorker, AnyTime}, 20},
	{Fault{KillWorker, AfterEffect}, 40},
	{Fault{KillWorker, AfterDigest}, 5},
	{Fault{KillWorker, AfterNotice}, 8},
	{Fault{KillWorker, MidStream}, 17},
	{Fault{KillWorker, AfterCommit}, 20},
	{Fault{KillWorker, AfterJournalCommit}, 20},
	{Fault{FreezeWorker, AnyTime}, 7},
	{Fault{FreezeWorker, AfterEffect}, 15},
	{Fault{FreezeWorker, AfterDigest}, 3},
	{Fault{FreezeWorker, AfterNotice}, 3},
	{Fault{FreezeWorker, MidStream}, 15},
	{Fault{FreezeWorker, MidTransaction}, 7},
	{Fault{FreezeWorker, AfterJournalCommit}, 15},
	{Fault{KillServer, AnyTime}, 5},
	{Fault{KillServer, AfterEffect}, 5},
	{Fault{CutStore, AtQuery}, 110},
	{Fault{CutStore, BeforeCommit}, 90},
	{Fault{CutStore, AfterCommit}, 135},
	{Fault{CutStore, BeforeJournalCommit}, 50},
	{Fault{CutStore, AfterJournalCommit}, 60},
	{Fault{Stall, AtRequest}, 70},
	{Fault{CutStream, AtRequest}, 100},
	{Fault{Answer429, AtRequest}, 80},
	{Fault{Answer429, AtNotice}, 10},
	{Fault{Answer500, AtRequest}, 90},
}

// HostMix holds the faults of a local host.
var HostMix = Mix{
	{Fault{KillHost, AnyTime}, 3},
	{Fault{KillHost, MidStream}, 1},
	{Fault{KillHost, MidCommand}, 4},
	{Fault{KillHost, AfterCommand}, 3},
	{Fault{KillHost, MidUndo}, 2},
	{Fault{KillHost, AfterNotice}, 1},
	{Fault{FreezeHost, AnyTime}, 2},
	{Fault{FreezeHost, MidCommand}, 2},
}

// Draw returns n faults in an order that the seed decides. It takes one of each
// fault in the mix, and draws the rest according to their shares.
func (mix Mix) Draw(seed uint64, n int) []Fault {
	random := rand.New(rand.NewPCG(seed, 0))
	var faults, pool []Fault
	for _, entry := range mix {
		faults, pool = append(faults, entry.Fault), append(pool, slices.Repeat([]Fault{entry.Fault}, entry.share)...)
	}
	for len(faults) < n {
		faults = append(faults, pool[random.IntN(len(pool))])
	}
	random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
	return faults[:n]
}

const (
	// A short freeze is longer than the heartbeat timeout, an effect's lease and a
	// workflow task's timeout. A long freeze is also longer than the timeouts of a
	// watch's activity and of an idle transaction.
	shortFreeze, longFreeze = 4 * time.Second, 33 * time.Second
	freezesPerLong          = 25
	// hostFreeze is longer than the local host's heartbeat timeout.
	hostFreeze = 6 * time.Second
)

// maxSkipped is how many occurrences of a moment a fault may skip. These moments come
// in bursts, and every fault would otherwise land on the first of a burst.
var maxSkipped = map[Moment]int{AtQuery: 30, MidTransaction: 5, BeforeCommit: 3, AfterCommit: 3}

// injector injects one fault at a time. The fake servers and proxies that the workers
// talk to report each moment to it, and delay their answer until the fault has been
// injected.
type injector struct {
	// A local host is both the server and the only worker.
	server  *process
	workers []*process
	// maxPause is the longest pause before a fault.
	maxPause time.Duration

	mu     sync.Mutex
	armed  Fault
	struck chan struct{}
	// skip is how many more occurrences of its moment the armed fault will skip.
	skip     int
	injected map[Fault]int
	freezes  int
}

// inject injects the faults in order. Their consequences overlap, because it does not
// wait for a worker to restart or for a run to recover. runSpell injects the spells.
func (in *injector) inject(ctx context.Context, seed uint64, faults []Fault, live func() bool, runSpell func(context.Context, Kind)) {
	random := rand.New(rand.NewPCG(seed, 1))
	for _, fault := range faults {
		pause, victim := time.Duration(random.Int64N(int64(in.maxPause))), random.IntN(len(in.workers))
		// Wait until another worker could take over, if there is one. Otherwise a freeze
		// would only be a delay.
		if !sleep(ctx, pause) || !await(ctx, func() bool { return in.server.up() && in.healthy() >= min(2, len(in.workers)) }) {
			return
		}
		if fault.At == ForASpell {
			runSpell(ctx, fault.Kind)
			in.mu.Lock()
			in.injected[fault]++
			in.mu.Unlock()
			continue
		}
		struck := make(chan struct{})
		in.mu.Lock()
		in.armed, in.struck, in.skip = fault, struck, random.IntN(1+maxSkipped[fault.At])
		in.mu.Unlock()
		for fault.At == AnyTime && (!live() || in.reach(in.workers[victim], AnyTime) == "") && sleep(ctx, pollInterval) {
			victim = (victim + 1) % len(in.workers)
		}
		select {
		case <-struck:
		case <-ctx.Done():
		}
	}
}

func (in *injector) healthy() (n int) {
	for _, worker := range in.workers {
		if worker.up() {
			n++
		}
	}
	return n
}

// reach reports that a worker is at the given moments. A nil worker means the client.
// It returns the kind of fault that is due there, or "" if there is none. reach itself
// kills or freezes a process, and the caller must inject any other kind of fault.
func (in *injector) reach(worker *process, moments ...Moment) Kind {
	in.mu.Lock()
	defer in.mu.Unlock()
	fault := in.armed
	if !slices.Contains(moments, fault.At) || worker == nil && (fault.Kind != CutStore || fault.At == AtQuery) || worker != nil && !worker.up() {
		return ""
	}
	in.skip--
	if in.skip >= 0 {
		return ""
	}
	switch fault.Kind {
	case KillServer:
		in.server.kill()
	case KillWorker, KillHost:
		worker.kill()
	case FreezeHost:
		worker.freeze(hostFreeze)
	case FreezeWorker:
		in.freezes++
		if in.freezes%freezesPerLong == 0 {
			worker.freeze(longFreeze)
		} else {
			worker.freeze(shortFreeze)
		}
	}
	in.armed = Fault{}
	in.injected[fault]++
	close(in.struck)
	return fault.Kind
}

// disarm cancels the armed fault.
func (in *injector) disarm() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.armed = Fault{}
}

// interruptions returns [check.Record.Interruptions].
func (in *injector) interruptions() (n int) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for fault, times := range in.injected {
		if fault.At == ForASpell {
			n += 2 * len(in.workers) * times // A spell restarts each worker up to twice.
		} else if slices.Contains([]Kind{KillWorker, FreezeWorker, KillHost, FreezeHost}, fault.Kind) {
			n += times
		}
	}
	return n
}
