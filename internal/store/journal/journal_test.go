package journal_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/store/journal"
	"github.com/belay/belay/internal/testkit/storetest"
)

type effect = journal.Effect[*store.Tx, string]

// world counts what an effect does, and what its owner records.
type world struct {
	store                   *store.Store
	runs, confirms, unknown atomic.Int64
}

func newWorld(t *testing.T) (*world, effect) {
	w := &world{store: storetest.Open(t, storetest.SQLite(t))}
	return w, effect{
		Key: "key", Owner: "owner", Hash: "hash", Note: "note", Lease: 5 * time.Second, Transact: w.store.Update,
		Run:       func(context.Context, string) (string, error) { w.runs.Add(1); return "receipt", nil },
		OnStart:   func(context.Context, *store.Tx) error { return nil },
		OnConfirm: func(context.Context, *store.Tx, string) error { w.confirms.Add(1); return nil },
		OnUnknown: func(context.Context, *store.Tx, error) error { w.unknown.Add(1); return nil },
	}
}

// crash leaves the effect as a worker does that dies while running it.
func (w *world) crash(t *testing.T) {
	require.NoError(t, w.store.Update(t.Context(), func(tx *store.Tx) error {
		return tx.PutEffect(t.Context(), store.Effect{
			Key: "key", Owner: "owner", Hash: "hash", State: store.Executing, Epoch: 1, Note: "earlier", LeaseUntil: time.Now(),
		})
	}))
}

func TestAnEffectRunsOnceHoweverManyAttemptsThereAre(t *testing.T) {
	t.Parallel()
	w, e := newWorld(t)
	var attempts sync.WaitGroup
	for range 8 {
		attempts.Go(func() { assert.NoError(t, e.Perform(t.Context())) })
	}
	attempts.Wait()
	assert.EqualValues(t, 1, w.runs.Load())
	assert.EqualValues(t, 1, w.confirms.Load())

	e.Hash = "other arguments"
	assert.ErrorIs(t, e.Perform(t.Context()), journal.ErrMismatch)
}

func TestASlowEffectKeepsItsLease(t *testing.T) {
	t.Parallel()
	w, e := newWorld(t)
	started := make(chan struct{})
	e.Lease, e.Repeatable = 2*time.Second, true
	e.Run = func(context.Context, string) (string, error) {
		if w.runs.Add(1) == 1 {
			close(started)
			time.Sleep(2 * e.Lease)
		}
		return "receipt", nil
	}
	var first sync.WaitGroup
	first.Go(func() { assert.NoError(t, e.Perform(t.Context())) })
	<-started
	require.NoError(t, e.Perform(t.Context()))
	first.Wait()
	assert.EqualValues(t, 1, w.runs.Load())
}

func TestAfterACrash(t *testing.T) {
	t.Parallel()
	answer := func(err error) func(context.Context, string) (string, error) {
		return func(_ context.Context, note string) (string, error) {
			assert.Equal(t, "earlier", note)
			return "receipt", err
		}
	}
	for name, test := range map[string]struct {
		repeatable bool
		reconcile  func(context.Context, string) (string, error)
		runs       int
		err        error
	}{
		"a repeatable effect runs again":         {repeatable: true, runs: 1},
		"one that happened is confirmed":         {reconcile: answer(nil)},
		"one that did not happen runs":           {reconcile: answer(harness.ErrNotApplied), runs: 1},
		"a look-up that fails is no proof":       {reconcile: answer(errors.New("timeout")), err: journal.ErrUnknown},
		"one that can do neither stays not done": {err: journal.ErrUnknown},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, e := newWorld(t)
			w.crash(t)
			e.Repeatable, e.Reconcile = test.repeatable, test.reconcile
			for range 2 {
				require.ErrorIs(t, e.Perform(t.Context()), test.err)
			}
			assert.EqualValues(t, test.runs, w.runs.Load())
			assert.EqualValues(t, 1, w.confirms.Load()+w.unknown.Load(), "the owner is told once")
		})
	}
}

func TestAnUnknownEffectRunsAgainOnlyWhenToldTo(t *testing.T) {
	t.Parallel()
	for as, runs := range map[harness.Resolution]int{harness.Happened: 0, harness.Skip: 0, harness.Retry: 1} {
		w, e := newWorld(t)
		w.crash(t)
		require.ErrorIs(t, e.Perform(t.Context()), journal.ErrUnknown)
		resolve := func(tx *store.Tx) error { return journal.Resolve(t.Context(), tx, e.Key, as) }
		require.NoError(t, w.store.Update(t.Context(), resolve))
		require.NoError(t, e.Perform(t.Context()))
		assert.EqualValues(t, runs, w.runs.Load(), as)
		assert.Error(t, w.store.Update(t.Context(), resolve), "it is resolved once")
	}
}

func TestALostReplyIsTreatedLikeACrash(t *testing.T) {
	t.Parallel()
	for repeatable, runs := range map[bool]int{false: 1, true: 3} {
		w, e := newWorld(t)
		e.Repeatable = repeatable
		e.Run = func(context.Context, string) (string, error) { w.runs.Add(1); return "", harness.ErrUncertain }
		require.ErrorIs(t, e.Perform(t.Context()), journal.ErrUnknown)
		assert.EqualValues(t, runs, w.runs.Load())
	}
}

func TestAnAttemptThatWasTakenOverCannotWrite(t *testing.T) {
	t.Parallel()
	w, frozen := newWorld(t)
	successor := frozen
	frozen.Run = func(ctx context.Context, _ string) (string, error) {
		// As if this worker had been frozen past its lease.
		w.crash(t)
		require.ErrorIs(t, successor.Perform(ctx), journal.ErrUnknown)
		return "late", nil
	}
	require.ErrorIs(t, frozen.Perform(t.Context()), harness.ErrHandover)
	assert.Zero(t, w.confirms.Load())
}

func TestARunningEffectIsCancelledWhenItsOwnerEnds(t *testing.T) {
	t.Parallel()
	w, e := newWorld(t)
	var ended atomic.Bool
	e.Lease = 200 * time.Millisecond
	e.Transact = func(ctx context.Context, f func(*store.Tx) error) error {
		if ended.Load() {
			return journal.ErrOwnerGone
		}
		return w.store.Update(ctx, f)
	}
	e.Run = func(ctx context.Context, _ string) (string, error) {
		ended.Store(true)
		<-ctx.Done()
		return "", ctx.Err()
	}
	assert.ErrorIs(t, e.Perform(t.Context()), journal.ErrOwnerGone)
}

func TestAStoreFailureAtAnyCommitRepeatsNothingAndLeavesNoDoubt(t *testing.T) {
	t.Parallel()
	for failing := int64(1); failing <= 2; failing++ {
		for _, committed := range []bool{false, true} {
			t.Run(fmt.Sprintf("transaction %d committed %v", failing, committed), func(t *testing.T) {
				t.Parallel()
				w, e := newWorld(t)
				var transactions atomic.Int64
				e.Lease = 2 * time.Second
				e.Transact = func(ctx context.Context, f func(*store.Tx) error) error {
					if transactions.Add(1) != failing {
						return w.store.Update(ctx, f)
					}
					if committed {
						require.NoError(t, w.store.Update(ctx, f))
					}
					return errors.New("connection lost")
				}
				if e.Perform(t.Context()) != nil {
					require.NoError(t, e.Perform(t.Context()))
				}
				assert.EqualValues(t, 1, w.runs.Load())
				assert.EqualValues(t, 1, w.confirms.Load())
			})
		}
	}
}

func TestAnAttemptThatFrozeBeforeItBeganDoesNotBegin(t *testing.T) {
	t.Parallel()
	for _, takenOver := range []bool{false, true} {
		w, frozen := newWorld(t)
		frozen.Lease = time.Second
		frozen.Reconcile = func(context.Context, string) (string, error) { return "", harness.ErrNotApplied }
		successor := frozen
		freeze := sync.OnceFunc(func() {
			if time.Sleep(frozen.Lease); takenOver {
				require.NoError(t, successor.Perform(t.Context()))
			}
		})
		frozen.Transact = func(ctx context.Context, f func(*store.Tx) error) error {
			defer freeze()
			return w.store.Update(ctx, f)
		}
		assert.Equal(t, takenOver, errors.Is(frozen.Perform(t.Context()), harness.ErrHandover))
		assert.EqualValues(t, 1, w.runs.Load())
		assert.EqualValues(t, 1, w.confirms.Load())
	}
}

func TestAnAttemptThatIsWithdrawnWhileFrozenLeavesTheEffectPrepared(t *testing.T) {
	t.Parallel()
	w, e := newWorld(t)
	var withdrawn error
	e.Lease = 400 * time.Millisecond
	e.MayTake = func(context.Context, *store.Tx) error { return withdrawn }
	e.Transact = func(ctx context.Context, f func(*store.Tx) error) error {
		err := w.store.Update(ctx, f)
		if withdrawn == nil { // The worker freezes just after it has taken the effect.
			time.Sleep(e.Lease)
			withdrawn = errors.New("withdrawn")
		}
		return err
	}
	assert.EqualError(t, e.Perform(t.Context()), "withdrawn")
	assert.Zero(t, w.runs.Load())
	stored, err := w.store.Effect(t.Context(), e.Key)
	require.NoError(t, err)
	assert.Equal(t, store.Prepared, stored.State)
}
