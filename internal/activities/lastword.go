package activities

import (
	"cmp"
	"context"
	"errors"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
)

// judgeLastWord puts a finishing reply to the completion policies, and returns
// how the run ends. No verdict can complete it, or buy it another call: stop
// withholds the reply, and any other objection is added to the error.
func (o *op) judgeLastWord(ctx context.Context, in wire.LastWord) (wire.Outcome, error) {
	outcome := in.Ending
	if err := o.bind(ctx); err != nil || len(o.bound.def.Completion) == 0 {
		outcome.Text = in.Text
		return outcome, err
	}
	if err := o.bindAtWorkspace(ctx); err != nil {
		return outcome, err
	}
	verdict, err := o.verdict(ctx, wire.Answer{Text: in.Text})
	if end, ok := errors.AsType[*ending](err); ok && end.reason == harness.ReasonBudgetExhausted {
		verdict = harness.Verdict{Reason: "no budget was left to judge it"}
	} else if err != nil {
		return outcome, err
	}
	if verdict.Action != harness.Stop {
		outcome.Text = in.Text
	}
	if verdict.Action == harness.Accept {
		return outcome, nil
	}

	cause, err := o.text(ctx, outcome.Error)
	if err != nil {
		return outcome, err
	}
	return once(ctx, o, func(tx *store.RunTx) (_ wire.Outcome, err error) {
		outcome.Error, err = o.keep(ctx, tx, "ending", cause+"; the last word was not accepted: "+cmp.Or(verdict.Reason, verdict.Instruction))
		return outcome, err
	})
}
