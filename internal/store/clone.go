package store

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"

	"github.com/belay/belay/internal/runid"
)

// ErrNoRoot means that a run asks for a repository, and its task queue has nowhere to clone it.
var ErrNoRoot = errors.New("a repository needs a fleet whose workers have a workspace root")

// placeClone chooses the workspace of a new root run that asks for a repository. A run that goes on
// with the conversation of another gets that run's, so that it finds the files as they were left.
// A worker that holds the workspace makes the clone when the run begins.
func (tx *Tx) placeClone(ctx context.Context, n *NewRun, base Run) error {
	spec := &n.Spec
	if spec.Repository == "" || n.Key.Depth() > 0 {
		return nil
	}
	earlier, err := OrZero(SpecRecord.Get(ctx, tx.Reader, base.Key))
	if err != nil {
		return err
	}
	spec.Workspace = earlier.Workspace
	if earlier.Repository != spec.Repository || earlier.Ref != spec.Ref {
		holder, err := tx.chooseRoot(ctx, spec.TaskQueue)
		if err != nil {
			return err
		}
		spec.Workspace = holder.Root.Workspace(n.Identity.Tenant, spec.Repository+"-"+runid.New())
	}
	return tx.exec(ctx, `INSERT INTO clones VALUES ($1, $2)`, n.Key, spec.Workspace)
}

// chooseRoot returns any workspace root that has a worker or, if none has, the one that last had.
// A root that keeps tenants apart comes before one that does not.
func (r Reader) chooseRoot(ctx context.Context, taskQueue string) (WorkerPresence, error) {
	records, err := r.RootPresence(ctx, taskQueue)
	if err != nil {
		return WorkerPresence{}, err
	} else if len(records) == 0 {
		return WorkerPresence{}, ErrNoRoot
	}
	records = preferring(records, func(p WorkerPresence) bool { return p.Root.PerTenant() })
	if records[0].Missing() {
		return records[0], nil
	}
	records = slices.DeleteFunc(records, WorkerPresence.Missing)
	return records[rand.N(len(records))], nil
}

// preferring returns the values that meet a condition, or all of them if none does.
func preferring[T any](values []T, meets func(T) bool) []T {
	if !slices.ContainsFunc(values, meets) {
		return values
	}
	return slices.DeleteFunc(values, func(value T) bool { return !meets(value) })
}

// CloneInUse reports whether any stored run works in the clone with the given workspace.
func (r Reader) CloneInUse(ctx context.Context, workspace string) (bool, error) {
	return one(ctx, r, plainColumn[bool], `SELECT EXISTS (SELECT 1 FROM clones WHERE workspace = $1)`, workspace)
}
