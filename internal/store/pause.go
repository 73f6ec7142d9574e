package store

import (
	"context"
	"slices"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runid"
)

// PausedStep is a step that waits for something to be mended. A run is paused while it
// has such a step.
type PausedStep struct {
	Run   runid.Key
	Step  string
	Pause harness.Pause
}

// PausedSteps returns the paused steps of an unfinished run and of its unfinished
// descendants, oldest first.
func (r Reader) PausedSteps(ctx context.Context, key runid.Key) ([]PausedStep, error) {
	return all(ctx, r, pausedStepFields, `SELECT run_key, step, pause FROM pauses JOIN runs ON runs.key = run_key
		WHERE pauses.root_key = $1 AND finished_at = 0 AND substr(run_key || '/', 1, $2) = $3
		ORDER BY since, run_key, step`, key.Root(), len(key)+1, string(key)+"/")
}

func pausedStepFields(s *PausedStep) []any { return []any{&s.Run, &s.Step, asJSON{&s.Pause}} }

func (tx *RunTx) ownPausedSteps(ctx context.Context) ([]PausedStep, error) {
	return all(ctx, tx.Reader, pausedStepFields, `SELECT run_key, step, pause FROM pauses WHERE run_key = $1`, tx.Run.Key)
}

// PutPause records that a step of the transaction's run is paused, or is still paused
// after another try. It emits an event only if the reason is new for the run.
func (tx *RunTx) PutPause(ctx context.Context, step string, pause harness.Pause) error {
	paused, err := tx.ownPausedSteps(ctx)
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(paused, func(s PausedStep) bool { return s.Step == step }); i >= 0 {
		pause.Since = paused[i].Pause.Since
	}
	if !slices.ContainsFunc(paused, func(s PausedStep) bool { return s.Pause.Reason == pause.Reason }) {
		if err := tx.Emit(ctx, harness.RunPaused, pause); err != nil {
			return err
		}
	}
	return tx.exec(ctx, `INSERT INTO pauses VALUES ($1, $2, $3, $4, $5) ON CONFLICT (run_key, step) DO UPDATE SET pause = excluded.pause`,
		tx.Run.Key.Root(), tx.Run.Key, step, asMicros{&pause.Since}, asJSON{pause})
}

// EndPause records that a step is no longer paused, if it was. It emits an event if the
// run has no other paused step.
func (tx *RunTx) EndPause(ctx context.Context, step string) error {
	paused, err := tx.ownPausedSteps(ctx)
	if err != nil || !slices.ContainsFunc(paused, func(s PausedStep) bool { return s.Step == step }) {
		return err
	}
	if len(paused) == 1 {
		if err := tx.Emit(ctx, harness.RunResumed, paused[0].Pause); err != nil {
			return err
		}
	}
	return tx.DropPause(ctx, step)
}

// DropPause forgets the pause of a step that has failed, without an event. If step is empty,
// it forgets all the pauses of the transaction's run.
func (tx *RunTx) DropPause(ctx context.Context, step string) error {
	return tx.exec(ctx, `DELETE FROM pauses WHERE run_key = $1 AND $2 IN ('', step)`, tx.Run.Key, step)
}
