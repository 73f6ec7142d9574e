package store

import (
	"context"
	"regexp"
	"time"

	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/watch"
)

// TriageRunID returns the ID of the run that writes a digest's notification.
func TriageRunID(watchID, digestID string) string { return "triage-" + watchID + "-" + digestID }

// PruneTriage removes the triage runs of one watch that finished before a time,
// as [Store.Prune] would.
func (s *Store) PruneTriage(ctx context.Context, w Watch, before time.Time) error {
	p := pruner{Store: s, Pruning: Pruning{Before: before, Tenant: w.Owner.Tenant, User: w.Owner.User, triageOf: w.Key.ID()}}
	return p.runs(ctx, awaitedBy(w))
}

// digestID keeps the runs of the watch "a" apart from those of "a-b".
var digestID = regexp.MustCompile(`^[0-9a-f]{32}$`)

// prefix starts the key of every run in the scope.
func (scope Pruning) prefix() string {
	if scope.triageOf == "" {
		return ""
	}
	return string(runid.NewKey(scope.Tenant, TriageRunID(scope.triageOf, "")))
}

// awaitedRuns returns the runs whose answers watches have yet to read. A watch
// that found its run gone would start it again.
func (r Reader) awaitedRuns(ctx context.Context) (map[runid.Key]bool, error) {
	watches, err := all(ctx, r, watchFields, selectWatches+`WHERE state <> $1`, watch.Deleted)
	return awaitedBy(watches...), err
}

func awaitedBy(watches ...Watch) map[runid.Key]bool {
	awaited := map[runid.Key]bool{}
	for _, w := range watches {
		if w.Digest != nil && w.Digest.Triage {
			awaited[runid.NewKey(w.Owner.Tenant, TriageRunID(w.Key.ID(), w.Digest.ID))] = true
		}
	}
	return awaited
}
