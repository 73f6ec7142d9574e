package belay

import (
	"context"
	"time"

	"github.com/belay/belay/activities"
	"github.com/belay/belay/internal/store"
)

// PruneOptions selects what [Client.Prune] removes.
type PruneOptions struct {
	// OlderThan is how long ago a run must have finished. It must be positive.
	OlderThan time.Duration
	// AllTenants removes the runs of every tenant and user, not only the client's own.
	AllTenants bool
	// DryRun counts what would be removed, and changes nothing.
	DryRun bool
}

// Pruned counts what [Client.Prune] removed.
type Pruned struct {
	// Runs counts the root runs. Their children are removed with them.
	Runs int `json:"runs"`
	// Kept counts the old runs that were not removed, because a later run continues
	// their conversation. All their events but the last are removed; see [GapError].
	Kept          int   `json:"kept"`
	Sessions      int   `json:"sessions"`
	Events        int64 `json:"events"`
	Artifacts     int   `json:"artifacts"`
	ArtifactBytes int64 `json:"artifact_bytes"`
}

// Prune removes the runs that finished longer ago than a given age, with their events,
// effects, artifacts and checkpoints. It keeps whatever a newer run or a fork still needs, and
// a run whose worktree is neither merged nor discarded. A session is removed with its last run.
// The ID of a removed run can be used again.
//
// Prune needs no worker, and is safe to call while runs are working. If it fails,
// the counts say what it had already removed. To prune regularly, set
// [WorkerOptions.Retention].
func (c *Client) Prune(ctx context.Context, options PruneOptions) (Pruned, error) {
	if options.OlderThan <= 0 {
		return Pruned{}, invalid("the age must be more than zero, not %s", options.OlderThan)
	}
	scope := store.Pruning{Before: store.Now().Add(-options.OlderThan), DryRun: options.DryRun}
	if !options.AllTenants {
		scope.Tenant, scope.User = c.tenant, c.user
	}
	if c.home != "" {
		scope.Worktrees = activities.WorktreeNames(c.home)
	}
	pruned, err := c.store.Prune(ctx, scope)
	// In a fleet, each worker removes the checkpoints that it holds.
	if err == nil && c.home != "" && !options.DryRun {
		err = activities.SweepCheckpoints(ctx, c.store, c.home)
	}
	return Pruned(pruned), err
}
