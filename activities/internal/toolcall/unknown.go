package toolcall

import (
	"context"

	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/activities/internal/transcript"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/store/journal"
)

// OutputLost is the result of an interrupted call that a person says took effect.
const OutputLost = "The call was interrupted. The user confirms that it took effect; its output was lost."

// reportUnknown tells the user that nothing can say whether the call took effect, and
// asks them to decide if they attend the run.
func (c *call) reportUnknown(ctx context.Context, tx *store.RunTx, cause error) error {
	// A call that has been withdrawn is closed, and nothing would close its request.
	if err := c.reload(ctx, tx.Reader); err != nil || c.Result != nil {
		return err
	}
	request := transcript.EffectRequest(c.attempt.Run, c.Call)
	request.Reason = cause.Error()
	if c.unattended() {
		return tx.Emit(ctx, harness.EffectUnknown, request)
	}
	return tx.OpenRequest(ctx, request)
}

// resolveUnknown waits for a person to say what happened to an unknown effect. If nobody
// attends the run, the model is told that the call may have been applied.
func (c *call) resolveUnknown(ctx context.Context) error {
	a := c.attempt
	var resolution harness.Resolution
	if !c.unattended() {
		decision, err := step.AwaitDecision(ctx, a, transcript.EffectRequest(a.Run, c.Call))
		if err != nil {
			return err
		}
		resolution = decision.As
	}

	err := a.Update(ctx, func(tx *store.RunTx) error {
		if err := journal.Resolve(ctx, tx, step.EffectKey(a.Run, c.ID), resolution); err != nil {
			return err
		}
		var out harness.Output
		switch resolution {
		case harness.Retry:
			c.Retries++
			return tx.PutCall(ctx, c.Call)
		case harness.Happened:
			out.Text = OutputLost
		case harness.Skip:
			out.Failure = transcript.Skipped()
		default:
			out.Failure = transcript.PossiblyApplied()
		}
		return c.record(ctx, tx, out, false)
	})
	if err != nil || resolution != harness.Retry {
		return err
	}
	return c.execute(ctx)
}

func (c *call) unattended() bool { return c.ByCompletionPolicy || !c.env.Spec.Approve.Attended() }
