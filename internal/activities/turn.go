package activities

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// endTurn decides what follows an answer: waiting steering, a revision, a
// follow-up, or nothing.
func (o *op) endTurn(ctx context.Context, in wire.Answer) (turn wire.Turn, err error) {
	if err := o.bindAtWorkspace(ctx); err != nil {
		return turn, err
	}
	if turn, err = stepRecord[wire.Turn](o, "").Get(ctx, o.store.Reader, o.run.Key); errors.Is(err, store.ErrNotFound) {
		turn, err = o.decideTurn(ctx, in)
	}
	if err != nil {
		return turn, err
	}
	return turn, o.brief(ctx)
}

func (o *op) decideTurn(ctx context.Context, in wire.Answer) (turn wire.Turn, err error) {
	var verdict harness.Verdict
	overtaken, err := o.overtaken(ctx)
	if err == nil && !overtaken {
		verdict, err = o.verdict(ctx, in)
	}
	if err != nil {
		return turn, err
	}
	var reply string
	if verdict.Action == harness.AwaitInput {
		if reply, err = o.ask(ctx, o.questionID(), store.Call{}, harness.Question{Text: verdict.Instruction}); err != nil {
			return turn, err
		}
	}

	return once(ctx, o, func(tx *store.RunTx) (wire.Turn, error) {
		var feedback string
		switch verdict.Action {
		case harness.Stop:
			return turn, stop(harness.ReasonNotAccepted, "%s", verdict.Reason)
		case harness.AwaitInput:
			feedback = fmt.Sprintf("The user was asked: %s\nThe user replied: %s", verdict.Instruction, reply)
		case harness.Revise:
			if !tx.Ledger.SpendRevision() {
				return turn, stop(harness.ReasonRevisionLimit, "the answer was not accepted, and no revision is left: %s", verdict.Reason)
			}
			tx.Run.Revising, feedback = true, verdict.Instruction
		case harness.Accept:
			return o.nextTurn(ctx, tx)
		default: // overtaken by steering, which the next call takes up
			return wire.Turn{More: true}, nil
		}
		_, err := say(ctx, tx, model.NewMessage(model.User, feedback))
		return wire.Turn{More: true}, err
	})
}

// overtaken reports whether waiting steering makes an answer not worth judging.
// If judging may have begun, its calls must be seen through.
func (o *op) overtaken(ctx context.Context) (bool, error) {
	if len(o.bound.def.Completion) == 0 || o.ticket != (ticket{Attempt: 1}) {
		return false, nil
	}
	steering, err := o.store.QueuedInputs(ctx, o.run.Key, wire.SignalSteer)
	return len(steering) > 0, err
}

// nextTurn takes up whatever input waits. If there is none, the answer stands.
func (o *op) nextTurn(ctx context.Context, tx *store.RunTx) (wire.Turn, error) {
	if applied, err := o.applySteering(ctx, tx); err != nil || len(applied) > 0 {
		return wire.Turn{More: true}, err
	}
	followUps, err := tx.QueuedInputs(ctx, o.run.Key, wire.SignalFollowUp)
	if err != nil || len(followUps) == 0 {
		tx.Run.Answered, tx.Run.Revising = true, false
		return wire.Turn{}, err
	}
	if err := dequeue(ctx, tx, harness.InputApplied, followUps[0]); err != nil {
		return wire.Turn{}, err
	}
	return wire.Turn{More: true}, startTurn(ctx, tx, followUps[0].Parts, followUps[0].Text)
}

// verdict returns the completion policies' word on an answer, and keeps it.
func (o *op) verdict(ctx context.Context, in wire.Answer) (harness.Verdict, error) {
	if len(o.bound.def.Completion) == 0 {
		return harness.Verdict{Action: harness.Accept}, nil
	}
	record := stepRecord[harness.Verdict](o, "verdict")
	verdict, err := record.Get(ctx, o.store.Reader, o.run.Key)
	if !errors.Is(err, store.ErrNotFound) {
		return verdict, err
	}
	if verdict, err = o.judge(ctx, in); err != nil {
		return verdict, err
	}
	return verdict, o.update(ctx, func(tx *store.RunTx) error {
		if _, err := record.Get(ctx, tx.Reader, o.run.Key); !errors.Is(err, store.ErrNotFound) {
			return errors.Join(err, errSuperseded)
		}
		if err := store.OutputRecord.Put(ctx, tx.Tx, o.run.Key, verdict.Output); err != nil {
			return err
		}
		if err := tx.Emit(ctx, harness.CompletionDecided, verdict); err != nil {
			return err
		}
		return record.Put(ctx, tx.Tx, o.run.Key, verdict)
	})
}

func (o *op) judge(ctx context.Context, in wire.Answer) (verdict harness.Verdict, err error) {
	brief, err := turnContextRecord.Get(ctx, o.store.Reader, o.run.Key)
	if err != nil {
		return verdict, err
	}
	answer, err := o.text(ctx, in.Text)
	if err != nil {
		return verdict, err
	}

	var output json.RawMessage
	for i, policy := range o.bound.def.Completion {
		services := &judging{op: o, policy: i}
		ctx, step := o.config.Telemetry.Host(ctx, o.run, "completion")
		err = step.Do(func() (err error) {
			verdict, err = policy.Judge(ctx, harness.Candidate{
				Identity: o.run.Identity, RunID: o.run.Key.RunID(), Request: brief.Request, Answer: answer,
				CallModel: services.callModel, CallTool: services.callTool,
			})
			return err
		})
		switch {
		case services.err != nil:
			// A wait or a retry must get through, even if the policy swallowed it.
			return verdict, services.err
		case err != nil:
			return verdict, hostError("a completion policy", err)
		}
		if err := verdict.Validate(); err != nil {
			return verdict, fail(harness.ReasonInvalidCompletion, "%v", err)
		}
		if verdict.Action != harness.Accept {
			verdict.Output = nil
			return verdict, nil
		}
		if verdict.Output != nil {
			output = verdict.Output
		}
	}
	verdict.Output = output
	return verdict, nil
}

// judging serves one completion policy, a call at a time.
type judging struct {
	*op
	policy int

	mu    sync.Mutex
	calls int
	err   error
}

func (j *judging) serve(f func(part string) error) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.err == nil {
		j.calls++
		j.err = f(fmt.Sprintf("judge/%d/%d", j.policy, j.calls))
	}
	return j.err
}

func (j *judging) callModel(ctx context.Context, role, instructions, text string) (reply model.Reply, err error) {
	err = j.serve(func(part string) (err error) {
		reply, err = j.consult(ctx, part, role, model.ForControl, prompt(instructions, text))
		return err
	})
	return reply, err
}

func (j *judging) callTool(ctx context.Context, name string, args json.RawMessage) (out harness.Output, err error) {
	err = j.serve(func(part string) error {
		draft := j.newCall(part, name, args)
		draft.ByHost = true
		call, err := j.dispatch(ctx, draft)
		if err == nil {
			out = *call.Output
		}
		return err
	})
	return out, err
}
