package store

import (
	"context"
	"regexp"
	"time"

	"github.com/belay/belay/internal/runid"
)

// TriageRunID returns the ID of the run that writes a digest's notification.
func TriageRunID(watchID, digestID string) string { return "triage-" + watchID + "-" + digestID }

// PruneTriage removes the triage runs of one watch that finished before a time,
// as [Store.Prune] would.
func (s *Store) PruneTriage(ctx context.Context, w Watch, before time.Time) error {
	p := pruner{Store: s, Pruning: Pruning{Before: before, Tenant: w.Owner.Tenant, User: w.Owner.User, triageOf: w.Key.ID()}}
	return p.runs(ctx, awaitedBy(w))
}

// digestID matches the end of a triage run's ID. The prefix alone is not enough,
// because the prefix for the watch "a" also matches the runs of the watch "a-b".
var digestID = regexp.MustCompile(`^[0-9a-f]{32}$`)

// prefix returns the text with which the key of every selected run starts.
func (scope Pruning) prefix() string {
	if scope.triageOf == "" {
		return ""
	}
	return string(runid.NewKey(scope.Tenant, TriageRunID(scope.triageOf, "")))
}

// awaitedRuns returns the triage runs whose answers a watch has not read yet. They must
// not be pruned, because the watch would start them again.
func (r Reader) awaitedRuns(ctx context.Context) (map[runid.Key]bool, error) {
	watches, err := r.LiveWatches(ctx)
	return awaitedBy(watches...), err
}

func awaitedBy(watches ...Watch) map[runid.Key]bool {
	awaited := map[runid.Key]bool{}
	for _, w := range watches {
		if w.Digest != nil && w.Digest.Triage {
			awaited[runid.NewKey(w.Owner.Tenant, TriageRunID(w.Key.ID(), w.Digest.ID))] = true
		}
		if w.Judging != nil {
			awaited[runid.NewKey(w.Owner.Tenant, TriageRunID(w.Key.ID(), w.Judging.ID))] = true
		}
	}
	return awaited
}

var triageRunID = regexp.MustCompile(`^triage-.+-[0-9a-f]{32}$`)

// IsTriageRunID reports whether an ID has the form that [TriageRunID] gives.
func IsTriageRunID(id string) bool { return triageRunID.MatchString(id) }
