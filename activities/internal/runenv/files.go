package runenv

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/internal/config/roots"
	"github.com/belay/belay/internal/files/checkpoint"
	"github.com/belay/belay/internal/files/worktree"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/store"
)

// This file says where a run's files are on the worker: its worktree and its checkpoints.

const worktreesFolder = "worktrees"

// WorktreeNames returns the names of the worktrees in a worker's state folder.
func WorktreeNames(stateDir string) []string {
	return worktree.Names(filepath.Join(stateDir, worktreesFolder))
}

// Worktree returns the worktree that a run works in. The spec must name one.
func (w *Worker) Worktree(spec store.Spec) (own worktree.Worktree) {
	source := spec.Workspace
	for _, name := range spec.Worktrees {
		// A child's worktree comes from its parent's, for as long as that exists.
		if own.Name != "" && own.Exists() {
			source = own.Workspace()
		}
		own = worktree.Worktree{Name: name, Storage: filepath.Join(w.StateDir, worktreesFolder), Source: source}
	}
	return own
}

// folder returns the folder that a run's tools work in.
func (w *Worker) folder(spec store.Spec) string {
	if len(spec.Worktrees) == 0 {
		return spec.Workspace
	}
	return w.Worktree(spec).Workspace()
}

func (w *Worker) createWorktree(ctx context.Context, spec store.Spec) error {
	if !spec.OwnWorktree {
		return nil
	}
	err := w.Worktree(spec).Create(ctx)
	if err != nil && ctx.Err() == nil {
		return step.Invalid("the run's worktree cannot be made: %v", err)
	}
	return err
}

// HasFiles reports whether this worker can reach a run's workspace.
func (w *Worker) HasFiles(run store.Run) bool {
	if w.Confinement == nil {
		return run.Workspace != ""
	}
	root, held := w.HeldRoot(run)
	return held && root.Holds(run.Identity.Tenant, run.Workspace)
}

// Checkpoints returns the checkpoints of the folder that a run works in. Those of a workspace
// root are kept in the root, because all the workers that list it must see the same ones.
func (w *Worker) Checkpoints(ctx context.Context, run store.Run, spec store.Spec) (checkpoint.Folder, error) {
	dir := w.StateDir
	if root, held := w.HeldRoot(run); held {
		dir = privateFolder(root)
	}
	storage, err := storageIn(ctx, w.Store, dir, checkpointsFolder)
	skip := []string{w.StateDir, dir}
	if w.Environments != "" {
		skip = append(skip, filepath.Dir(string(w.Environments)))
	}
	return checkpoint.Folder{Path: w.folder(spec), Storage: storage, Skip: skip, Owner: string(run.Key.Root())}, err
}

// privateFolder creates the folder in a root where Belay keeps its own files. If that fails, so
// does whatever uses the folder, which then says why.
func privateFolder(root roots.Root) string {
	dir := root.Private()
	if os.Mkdir(dir, 0o700) == nil {
		_ = os.WriteFile(filepath.Join(dir, ".gitignore"), []byte("*\n"), 0o600)
	}
	return dir
}

const checkpointsFolder, clonesFolder = "checkpoints", "clones"

// storageIn returns where one kind of files is kept. Each store has a folder of its own, because
// a sweep removes whatever its store does not know.
func storageIn(ctx context.Context, s *store.Store, dir, kind string) (string, error) {
	id, err := s.ID(ctx)
	return filepath.Join(dir, kind, id), err
}

// SweepFiles removes the checkpoints and the clones of the runs that are no longer in the store.
func (w *Worker) SweepFiles(ctx context.Context) error {
	err := SweepCheckpoints(ctx, w.Store, w.StateDir, w.Roots()...)
	for _, root := range w.Roots() {
		err = errors.Join(err, w.sweepClones(ctx, root))
	}
	return err
}

// SweepCheckpoints removes the checkpoints of the runs that are no longer in the store.
func SweepCheckpoints(ctx context.Context, s *store.Store, stateDir string, workspaces ...roots.Root) error {
	exists := func(owner string) (bool, error) {
		run, err := store.OrZero(s.Run(ctx, runid.Key(owner)))
		return run.Key != "", err
	}
	dirs := []string{stateDir}
	for _, root := range workspaces {
		dirs = append(dirs, root.Private())
	}
	var errs []error
	for _, dir := range dirs {
		if _, err := os.Stat(filepath.Join(dir, checkpointsFolder)); err != nil {
			continue
		}
		storage, err := storageIn(ctx, s, dir, checkpointsFolder)
		if err == nil {
			err = checkpoint.Sweep(ctx, storage, exists)
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}
