package workflows

import (
	"cmp"
	"errors"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/wire"
)

// agentDriver is the default: the model calls tools until it has an answer.
var agentDriver = Driver{Name: wire.AgentDriver, Controls: []Control{Steer, FollowUp}, Drive: func(run *Run) (Text, error) {
	answer, err := agentLoop(run)
	return answer, lastWord(run, err)
}}

func agentLoop(run *Run) (Text, error) {
	var repeats repetition
	if err := run.Restore(&repeats); err != nil {
		return Text{}, err
	}
	for {
		if err := run.Checkpoint(repeats); err != nil {
			return Text{}, err
		}
		reply, err := run.CallModel()
		if err != nil {
			return Text{}, err
		}

		if len(reply.Calls) == 0 {
			if more, err := run.EndTurn(reply.Text); err != nil || !more {
				return reply.Text, err
			}
			repeats = repetition{}
			continue
		}

		results, err := run.Dispatch(reply.Calls...)
		if err != nil {
			return Text{}, err
		}
		if err := repeats.check(run, results); err != nil {
			return Text{}, err
		}
	}
}

// lastWord lets a root run that is out of budget say where it stands, if there is
// a reserve for that. A child leaves the reserve to its root.
func lastWord(run *Run, err error) error {
	ending, ok := errors.AsType[*Ending](err)
	if !ok || ending.Reason != harness.ReasonBudgetExhausted || run.key.Depth() > 0 {
		return err
	}
	reply, failed := run.CallFinishingModel()
	if failed != nil || reply.Truncated {
		return err
	}
	outcome, err := perform[wire.Outcome](run, wire.JudgeFinishingReply, "", wire.FinishingReply{Ending: ending.outcome(), Text: wire.Text(reply.Text)})
	return cmp.Or(err, asError(&outcome))
}
