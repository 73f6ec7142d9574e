package runenv

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/config/roots"
	"github.com/belay/belay/internal/files/clone"
	"github.com/belay/belay/internal/store"
)

// Repository is a belay.Repository that has been validated.
type Repository struct {
	clone.Remote
	Tenants, Refs []string
	Push          bool
}

// Repository returns a repository that the operator lets a tenant use. The error is the same for
// one that does not exist and for another tenant's.
func (w *Worker) Repository(tenant, name string) (Repository, error) {
	if w.Confinement != nil {
		r := w.Confinement.Repositories[name]
		if slices.Contains(r.Tenants, tenant) || slices.Contains(r.Tenants, budgets.Each) {
			return r, nil
		}
	}
	return Repository{}, fmt.Errorf("the workers offer no repository %q to the tenant %s", name, tenant)
}

// resolveRef returns the ref to clone, which is empty for the repository's default branch.
func (r Repository) resolveRef(asked string) (string, error) {
	switch {
	case asked == "" && len(r.Refs) == 0:
		return "", nil
	case asked == "" && clone.CheckRef(r.Refs[0]) == nil:
		return r.Refs[0], nil
	case len(r.Refs) == 0:
		return "", errors.New("only its default branch is offered: leave the ref out")
	}
	for _, pattern := range r.Refs {
		if matches, _ := path.Match(pattern, asked); matches && asked != "" {
			return asked, nil
		}
	}
	return "", fmt.Errorf("name a ref that matches %s", strings.Join(r.Refs, " or "))
}

// Clone returns the clone that a run works in. The run must have asked for a repository, and the
// worker must hold its workspace.
func (w *Worker) Clone(ctx context.Context, run store.Run) (clone.Clone, error) {
	root, _ := w.HeldRoot(run)
	storage, err := storageIn(ctx, w.Store, privateFolder(root), clonesFolder)
	return clone.Clone{Workspace: run.Workspace, Storage: storage}, err
}

// createClone makes the workspace of a root run that is about to begin, if it has asked for a repository.
func (w *Worker) createClone(ctx context.Context, a *step.Attempt) error {
	run := a.Run
	if run.Begun || run.Key.Depth() > 0 {
		return nil
	}
	spec, err := store.SpecRecord.Get(ctx, w.Store.Reader, run.Key)
	if err != nil || spec.Repository == "" {
		return err
	}
	repository, err := w.Repository(run.Identity.Tenant, spec.Repository)
	if err != nil {
		return w.PauseIfUnable(ctx, a, Lacking(step.Invalid("%v", err)))
	}
	ref, err := repository.resolveRef(spec.Ref)
	if err != nil {
		return w.PauseIfUnable(ctx, a, Lacking(step.Invalid("repository %s: %v", spec.Repository, err)))
	}
	own, err := w.Clone(ctx, run)
	if err != nil {
		return err
	}
	switch err := own.Create(ctx, repository.Remote, ref); {
	case err == nil || ctx.Err() != nil:
		return err
	case errors.Is(err, clone.ErrNoRef) && ref == "":
		return step.Invalid("repository %s has no commit on its default branch", spec.Repository)
	case errors.Is(err, clone.ErrNoRef):
		return step.Invalid("repository %s has no branch or tag %q", spec.Repository, ref)
	default:
		ending := step.Invalid("repository %s could not be cloned: %v", spec.Repository, err)
		return w.PauseIfUnable(ctx, a, &unable{pauseReason: harness.PauseToolUnavailable, ending: ending})
	}
}

// sweepClones removes the clones in a root that no stored run works in.
func (w *Worker) sweepClones(ctx context.Context, root roots.Root) error {
	storage, err := storageIn(ctx, w.Store, root.Private(), clonesFolder)
	if err != nil {
		return err
	}
	return clone.Sweep(storage, func(workspace string) (bool, error) {
		runs, err := w.Store.RunsInClone(ctx, workspace)
		return runs > 0, err
	})
}
