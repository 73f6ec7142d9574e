package chaos

import (
	"maps"
	"slices"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/test/chaos/check"
)

// Feature is something that must have happened in a trial for one of the rules to mean anything.
type Feature string

const (
	pauses          Feature = "pauses for an outage"
	compactions     Feature = "compactions"
	plans           Feature = "plans"
	continuations   Feature = "graphs continued after a planned failure"
	mails           Feature = "mails for each watch"
	scheduledTimes  Feature = "scheduled times"
	callers         Feature = "workflows that called belay.Execute"
	retriedCallers  Feature = "such workflows that were retried"
	queuedRuns      Feature = "runs held up by a quota of runs at once"
	meteredRuns     Feature = "runs held up by a quota of tokens"
	awaitedRequests Feature = "requests left open until their notice came"
	awaitedPauses   Feature = "pauses left alone until their notice came"
	repeatedNotices Feature = "notices sent again to the idempotent webhook"

	undoneFolders      Feature = "changed folders that were diffed and undone"
	processes          Feature = "background processes"
	cancelledShellJobs Feature = "cancelled jobs that had changed their folder"
)

// FleetFeatures and HostFeatures list what a full trial of each kind must exercise.
var (
	FleetFeatures = []Feature{
		pauses, compactions, plans, continuations, mails, scheduledTimes, callers, retriedCallers,
		queuedRuns, meteredRuns, awaitedRequests, awaitedPauses, repeatedNotices,
	}
	HostFeatures = []Feature{undoneFolders, processes, cancelledShellJobs}
)

// Exercised counts how often the trial had each feature.
func (r Report) Exercised() map[Feature]int {
	n := map[Feature]int{compactions: r.count("context.compacted"), plans: r.count("plan.revised"), mails: len(r.Record.Mail)}
	for _, event := range r.events() {
		if event.Type == "run.paused" && event.Data.Reason != harness.PauseQuota {
			n[pauses]++
		}
	}
	for _, schedule := range r.Record.Schedules {
		n[scheduledTimes] += len(schedule.Times())
	}
	for _, route := range r.Record.Routes {
		seen := map[string]bool{}
		for _, notice := range route.Notices {
			if seen[notice.Key] && route.Idempotent {
				n[repeatedNotices]++
			}
			seen[notice.Key] = true
		}
	}
	for _, job := range r.Record.Jobs {
		for feature, had := range featuresOf(job) {
			if had {
				n[feature]++
			}
		}
	}
	return n
}

func featuresOf(job check.Job) map[Feature]bool {
	hasEvent := func(eventType, reason string) bool {
		return slices.ContainsFunc(job.Events, func(e check.Event) bool { return e.Type == eventType && e.Data.Reason == reason })
	}
	awaited := func(event string) bool {
		return slices.ContainsFunc(job.Awaited, func(s check.Subject) bool { return s.Event == event })
	}
	w, heldUp := job.Workspace, hasEvent("run.paused", harness.PauseQuota)
	changed := w != nil && !maps.Equal(w.Before, w.After)
	return map[Feature]bool{
		continuations:      job.Continuation != nil,
		callers:            job.Caller != nil,
		retriedCallers:     job.Caller != nil && job.Caller.Attempts > 1,
		queuedRuns:         heldUp && job.Quota.RunsAtOnce > 0,
		meteredRuns:        heldUp && job.Quota.TokensPerDay > 0,
		awaitedRequests:    awaited("waiting"),
		awaitedPauses:      awaited("paused"),
		undoneFolders:      changed,
		processes:          w != nil && w.Process != nil && w.Process.Starts > 0,
		cancelledShellJobs: changed && hasEvent("run.finished", harness.ReasonCancelled),
	}
}
