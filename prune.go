package belay

import (
	"context"
	"time"

	"github.com/belay/belay/internal/store"
)

// PruneOptions selects what [Client.Prune] removes.
type PruneOptions struct {
	// OlderThan is how long ago a run must have finished. It must be positive.
	OlderThan time.Duration
	// AllTenants reaches past the client's own tenant and user.
	AllTenants bool
	// DryRun counts what would be removed, and changes nothing.
	DryRun bool
}

// Pruned counts what [Client.Prune] removed.
type Pruned struct {
	// Runs counts root runs. Their children go with them.
	Runs int `json:"runs"`
	// Kept counts the old runs whose transcripts later runs go on from. They
	// lose their events but the last; see [GapError].
	Kept          int   `json:"kept"`
	Sessions      int   `json:"sessions"`
	Events        int64 `json:"events"`
	Artifacts     int   `json:"artifacts"`
	ArtifactBytes int64 `json:"artifact_bytes"`
}

// Prune removes finished runs past an age, with their events, effects and
// artifacts, but nothing that a newer run or a fork needs. A session expires with
// its last run. The ID of a removed run can be started again.
//
// It uses only the store, and is safe beside running work. If it fails, the counts
// say how far it came. For a regular sweep, see [WorkerOptions.Retention].
func (c *Client) Prune(ctx context.Context, options PruneOptions) (Pruned, error) {
	if options.OlderThan <= 0 {
		return Pruned{}, invalid("the age must be more than zero, not %s", options.OlderThan)
	}
	scope := store.Pruning{Before: store.Now().Add(-options.OlderThan), DryRun: options.DryRun}
	if !options.AllTenants {
		scope.Tenant, scope.User = c.tenant, c.user
	}
	pruned, err := c.store.Prune(ctx, scope)
	return Pruned(pruned), err
}
