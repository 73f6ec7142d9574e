package doctor

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"go.temporal.io/api/taskqueue/v1"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/terminal"
	"github.com/belay/belay/internal/health"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/watch"
)

// findings returns what a check finds, one line for each.
func findings(check func(*doctor)) string {
	d := &doctor{app: &app.App{Terminal: terminal.New(nil, io.Discard, io.Discard)}}
	check(d)
	var lines []string
	for _, f := range d.findings {
		lines = append(lines, fmt.Sprintf("%s %s: %s; %s", f.Status, f.Check, f.Detail, f.Fix))
	}
	return strings.Join(lines, "\n")
}

func TestWorkersThatDifferAreNamed(t *testing.T) {
	for want, change := range map[string]func(*store.Worker){
		"^ok deploy: every worker has the version v1,[^\n]*$":             func(*store.Worker) {},
		"^warning deploy: .*versions differ: v1 on 1@a; v2 on 2@b;.*$":    func(w *store.Worker) { w.Version = "v2" },
		"^warning deploy: the harness coder differs: .*missing on 2@b.*$": func(w *store.Worker) { w.Harnesses = nil },
		"^warning deploy: .*form abc on 1@a; form def on 2@b":             func(w *store.Worker) { w.Harnesses = map[string]string{"coder": "def"} },
		"^warning deploy: the setting sandbox differs":                    func(w *store.Worker) { w.Settings = map[string]string{"sandbox": "x"} },
		"^warning deploy: .*programs differ":                              func(w *store.Worker) { w.SettingsDigest = "other" },
		"\nwarning commands: .* 2@b; set command_limits":                  func(w *store.Worker) { w.UnlimitedCommands = true },
	} {
		first := store.Worker{Name: "1@a", Version: "v1", Harnesses: map[string]string{"coder": "abc"}}
		second := first
		second.Name = "2@b"
		change(&second)
		assert.Regexp(t, want, findings(func(d *doctor) { d.compareWorkers([]store.Worker{first, second}, nil) }))
	}
}

func TestOnlyALivePollerWithNoRecordCountsAsAnEarlierRelease(t *testing.T) {
	poller := func(identity string, ago time.Duration) *taskqueue.PollerInfo {
		return &taskqueue.PollerInfo{Identity: identity, LastAccessTime: timestamppb.New(time.Now().Add(-ago))}
	}
	pollers := []*taskqueue.PollerInfo{poller("1@a@", 0), poller("2@b@", 0), poller("3@c@", time.Hour), poller("custom", 0)}
	assert.Equal(t, []string{"2@b"}, unrecorded(pollers, []store.Worker{{Name: "1@a"}}))
}

func TestAServerThatCanLoseAnEffectOrBreakAStatementGetsAWarning(t *testing.T) {
	for want, server := range map[string]store.Server{
		"^ok commits.*no standby; $":                      {},
		"^ok commits.*wait for a standby":                 {Standbys: 1, WaitsForStandby: true},
		"^warning commits.*synchronous_standby_names":     {Standbys: 1},
		"^warning commits.*not synced":                    {SynchronousCommit: "off"},
		"\nwarning pooler.*add default_query_exec_mode=c": {Pooled: true, PreparesStatements: true},
		"\nok pooler": {Pooled: true},
	} {
		assert.Regexp(t, want, findings(func(d *doctor) { d.checkServer(server) }))
	}
}

func TestWorkThatIsHeldUpIsShownWithItsTenant(t *testing.T) {
	recent := health.Report{Pending: []store.PendingRequests{{Tenant: "a", Count: 1, Oldest: time.Now()}}, Quotas: []health.QuotaUse{{Share: 0.5}}}
	assert.Regexp(t, "^ok runs[^\n]*$", findings(func(d *doctor) { d.checkHealth(recent) }))

	got := findings(func(d *doctor) {
		d.checkHealth(health.Report{
			Paused:         map[string]health.ByTenant{"bad_key": {"b": 2, "a": 1}},
			Pending:        []store.PendingRequests{{Tenant: "c", Count: 1, Oldest: time.Now().Add(-50 * time.Hour)}},
			UnknownEffects: health.ByTenant{"d": 1}, FailingWatches: []watch.Status{{Tenant: "e", ID: "mail"}},
			Quotas: []health.QuotaUse{{Tenant: "f", User: "ada", Limit: "cost_per_day", Share: 0.95}},
		})
	})
	assert.Regexp(t, `^warning runs: 3 runs are paused, with the reason bad_key.* for a, b
warning runs: .*2 days ago.* for c
warning runs: 1 effect has .* for d
warning watches: .*e/mail.*
warning quotas: .*f/ada cost_per_day \(95%\)`, got)
}
