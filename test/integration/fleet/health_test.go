package fleet_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/telemetry"
	"github.com/belay/belay/internal/testkit/mailtest"
	"github.com/belay/belay/internal/testkit/storetest"
	"github.com/belay/belay/internal/testkit/temporaltest"
	"github.com/belay/belay/internal/testkit/testenv"
	"github.com/belay/belay/watch"
	"github.com/belay/belay/watch/webhook"
)

type unreadable struct{ mailtest.Quiet }

func (unreadable) Read(context.Context, watch.Env, string) (watch.Page, error) {
	return watch.Page{}, errors.New("the mailbox is gone")
}

func TestMetricsShowWhatAnOperatorMustActOnUnderTheNamesThatTheAlertsUse(t *testing.T) {
	t.Parallel()
	storetest.Each(t, func(t *testing.T, database func(testing.TB) string) {
		if now := time.Now().UTC(); now.Add(time.Minute).Month() != now.Month() {
			time.Sleep(time.Minute) // Otherwise the month's use could go back to zero during the test.
		}
		pay := harness.NewTool("pay", "Pay.", harness.Process, func(context.Context, struct{}) (string, error) { return "", harness.ErrUncertain })
		r := temporaltest.NewOn(t, database(t), belay.WorkerOptions{
			Providers: temporaltest.Script(replies(call("pay"))), Harnesses: []harness.Definition{{ID: "payer", Abilities: []harness.Ability{pay}}},
			Quotas:  budgets.Quotas{{RunsAtOnce: new(2)}, {User: budgets.Each, TokensPerMonth: new(1_000_000)}},
			Watches: belay.WatchOptions{Adapters: watch.Adapters{Sources: []watch.Source{unreadable{}}}},
		})
		r.Worker.Stop()
		meters, handler, err := telemetry.Prometheus()
		require.NoError(t, err)
		r.Config.Meters = meters
		client, err := belay.Connect(r.Ctx, r.Config)
		require.NoError(t, err)
		t.Cleanup(func() { _ = client.Close() })
		r.Client = client.AsTenant(r.Tenant)
		r.StartWorker()
		var metrics string
		awaitMetrics := func(lines ...string) {
			t.Helper()
			for _, line := range lines {
				eventually(t, "the metrics have "+line, func() bool {
					response := httptest.NewRecorder()
					handler.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/", nil))
					metrics = response.Body.String()
					return regexp.MustCompile(`(?m)^` + line + `$`).MatchString(metrics)
				})
			}
		}
		idle := []string{"belay_requests_pending 0", "belay_requests_oldest_age_seconds 0", "belay_effects_unknown 0", "belay_watches_failing 0"}
		awaitMetrics(idle...)

		asking, unknown := r.Begin(belay.Request{Harness: "payer"}), r.Begin(belay.Request{Harness: "payer"})
		r.Await(asking, harness.ApprovalRequested, 1)
		approval := temporaltest.Data[harness.Request](t, r.Await(unknown, harness.ApprovalRequested, 1))
		require.NoError(t, unknown.Approve(r.Ctx, approval.ID))
		r.Await(unknown, harness.EffectUnknown, 1)
		paused := r.Begin(belay.Request{Harness: "payer"})
		failing, err := r.AddWatch(r.Ctx, watch.Definition{ID: "mail", Source: unreadable{}, Notify: webhook.Destination{URL: mailtest.NewHook(t).URL}})
		require.NoError(t, err)
		_, _ = failing.Poll(r.Ctx) // The failure is what the test wants.
		awaitMetrics(`belay_runs_paused\{belay_pause_reason="quota"\} 1`, "belay_requests_pending 2", `belay_requests_oldest_age_seconds \d{1,3}\.\d+`,
			"belay_effects_unknown 1", "belay_watches_failing 1",
			`belay_quota_used_ratio\{belay_quota_limit="runs_at_once",belay_quota_scope="tenant",belay_tenant="`+r.Tenant+`"\} 1`,
			`belay_quota_used_ratio\{belay_quota_limit="tokens_per_month",belay_quota_scope="user",.*\} (0\.\d+|[\d.]+e-\d+)`)
		for _, name := range regexp.MustCompile(`belay_\w+`).FindAllString(read(filepath.Join(testenv.Root(), "deploy", "alerts.yaml")), -1) {
			assert.Regexp(t, `\b`+name+`\b`, metrics)
		}

		require.NoError(t, failing.Delete(r.Ctx))
		for _, run := range []*belay.Run{paused, asking, unknown} {
			require.NoError(t, run.Cancel(r.Ctx))
			r.Result(run)
		}
		awaitMetrics(idle...)
		assert.NotContains(t, metrics, "belay_runs_paused{")
	})
}
