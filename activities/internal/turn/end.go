package turn

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/belay/belay/activities/internal/changes"
	"github.com/belay/belay/activities/internal/runenv"
	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/activities/internal/transcript"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// End is the activity that decides what follows an answer: queued steering, a revision,
// a follow-up, or nothing.
func End(ctx context.Context, w *runenv.Worker, a *step.Attempt, in wire.Answer) (wire.EndTurnResult, error) {
	env, err := w.BindAtWorkspace(ctx, a)
	if err != nil {
		return wire.EndTurnResult{}, err
	}
	result, err := step.Record[wire.EndTurnResult](a, "").Get(ctx, a.Store.Reader, a.Run.Key)
	if errors.Is(err, store.ErrNotFound) {
		result, err = decide(ctx, env, a, in.Text)
	}
	if err == nil && !result.More {
		err = changes.EndTurn(ctx, w, a)
	}
	if err != nil {
		return result, err
	}
	return result, loadSources(ctx, env, a)
}

func decide(ctx context.Context, env *runenv.Env, a *step.Attempt, answer wire.Text) (wire.EndTurnResult, error) {
	more := wire.EndTurnResult{More: true}
	steered, err := skipsJudging(ctx, env, a)
	if err != nil {
		return more, err
	}
	if steered {
		return step.Once(ctx, a, func(*store.RunTx) (wire.EndTurnResult, error) { return more, nil })
	}
	verdict, err := loadOrJudge(ctx, env, a, answer)
	if err != nil {
		return more, err
	}
	feedback := verdict.Instruction
	if verdict.Action == harness.AwaitInput {
		reply, err := step.Ask(ctx, a, harness.Question{Text: verdict.Instruction})
		if err != nil {
			return more, err
		}
		feedback = fmt.Sprintf("The user was asked: %s\nThe user replied: %s", verdict.Instruction, reply)
	}

	return step.Once(ctx, a, func(tx *store.RunTx) (wire.EndTurnResult, error) {
		switch verdict.Action {
		case harness.Accept:
			return takeQueuedInput(ctx, a, tx)
		case harness.Stop:
			return more, step.Stop(harness.ReasonNotAccepted, "%s", verdict.Reason)
		case harness.Revise:
			if !tx.Ledger.SpendRevision() {
				return more, step.Stop(harness.ReasonRevisionLimit, "the answer was not accepted, and no revision is left: %s", verdict.Reason)
			}
			tx.Run.Revising = true
		}
		_, err := transcript.AppendMessage(ctx, tx, model.NewMessage(model.User, feedback))
		return more, err
	})
}

// skipsJudging reports whether queued steering makes the answer not worth judging. Only
// the first attempt may skip it, because an earlier attempt may have started tool calls
// for a completion policy, and those must be finished.
func skipsJudging(ctx context.Context, env *runenv.Env, a *step.Attempt) (bool, error) {
	if len(env.Definition.Completion) == 0 || !a.ID.IsFirst() {
		return false, nil
	}
	steering, err := a.Store.QueuedInputs(ctx, a.Run.Key, wire.SignalSteer)
	return len(steering) > 0, err
}

// takeQueuedInput applies queued steering or starts the next follow-up. If there is
// neither, the answer stands.
func takeQueuedInput(ctx context.Context, a *step.Attempt, tx *store.RunTx) (wire.EndTurnResult, error) {
	applied, err := transcript.ApplySteering(ctx, a, tx)
	if err != nil || len(applied) > 0 {
		return wire.EndTurnResult{More: true}, err
	}
	followUps, err := tx.QueuedInputs(ctx, a.Run.Key, wire.SignalFollowUp)
	if err != nil || len(followUps) == 0 {
		tx.Run.Answered, tx.Run.Revising = true, false
		return wire.EndTurnResult{}, err
	}
	next := followUps[0]
	if err := transcript.Dequeue(ctx, tx, harness.InputApplied, next); err != nil {
		return wire.EndTurnResult{}, err
	}
	return wire.EndTurnResult{More: true}, transcript.StartTurn(ctx, tx, next.Parts, next.Text)
}

// JudgeFinishingReply is the activity that puts the finishing reply of a run that is out of
// budget to the completion policies, and returns how the run ends. No verdict can complete
// the run or give it another call. The verdict stop withholds the reply, and any other
// objection is added to the run's error.
func JudgeFinishingReply(ctx context.Context, w *runenv.Worker, a *step.Attempt, in wire.FinishingReply) (wire.Outcome, error) {
	outcome := in.Ending
	env, err := w.Bind(ctx, a)
	if err != nil || len(env.Definition.Completion) == 0 {
		outcome.Text = in.Text
		return outcome, err
	}
	if env, err = w.BindAtWorkspace(ctx, a); err != nil {
		return outcome, err
	}
	verdict, err := loadOrJudge(ctx, env, a, in.Text)
	if step.Is(err, harness.ReasonBudgetExhausted) {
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

	cause, err := a.LoadText(ctx, outcome.Error)
	if err != nil {
		return outcome, err
	}
	return step.Once(ctx, a, func(tx *store.RunTx) (_ wire.Outcome, err error) {
		outcome.Error, err = a.SaveText(ctx, tx, "ending", cause+"; the last word was not accepted: "+cmp.Or(verdict.Reason, verdict.Instruction))
		return outcome, err
	})
}
