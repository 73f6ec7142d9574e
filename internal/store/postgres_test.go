package store_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/testkit/storetest"
)

// fillPool makes the store open several connections.
func fillPool(t *testing.T, s *store.Store) {
	var all, begun sync.WaitGroup
	begun.Add(4)
	for range 4 {
		all.Go(func() {
			assert.NoError(t, s.Update(t.Context(), func(*store.Tx) error {
				begun.Done()
				begun.Wait()
				return nil
			}))
		})
	}
	all.Wait()
}

func TestOneRefusalMovesTheWholePoolOffADemotedServer(t *testing.T) {
	t.Parallel()
	ctx, pair := t.Context(), storetest.StartPair(t)
	database := pair.Database(t)
	writer, prober := storetest.Open(t, database), storetest.Open(t, database)
	fillPool(t, writer)
	fillPool(t, prober)
	require.NoError(t, writer.PutQueuePrivacy(ctx, "before", true))
	server, err := writer.Server(ctx)
	require.NoError(t, err)
	assert.Equal(t, store.Server{Fsync: "off", SynchronousCommit: "on", Standbys: 1, WaitsForStandby: true, PreparesStatements: true}, server)

	pair.SwitchOver(t)
	require.ErrorContains(t, writer.PutQueuePrivacy(ctx, "after", true), "25006")
	require.NoError(t, writer.PutQueuePrivacy(ctx, "after", true))
	require.ErrorIs(t, prober.Ping(ctx), store.ErrReadOnly)
	for _, queue := range []string{"before", "after", "after", "after", "after"} {
		private, err := prober.QueueIsPrivate(ctx, queue)
		require.NoError(t, err, "no connection reads from the old server")
		assert.True(t, private)
	}
	assert.NoError(t, prober.Ping(ctx))
}

func TestAPrimaryThatHasLostItsSynchronousStandbyFailsThePingUntilItMayCommitAlone(t *testing.T) {
	t.Parallel()
	pair := storetest.StartPair(t)
	s := storetest.Open(t, pair.Database(t))
	pair.Standby.Crash(t)
	require.Eventually(t, func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		return errors.Is(s.Ping(ctx), store.ErrCommitsHang)
	}, time.Minute, time.Millisecond)
	pair.Primary.Set(t, "synchronous_standby_names", "")
	assert.NoError(t, s.Ping(t.Context()))
}

func TestAStandbyIsOpenedOnlyOnRequest(t *testing.T) {
	t.Parallel()
	server := storetest.StartPostgres(t)
	database := server.Database(t)
	storetest.Open(t, database)
	server.Set(t, "default_transaction_read_only", "on")
	_, err := store.Open(t.Context(), database)
	require.ErrorIs(t, err, store.ErrReadOnly)

	reader := storetest.Open(t, database+"&target_session_attrs=any")
	_, err = reader.Workers(t.Context())
	assert.NoError(t, err)
	assert.ErrorIs(t, reader.Ping(t.Context()), store.ErrReadOnly)
}

func TestManyProcessesMigrateThroughAPoolerAndLeaveNothingOnItsConnections(t *testing.T) {
	t.Parallel()
	server := storetest.StartPostgres(t)
	direct := server.Database(t)
	pooled := storetest.StartPooler(t, server).URL(direct)
	var opening sync.WaitGroup
	for i := range 8 { // That is twice as many as the pooler has connections.
		opening.Go(func() {
			s, err := store.Open(t.Context(), pooled+"&"+store.PoolerSetting)
			if assert.NoError(t, err) {
				defer s.Close()
				assert.NoError(t, s.PutQueuePrivacy(t.Context(), fmt.Sprint(i), true))
			}
		})
	}
	opening.Wait()
	assert.Zero(t, storetest.Value[int](t, storetest.Connect(t, direct), `SELECT COUNT(*) FROM pg_locks WHERE locktype = 'advisory'`))
	other := storetest.Connect(t, pooled+"&"+store.PoolerSetting)
	for range 4 {
		assert.Equal(t, "0", storetest.Value[string](t, other, `SHOW idle_in_transaction_session_timeout`))
	}
	described, err := storetest.Open(t, pooled+"&"+store.PoolerSetting).Server(t.Context())
	require.NoError(t, err)
	assert.True(t, described.Pooled)
	assert.False(t, described.PreparesStatements)

	// Without the setting, a statement soon lands on a connection that has not prepared it, or already has.
	for tries := 0; err == nil; tries++ {
		require.Less(t, tries, 20)
		var s *store.Store
		if s, err = store.Open(t.Context(), pooled); err == nil {
			err = s.PutQueuePrivacy(t.Context(), "queue", true)
			require.NoError(t, s.Close())
		}
	}
	assert.ErrorContains(t, err, "add "+store.PoolerSetting)
}

func TestALeaseHasOneHolderUntilItLapsesOrIsReleased(t *testing.T) {
	t.Parallel()
	storetest.Each(t, func(t *testing.T, database func(testing.TB) string) {
		s := storetest.Open(t, database(t))
		takes := func(holder string, length time.Duration) bool {
			held, err := s.TakeLease(t.Context(), "job", holder, length)
			require.NoError(t, err)
			return held
		}
		assert.True(t, takes("a", time.Hour))
		require.NoError(t, s.ReleaseLease(t.Context(), "job", "b"))
		assert.False(t, takes("b", time.Hour))
		assert.True(t, takes("a", -time.Second))
		assert.True(t, takes("b", time.Hour))
		require.NoError(t, s.ReleaseLease(t.Context(), "job", "b"))
		assert.True(t, takes("a", time.Hour))
	})
}
