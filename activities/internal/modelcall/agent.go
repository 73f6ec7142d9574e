package modelcall

import (
	"cmp"
	"context"

	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/activities/internal/transcript"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// prepareAgentCall readies the conversation for the agent's next call, and lets the
// harness's controller choose the role, the effort and the tools.
func (c *call) prepareAgentCall(ctx context.Context) (err error) {
	if err := c.prepareConversation(ctx); err != nil {
		return err
	}
	if c.choice, err = askController(ctx, c.env, c.attempt); err != nil {
		return err
	}
	c.purpose, c.role = model.ForAgent, cmp.Or(c.choice.Role, harness.MainRole)
	return nil
}

// prepareConversation gives every earlier tool call a result, and adds the queued
// steering messages. Usually there is nothing to do, and then it writes nothing.
func (c *call) prepareConversation(ctx context.Context) error {
	a := c.attempt
	steering, err := a.Store.QueuedInputs(ctx, a.Run.Key, wire.SignalSteer)
	if err != nil {
		return err
	}
	open, err := a.Store.OpenCalls(ctx, a.Run.Key)
	if err != nil || len(steering) == 0 && len(open) == 0 && !a.Run.Answered {
		return err
	}
	return a.Update(ctx, func(tx *store.RunTx) error {
		stored, err := store.OrZero(c.record.Get(ctx, tx.Reader, a.Run.Key))
		if err != nil {
			return err
		}
		if stored.Done {
			return step.ErrSuperseded
		}
		tx.Run.Answered = false
		if err := transcript.CloseRound(ctx, tx); err != nil {
			return err
		}
		_, err = transcript.ApplySteering(ctx, a, tx)
		return err
	})
}
