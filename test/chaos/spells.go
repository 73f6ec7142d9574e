package chaos

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// The kinds of spell. A spell is a fault that lasts long, and affects every worker.
const (
	ProviderOutage Kind = "take the providers away"
	StoreOutage    Kind = "take the store away"
	FailOver       Kind = "fail the store over to its standby"
	LoseKeys       Kind = "restart the workers without keys"
	RollOut        Kind = "roll out a new release"
)

var spells = []Kind{ProviderOutage, StoreOutage, FailOver, LoseKeys, RollOut}

const (
	// pausedTime is how long a spell goes on after it has made a run pause. Paused runs
	// try again several times in that time.
	pausedTime = 20 * time.Second
	// storeOutageTime is longer than every lease and timeout that the workers use.
	storeOutageTime = time.Minute
	// timePerSpell is added to the trial's time limit for each spell.
	timePerSpell = 2 * time.Minute
)

// WithSpells returns the faults with n spells of each kind spread evenly among them.
func WithSpells(faults []Fault, n int) []Fault {
	all, count := slices.Clone(faults), n*len(spells)
	for i := count - 1; i >= 0; i-- {
		all = slices.Insert(all, (i+1)*len(faults)/(count+1), Fault{spells[i%len(spells)], ForASpell})
	}
	return all
}

// runSpell injects a spell, and returns when it is over.
func (t *trial) runSpell(ctx context.Context, kind Kind) {
	workers, release := t.injector.workers, int(t.release.Load())
	pausesBefore := t.pauses.Load()
	awaitPause := func() {
		ctx, cancel := context.WithTimeout(ctx, stuckTimeout)
		defer cancel()
		if !await(ctx, func() bool { return t.pauses.Load() > pausesBefore }) {
			t.violation("no run paused in the spell %q", kind)
		}
	}
	switch kind {
	case ProviderOutage:
		t.provider.away.Store(true)
		awaitPause()
		// A pause must outlast the processes that were there when it began.
		workers[0].kill()
		t.injector.server.kill()
		sleep(ctx, pausedTime)
		t.provider.away.Store(false)
	case StoreOutage:
		t.storeLinks.cutAll()
		sleep(ctx, storeOutageTime)
		t.storeLinks.restore()
	case FailOver:
		t.postgres.FailOver(t)
	case LoseKeys:
		t.redeploy(ctx, workers, release, "")
		awaitPause()
		sleep(ctx, pausedTime)
		t.redeploy(ctx, workers, release, rightKey)
	case RollOut:
		// New jobs ask for a harness that only the first worker has, and its key is wrong.
		t.redeploy(ctx, workers[:1], release+1, wrongKey)
		t.release.Add(1)
		sleep(ctx, pausedTime)
		t.redeploy(ctx, workers, release+1, rightKey)
	}
}

// redeploy stops each of the workers in turn, and starts it with other settings.
func (t *trial) redeploy(ctx context.Context, workers []*process, release int, key string) {
	for _, worker := range workers {
		await(ctx, worker.up)
		worker.restartWith(workerSettings(release, key))
		await(ctx, worker.up)
	}
}

func workerSettings(release int, key string) []string {
	return []string{fmt.Sprint("CHAOS_RELEASE=", release), "CHAOS_KEY=" + key}
}
