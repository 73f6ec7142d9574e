package workflows

import (
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// Reply is what a model answered.
type Reply struct {
	Text  Text
	Calls []Call
	// Truncated marks a control or finishing reply that was cut off, or that called a
	// tool. Do not rely on its text.
	Truncated bool
}

// CallModel asks the model for the next reply in the conversation, and offers it the
// granted tools. First, any waiting steering messages enter the conversation, and any
// earlier call that was not dispatched gets a result that says it never started. Do
// not make two of these calls concurrently.
func (r *Run) CallModel() (Reply, error) {
	return r.callModel("", wire.ModelCall{})
}

// CallControlModel asks the model of a granted role a question outside the
// conversation. It offers no tools, and spends the run's budget.
func (r *Run) CallControlModel(role, instructions string, prompt ...Text) (Reply, error) {
	return r.callModel(role, wire.ModelCall{Purpose: model.ForControl, Role: role, Instructions: instructions, Prompt: toWire(prompt)})
}

// CallFinishingModel asks the model to report how far the work has got, and offers it
// no tools. It may spend the budget's finishing reserve. To have
// the reply judged like any other answer, pass it to [Run.EndTurn].
func (r *Run) CallFinishingModel() (Reply, error) {
	return r.callModel(harness.FinishingRole, wire.ModelCall{Purpose: model.ForFinishing})
}

// CallFinishingModelWith is like [Run.CallControlModel], for messages of your own from the user and
// the assistant. Like [Run.CallFinishingModel], it may spend the budget's finishing reserve.
func (r *Run) CallFinishingModelWith(role, instructions string, messages ...Message) (Reply, error) {
	call := wire.ModelCall{Purpose: model.ForControl, Role: role, Instructions: instructions, Finishing: true}
	for _, message := range messages {
		call.Prompt, call.Speakers = append(call.Prompt, wire.Text(message.Text)), append(call.Speakers, message.Role)
	}
	return r.callModel(role, call)
}

func (r *Run) callModel(summary string, call wire.ModelCall) (Reply, error) {
	for {
		got, err := runCancellableStep[wire.Reply](r.ctx, r.exec, wire.CallModel, summary, call, wire.Cancelled{})
		if err != nil {
			return Reply{}, err
		}
		if got.Again && got.Ending == nil {
			continue
		}
		reply := Reply{Text: Text(got.Text), Truncated: got.Truncated}
		for _, call := range got.Calls {
			reply.Calls = append(reply.Calls, Call(call))
		}
		return reply, asError(got.Ending)
	}
}
