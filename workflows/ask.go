package workflows

import "github.com/belay/belay/internal/wire"

// Ask puts a question to the user, and waits for the reply.
func (r *Run) Ask(question ...Text) (Text, error) {
	asked, err := r.ask(wire.Question{Text: toWire(question)})
	return Text(asked.Text), err
}

// AskChoice is like [Run.Ask], but takes only one of the choices, and returns
// its index.
func (r *Run) AskChoice(choices []string, question ...Text) (int, error) {
	asked, err := r.ask(wire.Question{Text: toWire(question), Choices: choices})
	return asked.Choice, err
}

func (r *Run) ask(question wire.Question) (wire.Asked, error) {
	return runCancellableStep[wire.Asked](r.ctx, r.exec, wire.Ask, "", question, wire.Cancelled{})
}
