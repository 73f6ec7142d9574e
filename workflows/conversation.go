package workflows

import (
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// EndTurn submits an answer to the completion policies, and checks for waiting input.
// If more is false, the answer is final. Otherwise the conversation has something new
// for the model: steering, a request to revise the answer, or a follow-up.
//
// If Drive returns an answer without calling EndTurn, the policies never see it.
func (r *Run) EndTurn(answer Text) (more bool, err error) {
	r.exec.inbox.drain(r.ctx)
	turn, err := runCancellableStep[wire.EndTurnResult](r.ctx, r.exec, wire.EndTurn, "", wire.Answer{Text: wire.Text(answer)}, wire.Cancelled{})
	return turn.More, err
}

// submitFinalAnswer ends the turn for a driver that cannot revise its answer. If the
// answer is not accepted, the run stops.
func submitFinalAnswer(run *Run, answer Text) error {
	more, err := run.EndTurn(answer)
	if more {
		return Stop(harness.ReasonNotAccepted, "the answer was not accepted, and the "+run.exec.driver.Name+" driver makes no revisions")
	}
	return err
}

// Append adds a user message or an assistant message to the conversation.
func (r *Run) Append(role model.Role, text ...Text) error {
	_, err := runStep[struct{}](r.ctx, r.exec, wire.Append, "", wire.AppendInput{Role: role, Text: toWire(text)})
	return err
}

// TakeInput moves the waiting steering messages into the conversation, and
// returns them.
func (r *Run) TakeInput() ([]Text, error) {
	r.exec.inbox.drain(r.ctx)
	applied, err := runStep[[]wire.Text](r.ctx, r.exec, wire.TakeInput, "", struct{}{})
	texts := make([]Text, len(applied))
	for i, text := range applied {
		texts[i] = Text(text)
	}
	return texts, err
}

// Message is a message of the conversation.
type Message struct {
	Role model.Role
	Text Text
}

// History returns the last n messages of the conversation, and at most 100.
func (r *Run) History(n int) ([]Message, error) {
	history, err := runStep[[]wire.HistoryMessage](r.ctx, r.exec, wire.History, "", n)
	messages := make([]Message, len(history))
	for i, m := range history {
		messages[i] = Message{Role: m.Role, Text: Text(m.Text)}
	}
	return messages, err
}
