// Package turn holds the activities that start and end the turns of a run, and the small
// ones through which a driver reads and extends the conversation. A turn is one request
// from the user and all the work on it, up to an answer that is accepted.
package turn

import (
	"context"
	"errors"
	"slices"

	"github.com/belay/belay/activities/internal/continuation"
	"github.com/belay/belay/activities/internal/runenv"
	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/activities/internal/transcript"
	"github.com/belay/belay/activities/internal/window"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/toolname"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// Begin is a run's first activity. It checks the run, stores a snapshot of its harness,
// and starts the first turn.
func Begin(ctx context.Context, w *runenv.Worker, a *step.Attempt, _ struct{}) (wire.RunSettings, error) {
	if err := admitRun(ctx, w, a); err != nil {
		return wire.RunSettings{}, err
	}
	env, err := w.BindAtWorkspace(ctx, a)
	if err != nil {
		return wire.RunSettings{}, err
	}
	if env.Spec.Verify != "" && !slices.Contains(env.ToolNames(), toolname.Shell) {
		return wire.RunSettings{}, step.Invalid("a verify command needs the shell tool, which harness %q does not have", env.Definition.ID)
	}
	if err := checkContinuation(ctx, env, a); err != nil {
		return wire.RunSettings{}, err
	}
	if err := prepareFolder(ctx, env, a); err != nil {
		return wire.RunSettings{}, err
	}
	input, request, err := firstMessage(ctx, a, env.Spec)
	if err != nil {
		return wire.RunSettings{}, err
	}
	warnings := startWarnings(ctx, env, a.Run)

	settings, err := step.Once(ctx, a, func(tx *store.RunTx) (wire.RunSettings, error) {
		if a.Run.Key.Depth() == 0 {
			tx.Ledger.Limits = env.Limits()
		}
		if tx.Run.Status == harness.Cancelling {
			return wire.RunSettings{}, step.Cancelled() // The run was cancelled before its workflow started.
		}
		tx.Run.Begun = true
		snapshot := env.Snapshot
		snapshot.Driver = env.Driver()
		if err := store.SnapshotRecord.Put(ctx, tx.Tx, a.Run.Key, snapshot); err != nil {
			return wire.RunSettings{}, err
		}
		if err := transcript.StartTurn(ctx, tx, input, request); err != nil {
			return wire.RunSettings{}, err
		}
		if err := tx.Warn(ctx, warnings...); err != nil {
			return wire.RunSettings{}, err
		}
		return workflowSettings(ctx, env, a, tx, request)
	})
	if err != nil {
		return settings, err
	}
	return settings, loadSources(ctx, env, a)
}

// checkContinuation refuses a run whose driver would repeat the work of the run that it continues.
func checkContinuation(ctx context.Context, env *runenv.Env, a *step.Attempt) error {
	lineage, err := continuation.Of(ctx, a.Store.Reader, a.Run.Key, env.Spec.Continues)
	if err == nil {
		err = lineage.CheckDriver(ctx, env.Definition.Driver)
	}
	if refusal, ok := errors.AsType[*continuation.Refusal](err); ok {
		return step.Invalid("%v", refusal)
	}
	return err
}

func startWarnings(ctx context.Context, env *runenv.Env, run store.Run) (warnings []string) {
	if env.Snapshot.Chosen {
		warnings = append(warnings, "no model was named, so this run uses "+env.Definition.Models[harness.MainRole].Name+" because "+env.Snapshot.ChosenBecause)
	}
	if env.Spec.OwnWorktree && run.Base == "" && env.Worker.Worktree(env.Spec).SourceHasChanges(ctx) {
		warnings = append(warnings, "the workspace has changes that are not committed, and the run's worktree does not have them")
	}
	if env.Spec.Repository != "" && run.Key.Depth() == 0 && run.BaseLength > 0 {
		if runs, _ := env.Worker.Store.RunsInClone(ctx, run.Workspace); runs == 1 {
			warnings = append(warnings, "this run has a new clone, which lacks any changes that were made earlier in the conversation")
		}
	}
	// A child with its parent's harness would only repeat the parent's warnings.
	if run.Key.Depth() == 0 || !env.Spec.Inherits {
		warnings = append(warnings, env.Warnings...)
	}
	return warnings
}

// workflowSettings returns what the run's workflow needs to know.
func workflowSettings(ctx context.Context, env *runenv.Env, a *step.Attempt, tx *store.RunTx, request string) (s wire.RunSettings, err error) {
	w, spec, driver := env.Worker, env.Spec, env.Definition.Driver
	s = wire.RunSettings{
		Driver: env.Driver(), ActiveTimeout: spec.ActiveTimeout, InputTimeout: spec.InputTimeout,
		HeartbeatTimeout: w.HeartbeatTimeout, MaxHistoryEvents: w.MaxHistoryEvents,
	}
	if root, held := w.HeldRoot(a.Run); held {
		s.WorkspaceQueue = root.Queue(w.TaskQueue)
	}
	if w.HasSearchAttributes.Load() {
		s.Index = &wire.Index{Harness: a.Run.Harness, Session: a.Run.Identity.Session}
	}
	if spec.Timeout > 0 {
		s.Deadline = a.Run.CreatedAt.Add(spec.Timeout)
	}
	if s.Task, err = a.SaveText(ctx, tx, "task", request); err != nil {
		return s, err
	}
	s.Options, err = a.SaveText(ctx, tx, step.OptionsText, string(driver.Options))
	return s, err
}

// firstMessage returns the run's first message, and the user's request that it stands for.
// A fork with no task of its own takes over the request of the turn that it was forked in.
// So does a continuation whose task is that request, which its conversation already holds.
func firstMessage(ctx context.Context, a *step.Attempt, spec store.Spec) (input []model.Part, request string, err error) {
	run := a.Run
	continues := spec.Continues != "" || run.Key.IsRetry()
	if len(spec.Input) > 0 && !continues || run.Base == "" {
		return spec.Input, spec.Task(), nil
	}
	for n := 1; ; n++ {
		turn, err := store.TurnRecord(n).Get(ctx, a.Store.Reader, run.Base)
		if errors.Is(err, store.ErrNotFound) || n > 1 && turn.Position >= run.BaseLength {
			break
		} else if err != nil {
			return nil, "", err
		}
		request = turn.Request
	}
	if continues && spec.Task() != request {
		return spec.Input, spec.Task(), nil
	}
	last, err := a.Store.Entries(ctx, run, max(run.BaseLength-1, 0), run.BaseLength)
	if len(last) == 1 && last[0].Role == model.Assistant && !spec.Compacts() {
		input = model.NewMessage(model.User, "Carry on with the task from where you stopped.").Parts
	}
	return input, request, err
}

// loadSources loads the context sources for the current turn, unless that has been done.
func loadSources(ctx context.Context, env *runenv.Env, a *step.Attempt) error {
	number := a.Run.Turn
	if a.Run.SourcesTurn == number {
		return nil
	}
	turn, err := store.TurnRecord(number).Get(ctx, a.Store.Reader, a.Run.Key)
	if err != nil {
		return err
	}
	turnContext, err := transcript.TurnContextRecord.Get(ctx, a.Store.Reader, a.Run.Key)
	if err != nil {
		return err
	}
	loaded := env.Load(ctx, turn.Request, env.Estimate)
	turnContext = turnContext.Loaded(turn.Position, window.Reference{Sources: loaded.Sources, TaskState: loaded.TaskState})
	return a.Update(ctx, func(tx *store.RunTx) error {
		if tx.Run.SourcesTurn >= number {
			return nil
		}
		tx.Run.SourcesTurn = number
		if err := tx.Warn(ctx, loaded.Warnings...); err != nil {
			return err
		}
		return transcript.TurnContextRecord.Put(ctx, tx.Tx, a.Run.Key, turnContext)
	})
}
