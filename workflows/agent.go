package workflows

import (
	"cmp"
	"errors"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/wire"
)

// agentDriver is the default driver: the model calls tools until it has an answer.
var agentDriver = Driver{Name: wire.AgentDriver, Controls: []Control{Steer, FollowUp}, Drive: func(run *Run) (Text, error) {
	answer, err := agentLoop(run)
	return answer, finishingReply(run, err)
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

// finishingReply handles the error that ended the agent loop. If a root run is out of
// budget, it spends the finishing reserve on one more model call, which reports how
// far the run got. A child leaves the reserve to its root. In every other case, it
// returns err unchanged.
func finishingReply(run *Run, err error) error {
	ending, ok := errors.AsType[*Ending](err)
	if !ok || ending.Reason != harness.ReasonBudgetExhausted || run.exec.key.Depth() > 0 {
		return err
	}
	reply, callErr := run.CallFinishingModel()
	if callErr != nil || reply.Truncated {
		return err
	}
	outcome, err := runStep[wire.Outcome](run.ctx, run.exec, wire.JudgeFinishingReply, "", wire.FinishingReply{Ending: ending.outcome(), Text: wire.Text(reply.Text)})
	return cmp.Or(err, asError(&outcome))
}
