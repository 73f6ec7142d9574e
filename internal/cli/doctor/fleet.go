package doctor

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"go.temporal.io/api/taskqueue/v1"

	"github.com/belay/belay/budgets"
	"github.com/belay/belay/internal/health"
	"github.com/belay/belay/internal/store"
)

// These are also the thresholds of the alert rules in deploy/alerts.yaml.
const (
	longWait   = 24 * time.Hour
	nearlyUsed = 0.9
)

const (
	// maxNamed limits each list in a finding.
	maxNamed = 5
	// pollLength is a little longer than one of a worker's polls of Temporal.
	pollLength = 70 * time.Second

	finishTheRoll = "finish the deploy, or give all the workers of the queue the same release and settings"
)

// checkFleet compares the workers of a queue, and looks for work that is held up in any tenant.
func (d *doctor) checkFleet(ctx context.Context, s *store.Store, queue string, pollers []*taskqueue.PollerInfo) {
	d.busy("Looking at the fleet")
	ctx, cancel := context.WithTimeout(ctx, serverTimeout)
	defer cancel()
	known, err := s.Workers(ctx)
	var report health.Report
	if err == nil {
		workers := slices.DeleteFunc(slices.Clone(known), func(w store.Worker) bool { return w.TaskQueue != queue || w.AliveUntil.Before(time.Now()) })
		d.compareWorkers(workers, unrecorded(pollers, known))
		var quotas budgets.Quotas
		if len(workers) > 0 {
			quotas = workers[0].Quotas
		}
		report, err = health.Read(ctx, s, quotas)
	}
	if err != nil {
		d.found("runs", gradeProblem, err.Error(), "check PostgreSQL's load and its log")
		return
	}
	d.checkHealth(report)
}

// defaultIdentity matches the identity that Temporal's SDK gives a worker: PID@HOST@ and more.
var defaultIdentity = regexp.MustCompile(`^(\d+@[^@]*)@`)

// unrecorded returns the workers that poll Temporal and have no record in the store. Those of
// earlier releases make none.
func unrecorded(pollers []*taskqueue.PollerInfo, known []store.Worker) (names []string) {
	for _, poller := range pollers {
		match := defaultIdentity.FindStringSubmatch(poller.GetIdentity())
		if match != nil && time.Since(poller.GetLastAccessTime().AsTime()) < pollLength &&
			!slices.ContainsFunc(known, func(w store.Worker) bool { return w.Name == match[1] }) {
			names = append(names, match[1])
		}
	}
	return names
}

func (d *doctor) compareWorkers(workers []store.Worker, unrecorded []string) {
	before := len(d.findings)
	versions := groupBy(workers, func(w store.Worker) string { return w.Version })
	if len(unrecorded) > 0 {
		versions["an earlier release, or another database,"] = unrecorded
	}
	if len(versions) > 1 || len(unrecorded) > 0 {
		d.found("deploy", gradeWarning, "the workers' versions differ: "+describeGroups(versions), finishTheRoll)
	}
	d.compareDigests(workers, "harness", func(w store.Worker) map[string]string { return w.Harnesses })
	d.compareDigests(workers, "setting", func(w store.Worker) map[string]string { return w.Settings })
	builds := groupBy(workers, func(w store.Worker) string { return fmt.Sprintf("build %.7s", w.SettingsDigest) })
	switch {
	case len(d.findings) > before || len(workers) == 0:
	case len(builds) > 1:
		d.found("deploy", gradeWarning, "the workers' programs differ: "+describeGroups(builds), finishTheRoll)
	default:
		d.found("deploy", gradeOK, fmt.Sprintf("every worker has the version %s, and the same harnesses and settings", workers[0].Version), "")
	}

	if unlimited := groupBy(workers, func(w store.Worker) bool { return w.UnlimitedCommands })[true]; len(unlimited) > 0 {
		d.found("commands", gradeWarning, "one command can use all the memory of "+list(unlimited), "set command_limits in the workers' settings")
	}
}

// compareDigests reports each thing of one kind, such as a harness, that is not the same on all the workers.
func (d *doctor) compareDigests(workers []store.Worker, kind string, digestsOf func(store.Worker) map[string]string) {
	all := map[string]string{}
	for _, w := range workers {
		maps.Copy(all, digestsOf(w))
	}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		forms := groupBy(workers, func(w store.Worker) string {
			if digest := digestsOf(w)[name]; digest != "" {
				return fmt.Sprintf("form %.7s", digest)
			}
			return "missing"
		})
		if len(forms) > 1 {
			d.found("deploy", gradeWarning, fmt.Sprintf("the %s %s differs: %s", kind, name, describeGroups(forms)), finishTheRoll)
		}
	}
}

// groupBy returns the names of the workers that have each value.
func groupBy[K comparable](workers []store.Worker, value func(store.Worker) K) map[K][]string {
	groups := map[K][]string{}
	for _, w := range workers {
		groups[value(w)] = append(groups[value(w)], w.Name)
	}
	return groups
}

func describeGroups(groups map[string][]string) string {
	var parts []string
	for _, value := range slices.Sorted(maps.Keys(groups)) {
		parts = append(parts, value+" on "+list(slices.Sorted(slices.Values(groups[value]))))
	}
	return strings.Join(parts, "; ")
}

// list joins the first few of some names.
func list(names []string) string {
	if more := len(names) - maxNamed; more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:maxNamed], ", "), more)
	}
	return strings.Join(names, ", ")
}

// checkHealth gives only warnings, because new runs still work.
func (d *doctor) checkHealth(r health.Report) {
	before := len(d.findings)
	seeInbox := func(tenants ...string) string { return `see "belay inbox --tenant TENANT" for ` + list(tenants) }
	for _, reason := range slices.Sorted(maps.Keys(r.Paused)) {
		runs := r.Paused[reason]
		d.found("runs", gradeWarning, fmt.Sprintf("%s paused, with the reason %s", english.Plural(runs.Total(), "run is", "runs are"), reason),
			seeInbox(slices.Sorted(maps.Keys(runs))...))
	}
	var late []string
	for _, requests := range r.Pending {
		if time.Since(requests.Oldest) > longWait {
			late = append(late, requests.Tenant)
		}
	}
	if len(late) > 0 {
		d.found("runs", gradeWarning, "the oldest request for a person was made "+humanize.Time(r.Pending[0].Oldest), seeInbox(late...))
	}
	if unknown := r.UnknownEffects; len(unknown) > 0 {
		d.found("runs", gradeWarning, english.Plural(unknown.Total(), "effect has", "effects have")+" an unknown outcome, which a person must decide",
			seeInbox(slices.Sorted(maps.Keys(unknown))...))
	}
	if len(d.findings) == before {
		d.found("runs", gradeOK, "none is paused, has an unknown effect, or has waited a day for a person", "")
	}

	var failing, full []string
	for _, w := range r.FailingWatches {
		failing = append(failing, w.Tenant+"/"+w.ID)
	}
	if len(failing) > 0 {
		d.found("watches", gradeWarning, "these are failing: "+list(failing), `see "belay watch show ID --tenant TENANT"`)
	}
	for _, use := range r.Quotas {
		if use.Share >= nearlyUsed {
			full = append(full, fmt.Sprintf("%s %s (%.0f%%)", strings.TrimSuffix(use.Tenant+"/"+use.User, "/"), use.Limit, 100*use.Share))
		}
	}
	if len(full) > 0 {
		d.found("quotas", gradeWarning, "these are used up, or nearly: "+list(full), `see "belay usage --by user --tenant TENANT", and raise the quota if its use is right`)
	}
}
