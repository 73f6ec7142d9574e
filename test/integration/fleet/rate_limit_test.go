package fleet_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/testkit/storetest"
	"github.com/belay/belay/internal/testkit/temporaltest"
)

func TestCallOverItsProvidersLimitHoldsNoSlotAndNoBudget(t *testing.T) {
	t.Parallel()
	options := belay.WorkerOptions{Providers: temporaltest.Script(replies()), RequestsPerMinute: map[string]int{"scripted": 1}}
	options.Providers["other"] = options.Providers["scripted"]
	options.Temporal.MaxConcurrentActivityExecutionSize = 1
	r := temporaltest.New(t, options)
	assert.Equal(t, harness.Completed, r.Result(r.Begin(belay.Request{Harness: "base"})).Status)

	held := r.Begin(belay.Request{Harness: "base"})
	for it := r.Temporal.GetWorkflowHistory(r.Ctx, info(t, held).WorkflowID, "", true, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); ; {
		require.True(t, it.HasNext(), "the run never waited")
		event, err := it.Next()
		require.NoError(t, err)
		if strings.Contains(string(event.GetUserMetadata().GetSummary().GetData()), "rate limit of scripted") {
			break
		}
	}
	assert.Equal(t, harness.Completed, r.Result(r.Begin(belay.Request{Harness: "base", Model: "other/model"})).Status)
	require.NoError(t, held.Cancel(r.Ctx))
	assert.Equal(t, harness.Cancelled, r.Result(held).Status)
	assert.Zero(t, r.Result(held).Usage)
}

func TestCallsOfAllWorkersTakeTurns(t *testing.T) {
	t.Parallel()
	r := temporaltest.New(t, belay.WorkerOptions{Providers: temporaltest.Script(replies()), RequestsPerMinute: map[string]int{"scripted": 40}})
	r.StartWorker()
	start := time.Now()
	var runs []*belay.Run
	for range 4 {
		runs = append(runs, r.Begin(belay.Request{Harness: "base"}))
	}
	for _, run := range runs {
		assert.Equal(t, harness.Completed, r.Result(run).Status)
	}
	assert.Greater(t, time.Since(start), 3*1500*time.Millisecond-time.Second)
}

func TestTurnsAreEvenlySpacedAndNotSavedUp(t *testing.T) {
	t.Parallel()
	storetest.Each(t, func(t *testing.T, database func(testing.TB) string) {
		s, start := storetest.Open(t, database(t)), store.Now()
		for _, c := range []struct{ asked, given time.Duration }{{0, 0}, {0, 10}, {5, 20}, {100, 100}, {100, 110}} {
			require.NoError(t, s.Update(t.Context(), func(tx *store.Tx) error {
				turn, err := tx.ReserveRateSlot(t.Context(), "p", start.Add(c.asked*time.Minute), 10*time.Minute)
				assert.Equal(t, c.given*time.Minute, turn.Sub(start))
				return err
			}))
		}
	})
}
