package changes

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/belay/belay/activities/internal/runenv"
	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/exec/git"
	"github.com/belay/belay/internal/files/checkpoint"
	"github.com/belay/belay/internal/files/worktree"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/text/clip"
)

const maxSubjectBytes = 72

// files is the folder that a run works in, with the checkpoints that the run and its
// descendants have taken there.
type files struct {
	worker *runenv.Worker
	run    store.Run
	spec   store.Spec
	folder checkpoint.Folder
	calls  []store.CallCheckpoints
	// elsewhere maps the names of the other worktrees in which descendants have made calls to
	// the runs that they belong to.
	elsewhere map[string]runid.Key
}

func open(ctx context.Context, w *runenv.Worker, run store.Run) (f files, err error) {
	f = files{worker: w, run: run}
	if f.spec, err = store.SpecRecord.Get(ctx, w.Store.Reader, run.Key); err != nil {
		return f, err
	}
	if f.calls, err = w.Store.Checkpoints(ctx, run.Key); err != nil {
		return f, err
	}
	f.elsewhere = map[string]runid.Key{}
	for _, c := range f.calls {
		if owner, known := f.elsewhere[c.Worktree]; !known || c.Run.Depth() < owner.Depth() {
			f.elsewhere[c.Worktree] = c.Run
		}
	}
	delete(f.elsewhere, f.spec.WorktreeName())
	f.calls = slices.DeleteFunc(f.calls, func(c store.CallCheckpoints) bool { return c.Worktree != f.spec.WorktreeName() })
	if len(f.calls) > 0 {
		f.folder, err = w.Checkpoints(ctx, run, f.spec)
	}
	return f, err
}

// selection is the calls that ended in a range of events.
type selection struct {
	spans   []checkpoint.Span
	leftOut []string
	missing string
}

// between selects the calls that ended after one event, and at or before another.
func (f files) between(after, upTo int64) (s selection) {
	for _, c := range f.calls {
		if c.Seq > after && c.Seq <= upTo {
			s.spans, s.leftOut, s.missing = append(s.spans, c.Span), append(s.leftOut, c.LeftOut...), cmp.Or(s.missing, c.Missing)
		}
	}
	return s
}

// allLeftOut joins the paths that checkpoints saw change with those that the calls named.
func (s selection) allLeftOut(seen []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(seen, s.leftOut))))
}

// diff returns what the run changed up to an event. The whole diff of a run whose worktree exists
// is that of its branch, because that is what a merge would bring in.
func (f files) diff(ctx context.Context, upTo int64, withPatch bool) (changes harness.Changes, patch []byte, err error) {
	selected := f.between(0, upTo)
	own, prefix := f.worker.Worktree(f.spec), git.Prefix(f.spec.Workspace)
	inWorktree := own.Name != "" && own.Exists()
	ofBranch := inWorktree && f.spec.OwnWorktree && upTo == math.MaxInt64

	diff, err := f.folder.Diff(ctx, selected.spans, git.DiffOptions{Patch: withPatch && !ofBranch, Prefix: prefix})
	changes = harness.Changes{LeftOut: selected.allLeftOut(diff.LeftOut), Incomplete: selected.missing}
	if inWorktree {
		changes.Worktree, changes.Branch = own.Top(), worktree.Branch(own.Name)
	}
	if ofBranch && err == nil {
		diff.Diff, err = own.Diff(ctx, withPatch)
		for i, file := range diff.Files {
			diff.Files[i].Path, _ = filepath.Rel("/"+prefix, "/"+file.Path) // Both paths are absolute.
		}
	}
	addFiles(&changes, diff.Files)
	for _, child := range f.elsewhere {
		changes.Apart = append(changes.Apart, child.RunID())
	}
	slices.Sort(changes.Apart)
	return changes, diff.Patch, err
}

func addFiles(changes *harness.Changes, files []git.FileDiff) {
	for _, file := range files {
		change := harness.FileChange{Path: file.Path, Kind: "modified", Added: file.Added, Removed: file.Removed, Binary: file.Binary}
		if file.Created {
			change.Kind = "created"
		} else if file.Deleted {
			change.Kind = "deleted"
		}
		changes.Paths = append(changes.Paths, change)
		changes.Size = harness.Size{Files: changes.Files + 1, Added: changes.Added + file.Added, Removed: changes.Removed + file.Removed}
	}
}

// summary returns the changes for the run's result.
func (f files) summary(ctx context.Context) *harness.Changes {
	if f.run.Key.Depth() > 0 && !f.spec.OwnWorktree {
		return nil
	}
	changes, _, err := f.diff(ctx, math.MaxInt64, false)
	if err != nil {
		changes.Incomplete = err.Error()
	}
	if changes.Files == 0 && len(changes.LeftOut)+len(changes.Apart) == 0 && changes.Incomplete == "" && changes.Worktree == "" {
		return nil
	}
	changes.Paths = changes.Paths[:min(len(changes.Paths), harness.MaxListedChanges)]
	changes.LeftOut = changes.LeftOut[:min(len(changes.LeftOut), harness.MaxListedChanges)]
	changes.Apart = changes.Apart[:min(len(changes.Apart), harness.MaxListedChanges)]
	return &changes
}

// EndTurn saves the summary of a run in a fleet, because the worker that finishes the run may
// not have its files.
func EndTurn(ctx context.Context, w *runenv.Worker, a *step.Attempt) error {
	if w.Confinement == nil || !w.HasFiles(a.Run) {
		return nil
	}
	f, err := open(ctx, w, a.Run)
	if err != nil || len(f.calls) == 0 {
		return err
	}
	summary := f.summary(ctx)
	return a.Update(ctx, func(tx *store.RunTx) error { return store.ChangesRecord.Put(ctx, tx.Tx, a.Run.Key, summary) })
}

// Finish completes the record of a run whose commands have been stopped, commits the work in its
// worktree, and returns what it changed.
func Finish(ctx context.Context, w *runenv.Worker, run store.Run) (*harness.Changes, error) {
	if run.Workspace == "" || run.Status.Finished() {
		return nil, nil
	}
	if !w.HasFiles(run) {
		return store.OrZero(store.ChangesRecord.Get(ctx, w.Store.Reader, run.Key))
	}
	f, err := open(ctx, w, run)
	if err != nil {
		return nil, err
	}
	if err := f.endInterrupted(ctx); err != nil {
		return nil, err
	}
	if f.spec.OwnWorktree {
		if failure := w.Worktree(f.spec).Commit(ctx, f.commitMessage()); failure != nil && ctx.Err() == nil {
			err = w.Store.UpdateRun(ctx, run.Key, func(tx *store.RunTx) error {
				if tx.Run.Status.Finished() {
					return nil
				}
				return tx.Warn(ctx, "the run's work is not committed: "+failure.Error())
			})
		}
	}
	summary := f.summary(ctx)
	return summary, cmp.Or(err, context.Cause(ctx))
}

// endInterrupted gives its second checkpoint to each call that was cut short.
func (f files) endInterrupted(ctx context.Context) error {
	for i, c := range f.calls {
		if !isOpen(c) {
			continue
		}
		caller, err := f.worker.Store.Run(ctx, c.Run)
		if err != nil {
			return err
		}
		// A call that is known not to have happened has changed nothing.
		effect, err := store.OrZero(f.worker.Store.Effect(ctx, step.EffectKey(caller, c.CallID)))
		if err != nil {
			return err
		}
		if effect.State == store.Prepared {
			continue
		}
		if c.After, err = f.folder.Take(ctx); ctx.Err() != nil {
			return context.Cause(ctx)
		} else if err != nil {
			c.After, c.Missing = checkpoint.Checkpoint{}, err.Error()
		}
		err = f.worker.Store.UpdateRun(ctx, f.run.Key, func(tx *store.RunTx) error {
			c.Seq++ // It ended at some time after it started.
			return tx.PutCheckpoints(ctx, c)
		})
		if err != nil {
			return err
		}
		f.calls[i] = c
	}
	return nil
}

func (f files) commitMessage() string {
	subject := cmp.Or(strings.TrimSpace(clip.Line(f.run.Title, maxSubjectBytes)), "Changes by an agent")
	return fmt.Sprintf("%s\n\nBelay-Run: %s", subject, f.run.Key.RunID())
}
