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
	CutStore     Kind = "cut off the store"
	Stall        Kind = "stall the stream"
	CutStream    Kind = "cut the stream"
	Answer429    Kind = "answer 429"
	Answer500    Kind = "answer 500"
)

// Moment is the point in some live work at which a fault strikes.
type Moment string

// The moments. A journal commit is one that moves an effect to another state.
const (
	AnyTime             Moment = "at any time"
	AfterEffect         Moment = "just after an effect"
	AfterDigest         Moment = "just after a digest"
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

// mix gives each fault's share of a thousand. Those that stop all work for
// seconds are the rarest.
var mix = []struct {
	Fault
	share int
}{
	{Fault{KillWorker, AnyTime}, 25},
	{Fault{KillWorker, AfterEffect}, 40},
	{Fault{KillWorker, AfterDigest}, 5},
	{Fault{KillWorker, MidStream}, 20},
	{Fault{KillWorker, AfterCommit}, 20},
	{Fault{KillWorker, AfterJournalCommit}, 20},
	{Fault{FreezeWorker, AnyTime}, 10},
	{Fault{FreezeWorker, AfterEffect}, 15},
	{Fault{FreezeWorker, AfterDigest}, 3},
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
	{Fault{Answer429, AtRequest}, 90},
	{Fault{Answer500, AtRequest}, 90},
}

// Deal returns n faults in an order that the seed decides: one of each, and the
// rest by their shares.
func Deal(seed uint64, n int) []Fault {
	random := rand.New(rand.NewPCG(seed, 0))
	var deck, pool []Fault
	for _, entry := range mix {
		deck, pool = append(deck, entry.Fault), append(pool, slices.Repeat([]Fault{entry.Fault}, entry.share)...)
	}
	for len(deck) < n {
		deck = append(deck, pool[random.IntN(len(pool))])
	}
	random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
	return deck[:n]
}

const (
	// A freeze outlasts the heartbeat timeout, a lease and a workflow task. A long
	// one also outlasts a watch's activity and an idle transaction.
	shortFreeze, longFreeze = 4 * time.Second, 33 * time.Second
	freezesPerLong          = 25
	maxPause                = 150 * time.Millisecond
)

// maxSpared is for the moments that come in bursts, whose first would otherwise
// take every fault.
var maxSpared = map[Moment]int{AtQuery: 30, MidTransaction: 5, BeforeCommit: 3, AfterCommit: 3}

// injector arms one fault at a time. The servers around the workers tell it of
// each moment as it comes, and hold the work there while the fault strikes.
type injector struct {
	server  *process
	workers []*process

	mu     sync.Mutex
	armed  Fault
	struck chan struct{}
	// spare is how many more of its moments the armed fault lets pass.
	spare    int
	injected map[Fault]int
	freezes  int
}

// inject goes through the faults. Their effects overlap: it waits neither for a
// worker to come back nor for any work to recover.
func (in *injector) inject(ctx context.Context, seed uint64, faults []Fault, live func() bool) {
	random := rand.New(rand.NewPCG(seed, 1))
	for _, fault := range faults {
		pause, victim := time.Duration(random.Int64N(int64(maxPause))), random.IntN(len(in.workers))
		// One worker is left to take over, or a freeze would only be a delay.
		if !sleep(ctx, pause) || !await(ctx, func() bool { return in.server.up() && in.healthy() > 1 }) {
			return
		}
		struck := make(chan struct{})
		in.mu.Lock()
		in.armed, in.struck, in.spare = fault, struck, random.IntN(1+maxSpared[fault.At])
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

// reach says that a worker, or with nil the client, is at some moments. It returns
// the kind of fault that strikes there, if any. One that is aimed at a process has
// then been injected, and the caller must inject any other.
func (in *injector) reach(worker *process, moments ...Moment) Kind {
	in.mu.Lock()
	defer in.mu.Unlock()
	fault := in.armed
	if !slices.Contains(moments, fault.At) || worker == nil && (fault.Kind != CutStore || fault.At == AtQuery) || worker != nil && !worker.up() {
		return ""
	}
	if in.spare--; in.spare >= 0 {
		return ""
	}
	switch fault.Kind {
	case KillServer:
		in.server.kill()
	case KillWorker:
		worker.kill()
	case FreezeWorker:
		if in.freezes++; in.freezes%freezesPerLong == 0 {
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

// disarm ends the injecting, and returns the count of each fault.
func (in *injector) disarm() map[Fault]int {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.armed = Fault{}
	return in.injected
}
