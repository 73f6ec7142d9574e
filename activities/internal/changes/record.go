// Package changes keeps track of what runs do to their files, and shows, undoes and merges that.
//
// A checkpoint of the workspace is taken before and after every effect. What differs between the
// two is the run's doing, and what differs between one effect and the next is somebody else's.
// The first checkpoint is stored in the transaction that starts the effect, and the second in the
// one that confirms it, so a crash in between loses neither. Package checkpoint holds the files.
package changes

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/belay/belay/activities/internal/runenv"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/internal/files/checkpoint"
	"github.com/belay/belay/internal/store"
)

// Recorder takes and stores the checkpoints of one tool call. A nil Recorder does nothing.
//
// A checkpoint that cannot be taken does not stop the call. The run gets a warning, and its diff
// and its undo say that they are incomplete.
type Recorder struct {
	env    *runenv.Env
	folder checkpoint.Folder

	before, after checkpoint.Checkpoint
	// missing says why a checkpoint could not be taken.
	missing string
}

// tooLarge remembers that a run's workspace is too large, so that it is not scanned at every call.
type tooLarge struct{ atomic.Bool }

// warnedRecord holds the last reason for a missing checkpoint that the user has been told.
const warnedRecord store.Record[string] = "checkpoint-warning"

// NewRecorder returns nil for a run that has no workspace, and for the setup of a worktree,
// which is not part of the run's work.
func NewRecorder(ctx context.Context, env *runenv.Env, run store.Run) (*Recorder, error) {
	if env.Spec.Workspace == "" || !run.Begun {
		return nil, nil
	}
	folder, err := env.Worker.Checkpoints(ctx, run, env.Spec)
	return &Recorder{env: env, folder: folder}, err
}

// Before takes the first checkpoint, unless it has been taken.
func (r *Recorder) Before(ctx context.Context) error {
	if r != nil && r.before.Tree == "" && r.missing == "" {
		r.before = r.take(ctx)
	}
	return context.Cause(ctx)
}

// After takes the second checkpoint. If ctx ends first, the call has none yet.
func (r *Recorder) After(ctx context.Context) {
	if r != nil && r.missing == "" {
		r.after = r.take(ctx)
	}
}

func (r *Recorder) take(ctx context.Context) checkpoint.Checkpoint {
	known := runenv.Cached[tooLarge](r.env)
	taken, err := checkpoint.Checkpoint{}, checkpoint.ErrTooLarge
	if !known.Load() {
		taken, err = r.folder.Take(ctx)
		known.Store(errors.Is(err, checkpoint.ErrTooLarge))
	}
	if err != nil && ctx.Err() == nil {
		r.missing = err.Error()
	}
	if err != nil {
		return checkpoint.Checkpoint{}
	}
	return taken
}

// Risk says why a call could not be undone, or returns "" if it could. Call [Recorder.Before] first.
func (r *Recorder) Risk(reach approvals.Reach) string {
	if r == nil {
		return ""
	}
	if r.missing != "" {
		return "it could not be undone, because there is no checkpoint: " + r.missing
	}
	paths := slices.Clone(reach.Paths)
	for _, pattern := range approvals.Overwritten(reach.Command) {
		matches, _ := fs.Glob(os.DirFS(r.folder.Path), path.Clean(strings.TrimPrefix(pattern, r.folder.Path+"/")))
		// Unlike Glob, a shell matches a name that starts with a dot only if the pattern does too.
		paths = append(paths, slices.DeleteFunc(matches, func(name string) bool {
			return name == "." || path.Base(name)[0] == '.' && path.Base(pattern)[0] != '.'
		})...)
	}
	if index := slices.IndexFunc(paths, func(name string) bool { return !r.folder.Covers(name) }); index >= 0 {
		return fmt.Sprintf("it could not be undone, because checkpoints leave out ignored and very large files, such as %.200q", paths[index])
	}
	return ""
}

func (r *Recorder) leftOut(paths []string) []string {
	return slices.DeleteFunc(slices.Clone(paths), r.folder.Covers)
}

// Start stores the first checkpoint of a call that is about to write the given paths, or others.
func (r *Recorder) Start(ctx context.Context, tx *store.RunTx, call store.Call, paths []string) error {
	if r == nil {
		return nil
	}
	return r.put(ctx, tx, store.CallCheckpoints{
		Run: tx.Run.Key, CallID: call.ID, Retry: call.Retries, Worktree: r.env.Spec.WorktreeName(),
		Span: checkpoint.Span{Before: r.before}, LeftOut: r.leftOut(paths),
	})
}

// End stores the second checkpoint, unless the call already has one.
func (r *Recorder) End(ctx context.Context, tx *store.RunTx, call store.Call) error {
	if r == nil {
		return nil
	}
	stored, err := store.OrZero(tx.CallCheckpoints(ctx, tx.Run.Key, call))
	if err != nil || !isOpen(stored) {
		return err
	}
	stored.After = r.after
	return r.put(ctx, tx, stored)
}

// isOpen reports whether a call has its first checkpoint, and still lacks its second.
func isOpen(c store.CallCheckpoints) bool {
	return c.Before.Tree != "" && c.After.Tree == "" && c.Missing == ""
}

func (r *Recorder) put(ctx context.Context, tx *store.RunTx, c store.CallCheckpoints) error {
	c.Seq, c.Missing = tx.Seq(), r.missing
	if err := tx.PutCheckpoints(ctx, c); err != nil || r.missing == "" {
		return err
	}
	root := tx.Run.Key.Root()
	if warned, err := store.OrZero(warnedRecord.Get(ctx, tx.Reader, root)); err != nil || warned == r.missing {
		return err
	}
	if err := warnedRecord.Put(ctx, tx.Tx, root, r.missing); err != nil {
		return err
	}
	return tx.Warn(ctx, "there is no checkpoint, so what this run changes cannot be shown or undone: "+r.missing)
}
