package fleet_test

import (
	"cmp"
	"fmt"
	"slices"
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

// A tenant asks for 20 turns at once. After 25 seconds another asks for 3, and a third for one
// whenever its last was granted. A turn comes every 10 seconds.
func TestTenantsShareARateLimitInTurnAndNoTurnIsWasted(t *testing.T) {
	t.Parallel()
	storetest.Each(t, func(t *testing.T, database func(testing.TB) string) {
		type waiter struct {
			tenant string
			turn   store.RateTurn
			wakes  time.Duration
		}
		var (
			s, start = storetest.Open(t, database(t)), store.Now()
			waiters  []*waiter
			order    string
			added    int
		)
		add := func(tenant string, calls int, at time.Duration) {
			for range calls {
				added++
				waiters = append(waiters, &waiter{tenant, store.RateTurn{ID: fmt.Sprintf("%03d", added)}, at})
			}
		}
		add("a", 20, 0)
		add("b", 3, 25*time.Second)
		add("c", 1, 25*time.Second)
		for len(order) < 20 {
			w := slices.MinFunc(waiters, func(x, y *waiter) int { return cmp.Compare(x.wakes, y.wakes) })
			require.NoError(t, s.Update(t.Context(), func(tx *store.Tx) error {
				wait, err := tx.TakeRateTurn(t.Context(), "p", w.tenant, &w.turn, start.Add(w.wakes), 10*time.Second)
				w.wakes += wait
				return err
			}))
			if w.turn.Granted {
				require.Equal(t, time.Duration(len(order))*10*time.Second, w.wakes, "after %s", order)
				order, waiters = order+w.tenant, slices.DeleteFunc(waiters, func(other *waiter) bool { return other == w })
				if w.tenant == "c" {
					add("c", 1, w.wakes)
				}
			}
		}
		assert.Equal(t, "aaaaabcababca", order[:13], "b and c do not wait for the backlog of a, and a still gets its turns")
	})
}
