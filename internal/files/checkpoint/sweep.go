package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const (
	locksFolder = "locks"
	// ownersFolder has a file for each owner. Its first line is the owner's name, and each
	// other line is a tree that the owner needs.
	ownersFolder = "belay-owners"
	keptRefs     = "refs/kept"
)

// keep records that an owner needs a tree.
func (r repository) keep(owner, tree string) error {
	name := r.path(ownersFolder, digest(owner))
	kept, err := os.ReadFile(name)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if strings.Contains(string(kept), tree) {
		return nil
	}
	addition := "\n" + tree
	if len(kept) == 0 {
		addition = owner + addition
	}
	opened, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = opened.WriteString(addition)
	return errors.Join(err, opened.Sync(), opened.Close())
}

// Sweep removes from storage the checkpoints of the owners that no longer exist.
func Sweep(ctx context.Context, storage string, exists func(owner string) (bool, error)) error {
	entries, err := os.ReadDir(storage)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if entry.IsDir() && len(entry.Name()) == len(digest("")) {
			err = errors.Join(err, repository(filepath.Join(storage, entry.Name())).sweep(ctx, exists))
		}
	}
	return err
}

func (r repository) sweep(ctx context.Context, exists func(owner string) (bool, error)) error {
	unlock, err := r.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	owners, err := os.ReadDir(r.path(ownersFolder))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var needed, gone []string
	for _, owner := range owners {
		name := r.path(ownersFolder, owner.Name())
		kept, err := os.ReadFile(name)
		if err != nil {
			return err
		}
		lines := strings.Split(string(kept), "\n")
		if alive, err := exists(lines[0]); err != nil {
			return err
		} else if alive {
			needed = append(needed, lines[1:]...)
		} else {
			gone = append(gone, name)
		}
	}
	switch len(gone) {
	case len(owners):
		// The folder of owners goes first, so that [repository.create] replaces whatever a crash leaves.
		return errors.Join(os.RemoveAll(r.path(ownersFolder)), os.RemoveAll(string(r)))
	case 0:
		return nil
	}
	if err := r.collectGarbage(ctx, append(needed, r.loadIndex().Tree)); err != nil {
		return err
	}
	for _, name := range gone {
		if err := os.Remove(name); err != nil {
			return err
		}
	}
	return nil
}

// collectGarbage removes every object that is not part of the needed trees.
func (r repository) collectGarbage(ctx context.Context, needed []string) error {
	if err := errors.Join(os.RemoveAll(r.path(keptRefs)), os.RemoveAll(r.path("packed-refs")), os.RemoveAll(r.path(workRef))); err != nil {
		return err
	}
	var updates strings.Builder
	for _, tree := range sortedSet(needed) {
		if len(tree) == len(emptyTree) { // A crash can have cut a line short.
			fmt.Fprintf(&updates, "create %s/%s %[2]s\n", keptRefs, tree)
		}
	}
	if err := r.git().Run(ctx, strings.NewReader(updates.String()), nil, "update-ref", "--stdin"); err != nil {
		return err
	}
	_, err := r.git().Output(ctx, "gc", "--quiet", "--force", "--prune=now")
	return err
}
