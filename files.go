package belay

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/google/uuid"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
)

// The methods in this file work on a run's files. A worker on the run's task queue does the work,
// and finishes it even if the caller goes away. Only the run's owner may call them.

// DiffOptions selects what [Run.Diff] returns.
type DiffOptions struct {
	// To, if set, leaves out the calls that ended after this event.
	To int64
	// Stat leaves out the patch.
	Stat bool
}

// Diff is what a run has changed.
type Diff struct {
	harness.Changes
	// Patch is a unified diff that "git apply" takes. Its paths start at the top of the
	// workspace's repository, if it is in one.
	Patch []byte `json:"-"`
}

// Diff returns what the run and its children have changed in the run's folder, whether or not
// it has been undone since. What somebody else changed between the run's calls is not part of it.
//
// For as long as a run's own worktree exists, the whole diff is that of its branch instead: what
// [Run.Merge] would bring in. For a run on a repository, it is what its branch would hold after [Run.Push].
func (r *Run) Diff(ctx context.Context, options DiffOptions) (Diff, error) {
	done, err := r.doFileTask(ctx, wire.FileTask{Action: wire.Diff, To: options.To, Patch: !options.Stat})
	return Diff{Changes: done.Changes, Patch: done.Patch}, err
}

// UndoOptions selects what [Run.Undo] reverts.
type UndoOptions struct {
	// To, if set, keeps the changes of the calls that had ended by this event.
	To int64
	// Force discards later changes that conflict with the undo. [Run.Redo] brings them back.
	Force bool
}

// Reverted says what an undo or a redo has done.
type Reverted struct {
	// Paths lists the files and links that were written or deleted.
	Paths []string `json:"paths"`
	// Skipped lists the paths that were left alone, because they changed during the undo itself.
	Skipped []string `json:"skipped,omitempty"`
	// LeftOut and Incomplete say what could not be reverted, as in [harness.Changes].
	LeftOut    []string `json:"left_out,omitempty"`
	Incomplete string   `json:"incomplete,omitempty"`
}

// ConflictError means that an undo, a redo or a merge changed nothing, because other changes
// to these paths are in its way.
type ConflictError struct {
	Paths []string
	// Worktree and Into are set for a merge. To resolve the conflict, merge the branch Into in
	// the folder Worktree, and then try again.
	Worktree, Into string
}

func (e *ConflictError) Error() string {
	return "nothing was changed, because other changes conflict in: " + strings.Join(e.Paths, ", ")
}

// Undo reverts the changes of a finished run to its files. It keeps whatever else has changed,
// even in the same file. If it cannot, the error is a [*ConflictError]. Changes that are already
// undone are left as they are. Undo does not touch git's branches or commits.
func (r *Run) Undo(ctx context.Context, options UndoOptions) (Reverted, error) {
	return r.revert(ctx, wire.FileTask{Action: wire.Undo, To: options.To, Force: options.Force})
}

// Redo reverts the run's latest undo that has not been redone, in the way that [Run.Undo] reverts a run.
func (r *Run) Redo(ctx context.Context, force bool) (Reverted, error) {
	return r.revert(ctx, wire.FileTask{Action: wire.Redo, Force: force})
}

// Rewind undoes, or redoes, the run's changes until the files match the conversation that
// [Run.Fork] would take at the same event. Call it just before Fork.
func (r *Run) Rewind(ctx context.Context, at int64, force bool) (Reverted, error) {
	if _, err := r.forkOrigin(ctx, at); err != nil {
		return Reverted{}, err
	}
	to, err := r.client.store.ForkSeq(ctx, r.key, at)
	for err == nil {
		var undos []store.Undo
		undos, err = store.OrZero(store.UndosRecord.Get(ctx, r.client.store.Reader, r.key))
		if err == nil && (len(undos) == 0 || undos[len(undos)-1].To >= to) {
			return r.Undo(ctx, UndoOptions{To: to, Force: force})
		} else if err == nil {
			_, err = r.Redo(ctx, force)
		}
	}
	return Reverted{}, err
}

func (r *Run) revert(ctx context.Context, task wire.FileTask) (Reverted, error) {
	root, err := r.client.store.Run(ctx, r.key.Root())
	if err != nil {
		return Reverted{}, err
	}
	if !root.Status.Finished() {
		return Reverted{}, invalid("run %s has not finished: wait for it, or cancel it", root.Key.RunID())
	}
	done, err := r.doFileTask(ctx, task)
	return Reverted{Paths: append([]string{}, done.Paths...), Skipped: done.Skipped, LeftOut: done.Changes.LeftOut, Incomplete: done.Changes.Incomplete}, err
}

// Merged says what [Run.Merge] has done.
type Merged struct {
	// RunID is the run whose work was merged.
	RunID  string `json:"run_id"`
	Branch string `json:"branch"`
	Into   string `json:"into"`
	// Paths lists the files that changed, relative to the top of the repository.
	Paths []string `json:"paths"`
}

// Merge merges the branch of a finished run's worktree into whatever its workspace has checked
// out, and removes the worktree and the branch. If the branches conflict, it changes nothing, and
// the error is a [*ConflictError].
//
// For a run that made several attempts, Merge and the other methods on files take the best attempt.
func (r *Run) Merge(ctx context.Context) (Merged, error) {
	key, err := r.filesOwner(ctx)
	if err != nil {
		return Merged{}, err
	}
	done, err := r.doFileTask(ctx, wire.FileTask{Action: wire.Merge})
	if err != nil {
		return Merged{}, err
	}
	return Merged{RunID: key.RunID(), Branch: done.Branch, Into: done.Into, Paths: append([]string{}, done.Paths...)}, nil
}

// Discard deletes the worktrees of a finished run and of all its children, with their branches,
// and maps the name of each branch to its last commit, from which git can still restore it.
func (r *Run) Discard(ctx context.Context) (branches map[string]string, err error) {
	done, err := r.doFileTask(ctx, wire.FileTask{Action: wire.Discard, Run: r.key})
	branches = map[string]string{}
	maps.Copy(branches, done.Deleted)
	return branches, err
}

// filesOwner returns the run whose files stand for this run's: its best attempt, or itself.
func (r *Run) filesOwner(ctx context.Context) (runid.Key, error) {
	spec, err := store.SpecRecord.Get(ctx, r.client.store.Reader, r.key)
	switch {
	case err != nil:
		return "", err
	case spec.Workspace == "":
		return "", invalid("run %s has no workspace", r.ID())
	case spec.Attempts == 0:
		return r.key, nil
	}
	attempts, err := store.OrZero(store.AttemptsRecord.Get(ctx, r.client.store.Reader, r.key))
	if err != nil {
		return "", err
	}
	if len(attempts) == 0 || attempts[0].Status != harness.Completed {
		return "", invalid("run %s has no attempt that passed: name the one that you mean, such as %[1]s/attempt-1", r.ID())
	}
	return runid.NewKey(r.key.Tenant(), attempts[0].RunID), nil
}

// doFileTask has a worker do a task, and returns its result.
func (r *Run) doFileTask(ctx context.Context, task wire.FileTask) (done store.FileTask, err error) {
	if err := r.checkOwner(); err != nil {
		return done, err
	}
	if task.Run == "" {
		if task.Run, err = r.filesOwner(ctx); err != nil {
			return done, err
		}
	}
	task.ID = uuid.NewString()
	if err := r.runFilesWorkflow(ctx, task); err != nil {
		return done, err
	}
	record := store.FileTaskRecord(task.ID)
	if done, err = record.Get(ctx, r.client.store.Reader, task.Run); err != nil {
		return done, err
	}
	// If this fails, the record is removed with its run.
	_ = r.client.store.Update(ctx, func(tx *store.Tx) error { return record.Delete(ctx, tx, task.Run) })
	switch {
	case done.Refusal != "":
		return done, invalid("%s", done.Refusal)
	case done.Failure != "" && (task.Action == wire.Merge || task.Action == wire.Push):
		return done, wire.BranchError(done.Failure)
	case done.Failure != "":
		return done, errors.New(done.Failure)
	case len(done.Conflicts) > 0:
		return done, &ConflictError{Paths: done.Conflicts, Worktree: done.Changes.Worktree, Into: done.Into}
	}
	return done, nil
}

func (r *Run) runFilesWorkflow(ctx context.Context, task wire.FileTask) error {
	info, err := r.Info(ctx)
	if err != nil {
		return err
	}
	if task.To < 0 || task.To > info.LastSeq {
		return invalid("run %s has the events 1 to %d, and no event %d", r.ID(), info.LastSeq, task.To)
	}
	if err := r.client.checkTemporal(ctx); err != nil {
		return err
	}
	run, err := r.client.store.Run(ctx, task.Run)
	if err != nil {
		return err
	}
	if missing, err := r.client.missingWorker(ctx, run, info.TaskQueue); err != nil {
		return err
	} else if missing != "" {
		return fmt.Errorf("this needs %s, and none is running", missing)
	}
	options := client.StartWorkflowOptions{
		ID: task.WorkflowID(), TaskQueue: info.TaskQueue, Priority: fairShare(r.key.Tenant()), WorkflowExecutionErrorWhenAlreadyStarted: true,
		StaticSummary: fmt.Sprintf("Belay: %s for the files of a run", task.Action),
	}
	for {
		started, err := r.client.temporal.ExecuteWorkflow(ctx, options, wire.FilesWorkflow, task)
		if _, busy := errors.AsType[*serviceerror.WorkflowExecutionAlreadyStarted](err); busy {
			// An earlier task on the same files comes first, however it ends.
			_ = r.client.temporal.GetWorkflow(ctx, options.ID, "").Get(ctx, nil)
			continue
		} else if err != nil {
			return err
		}
		return started.Get(ctx, nil)
	}
}
