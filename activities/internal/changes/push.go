package changes

import (
	"context"
	"errors"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/files/clone"
)

// push sends the files in the run's clone to a branch of the repository that it came from.
func (t *task) push(ctx context.Context) error {
	if t.spec.Repository == "" {
		return t.refuse(ctx, "run %s was not started on a repository, so there is nowhere to push", t.run.Key.RunID())
	}
	repository, err := t.worker.Repository(t.run.Identity.Tenant, t.spec.Repository)
	if err != nil {
		return t.refuse(ctx, "%v", err)
	}
	if !repository.Push {
		return t.refuse(ctx, "the workers' operator allows no push to the repository %s: take the run's diff instead", t.spec.Repository)
	}
	if open, err := t.worker.Store.OpenRunsIn(ctx, t.run.Workspace); err != nil {
		return err
	} else if len(open) > 0 {
		return t.refuse(ctx, "run %s is still working in that clone: wait for it, or cancel it", open[0].Root().RunID())
	}
	own, err := t.worker.Clone(ctx, t.run)
	if err != nil {
		return err
	}
	commit, err := own.Push(ctx, repository.Remote, t.commitMessage())
	if errors.Is(err, clone.ErrUnchanged) {
		return t.refuse(ctx, "there is nothing to push: %v", err)
	} else if err != nil {
		return t.fail(ctx, err)
	}
	t.state.Branch, t.state.Commit = own.Branch(), commit
	return t.finish(ctx, nil)
}

// showPush gives the diff of a whole clone, so that a person reviews all that a push would publish.
// That includes what the setup command and the other runs of the session have changed.
func (t *task) showPush(ctx context.Context) error {
	own, err := t.worker.Clone(ctx, t.run)
	if err != nil {
		return err
	}
	diff, nested, err := own.Diff(ctx, t.Patch)
	if err != nil {
		return t.fail(ctx, err)
	}
	t.state.Changes, t.state.Patch = harness.Changes{LeftOut: nested}, diff.Patch
	addFiles(&t.state.Changes, diff.Files)
	return t.finish(ctx, nil)
}
