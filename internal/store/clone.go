package store

import (
	"context"
	"errors"
	"math/rand/v2"
	"path/filepath"
	"slices"

	"github.com/belay/belay/internal/config/roots"
	"github.com/belay/belay/internal/runid"
)

// ErrNoRoot means that a run asks for a repository, and its task queue has nowhere to clone it.
var ErrNoRoot = errors.New("a repository needs a fleet whose workers have a workspace root that ends in {tenant}")

// placeClone chooses the workspace of a new root run that asks for a repository, and records that the
// run uses that clone. A worker that holds the workspace makes the clone when the run begins.
func (tx *Tx) placeClone(ctx context.Context, n *NewRun, base Run) error {
	spec := &n.Spec
	if n.Key.Depth() > 0 {
		return nil
	} else if spec.Repository == "" {
		// A run that names a clone as its workspace keeps it from being removed too.
		return tx.exec(ctx, `INSERT INTO clones SELECT CAST($1 AS TEXT), workspace FROM clones WHERE workspace = $2 LIMIT 1`, n.Key, spec.Workspace)
	}
	earlier, err := tx.earlierClone(ctx, *spec, base)
	if err == nil {
		spec.Workspace, spec.Ref = earlier.Workspace, earlier.Ref
	} else if errors.Is(err, ErrNotFound) {
		var root roots.Root
		root, err = tx.chooseRoot(ctx, spec.TaskQueue)
		spec.Workspace = filepath.Join(root.Base(), n.Identity.Tenant, spec.Repository+"-"+runid.New())
	}
	if err != nil {
		return err
	}
	return tx.exec(ctx, `INSERT INTO clones VALUES ($1, $2)`, n.Key, spec.Workspace)
}

// earlierClone goes back through a conversation from the run base, and returns the spec of the latest
// run that worked in such a clone as is asked for. The new run then finds the files as they were left.
func (r Reader) earlierClone(ctx context.Context, asked Spec, base Run) (Spec, error) {
	for base.Key != "" {
		earlier, err := SpecRecord.Get(ctx, r, base.Key)
		if err != nil || base.Begun && earlier.Repository == asked.Repository && (asked.Ref == "" || asked.Ref == earlier.Ref) {
			return earlier, err
		}
		if base, err = OrZero(r.Run(ctx, base.Base)); err != nil {
			return Spec{}, err
		}
	}
	return Spec{}, ErrNotFound
}

// chooseRoot returns any workspace root that has a worker or, if none has, the one that last had.
// Only a root that keeps tenants apart may hold clones.
func (r Reader) chooseRoot(ctx context.Context, taskQueue string) (roots.Root, error) {
	records, err := r.RootPresence(ctx, taskQueue)
	records = slices.DeleteFunc(records, func(p WorkerPresence) bool { return !p.Root.PerTenant() })
	switch {
	case err != nil:
		return "", err
	case len(records) == 0:
		return "", ErrNoRoot
	}
	up := slices.DeleteFunc(slices.Clone(records), WorkerPresence.Missing)
	if len(up) == 0 {
		return records[0].Root, nil
	}
	return up[rand.N(len(up))].Root, nil
}

// RunsInClone counts the stored root runs that work in the clone with the given workspace.
func (r Reader) RunsInClone(ctx context.Context, workspace string) (int, error) {
	return one(ctx, r, plainColumn[int], `SELECT COUNT(*) FROM clones WHERE workspace = $1`, workspace)
}
