package toolcall

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/belay/belay/activities/internal/graphstate"
	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/activities/internal/transcript"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/store/journal"
)

// OutputLost is the result of an interrupted call that a person says took effect.
const OutputLost = "The call was interrupted. The user confirms that it took effect; its output was lost."

// reportUnknown tells the user that nothing can say whether the call took effect, and
// asks them to decide if the call waits for that.
func (c *call) reportUnknown(ctx context.Context, tx *store.RunTx, cause error) error {
	// A call that has been withdrawn is closed, and nothing would close its request.
	if err := c.reload(ctx, tx.Reader); err != nil || c.Result != nil {
		return err
	}
	if timeout, ok := errors.AsType[timeoutError](cause); ok {
		c.TimedOutAfter = time.Duration(timeout)
		if err := tx.PutCall(ctx, c.Call); err != nil {
			return err
		}
	}
	request, waits := c.effectRequest()
	request.Reason = cause.Error()
	if !waits {
		return tx.Emit(ctx, harness.EffectUnknown, request)
	}
	return tx.OpenRequest(ctx, request)
}

// resolveUnknown waits for a person to say what happened to an unknown effect. If nobody
// does, the call's result says that it may have been applied.
func (c *call) resolveUnknown(ctx context.Context) error {
	a := c.attempt
	var resolution harness.Resolution
	if request, waits := c.effectRequest(); waits {
		decision, err := step.AwaitDecision(ctx, a, request)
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
			c.Retries, c.TimedOutAfter = c.Retries+1, 0
			return tx.PutCall(ctx, c.Call)
		case harness.Happened:
			out.Text = OutputLost
		case harness.Skip:
			out.Failure = transcript.Skipped()
		default:
			out.Failure = transcript.PossiblyApplied()
			if c.TimedOutAfter > 0 {
				out.Failure.Message = fmt.Sprintf("The call timed out after %v, and may have been applied in whole or in part.", c.TimedOutAfter)
			}
		}
		return c.record(ctx, tx, out, false)
	})
	if err != nil || resolution != harness.Retry {
		return err
	}
	return c.execute(ctx)
}

// effectRequest drafts the request to resolve the call, and reports whether to wait for an answer.
//
// In a run that nobody attends, an agent does not wait, because its model can find out what
// happened. A graph's node could only fail, so it waits for as long as the run may pause, unless
// its own timeout has said not to wait any longer.
func (c *call) effectRequest() (request harness.Request, waits bool) {
	a, spec := c.attempt, c.env.Spec
	request = transcript.EffectRequest(a.Run, c.Call)
	request.Approvers, request.NoSelfApproval = c.Approvers, c.NoSelfApproval
	switch limit := step.PauseLimit(a, spec); {
	case c.ByCompletionPolicy, c.TimedOutAfter > 0 && c.node.Timeout > 0:
		return request, false
	case spec.Approve.Attended():
		return request, true
	case graphstate.IsNodeStep(a.Step) && limit > 0:
		request.ExpiresAt = request.CreatedAt.Add(limit)
		return request, true
	}
	return request, false
}
