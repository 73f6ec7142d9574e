package fleet_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/storetest"
	"github.com/belay/belay/internal/testkit/temporaltest"
	"github.com/belay/belay/model"
)

// spender is a model that uses all the input that Belay estimates, and wants 100 tokens of output.
type spender struct {
	tokens, busy, mostBusy atomic.Int64
}

func (*spender) Capabilities(context.Context, string) (model.Capabilities, error) {
	return model.Capabilities{MaxOutputTokens: 100}, nil
}

func (s *spender) Generate(_ context.Context, req model.Request, _ func(string)) (model.Reply, error) {
	if busy := s.busy.Add(1); busy > s.mostBusy.Load() {
		s.mostBusy.Store(busy)
	}
	defer s.busy.Add(-1)
	time.Sleep(200 * time.Millisecond) // This makes the calls overlap.
	reply := model.Reply{
		Message: model.NewMessage(model.Assistant, "Done."), Stop: model.Complete,
		Usage: &model.Usage{InputTokens: model.EstimateTokens(req), OutputTokens: req.MaxOutputTokens},
	}
	if req.MaxOutputTokens < 100 {
		reply.Stop = model.Length
	}
	s.tokens.Add(int64(reply.Usage.Total()))
	return reply, nil
}

func withQuotas(t *testing.T, database string, quotas ...budgets.Quota) (*temporaltest.Rig, *spender) {
	// A run that pauses just before midnight would go on while the test looks at it.
	if left := time.Until(time.Now().Truncate(24 * time.Hour).Add(24 * time.Hour)); left < 2*time.Minute {
		time.Sleep(left)
	}
	provider := new(spender)
	r := temporaltest.NewOn(t, database, belay.WorkerOptions{Quotas: quotas, Providers: map[string]model.Provider{"scripted": provider}})
	r.StartWorker()
	return r, provider
}

// settle waits until each run has finished or paused, and returns those that have paused.
func settle(t *testing.T, r *temporaltest.Rig, runs ...*belay.Run) (paused []belay.Info) {
	for _, run := range runs {
		for {
			info, err := run.Info(r.Ctx)
			require.NoError(t, err)
			if info.Paused != nil {
				paused = append(paused, info)
				break
			} else if info.Status.Finished() {
				require.Equal(t, harness.Completed, info.Status, info.Result.Error)
				break
			}
			time.Sleep(100 * time.Millisecond)
		}
	}
	return paused
}

func TestAHundredRunsAtOnceStayWithinTheirTenantsQuota(t *testing.T) {
	if testing.Short() {
		t.Skip("it is a test of volume")
	}
	t.Parallel()
	storetest.Each(t, func(t *testing.T, database func(testing.TB) string) {
		const limit = 3000
		r, provider := withQuotas(t, database(t), budgets.Quota{TokensPerDay: new(limit)})
		runs := make([]*belay.Run, 100)
		r.Worker.Stop()
		for i := range runs {
			runs[i] = r.Begin(belay.Request{Harness: "base"})
		}
		r.StartWorker()
		paused := settle(t, r, runs...)

		spent := int(provider.tokens.Load())
		require.LessOrEqual(t, spent, limit)
		require.Greater(t, spent, limit-120, "no more than one call's worth is left unused")
		require.Greater(t, provider.mostBusy.Load(), int64(1))
		usage, err := r.Usage(r.Ctx, belay.UsageOptions{})
		require.NoError(t, err)
		require.Equal(t, spent, usage[0].Total())

		midnight := time.Now().UTC().Truncate(24 * time.Hour).Add(24 * time.Hour)
		require.NotEmpty(t, paused)
		for _, info := range paused {
			require.Equal(t, harness.PauseQuota, info.Paused.Reason)
			require.WithinDuration(t, midnight, info.Paused.RetryAt, time.Minute)
			require.Contains(t, info.Paused.Detail, midnight.Format("until 2006-01-02 15:04 UTC"))
		}
	})
}

func TestAUsersQuotaOnCostLeavesOthersAloneAndUsageOutlivesRuns(t *testing.T) {
	t.Parallel()
	storetest.Each(t, func(t *testing.T, database func(testing.TB) string) {
		r, _ := withQuotas(t, database(t), budgets.Quota{User: budgets.Each, CostPerMonth: new(150 * budgets.Cent)})
		req := belay.Request{
			Harness: "base", Input: "Go.", Model: temporaltest.Scripted,
			Prices: map[string]budgets.Price{temporaltest.Scripted: {Output: 10_000 * budgets.Dollar}}, // A dollar a call.
		}
		start := func(user string) *belay.Run {
			run, err := r.As(r.Tenant, user).Start(r.Ctx, req)
			require.NoError(t, err)
			return run
		}
		require.Empty(t, settle(t, r, start("ada"), start("bob")))
		second := start("ada")
		paused := settle(t, r, second)
		require.Contains(t, paused[0].Paused.Detail, "the user ada has used $1.50 of its quota of $1.50 a month")
		require.Equal(t, 1, paused[0].Paused.RetryAt.Add(time.Minute).UTC().Day())

		req.Prices = nil
		require.Contains(t, r.Result(start("cy")).Error, "has no price")

		require.NoError(t, second.Cancel(r.Ctx))
		r.Result(second)
		pruned, err := r.Prune(r.Ctx, belay.PruneOptions{OlderThan: time.Nanosecond})
		require.NoError(t, err)
		require.Equal(t, 4, pruned.Runs)
		usage, err := r.Usage(r.Ctx, belay.UsageOptions{By: []string{"user", "model", "harness"}, Since: time.Now()})
		require.NoError(t, err)
		require.Len(t, usage, 2)
		usage[0].InputTokens = 0
		require.Equal(t, belay.UsageRow{
			User: "ada", Model: temporaltest.Scripted, Harness: "base", ModelCalls: 1, Usage: model.Usage{OutputTokens: 150}, Cost: 150 * budgets.Cent,
		}, usage[0])
		own, err := r.As(r.Tenant, "bob").Usage(r.Ctx, belay.UsageOptions{})
		require.NoError(t, err)
		require.Equal(t, budgets.Dollar, own[0].Cost)
		foreign, err := r.AsTenant("other").Usage(r.Ctx, belay.UsageOptions{By: []string{"day"}})
		require.NoError(t, err)
		require.Empty(t, foreign)
	})
}

func TestRunsBeyondTheLimitAtOnceWaitTheirTurn(t *testing.T) {
	t.Parallel()
	storetest.Each(t, func(t *testing.T, database func(testing.TB) string) {
		r, provider := withQuotas(t, database(t), budgets.Quota{RunsAtOnce: new(2)})
		runs := make([]*belay.Run, 7)
		for i := range runs {
			runs[i] = r.Begin(belay.Request{Harness: "base"})
		}
		var pauses []harness.Pause
		for _, run := range runs {
			require.Equal(t, harness.Completed, r.Result(run).Status)
			pauses = append(pauses, temporaltest.All[harness.Pause](t, r.Events(run), harness.RunPaused)...)
		}
		require.LessOrEqual(t, provider.mostBusy.Load(), int64(2))
		for _, pause := range pauses {
			require.Contains(t, pause.Detail, "may have 2 runs at once")
		}
	})
}
