package workflows

import (
	"encoding/json"
	"fmt"

	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// ID returns the run's ID.
func (r *Run) ID() string { return r.key.RunID() }

// Task returns what the user asked. It is also the first message of the run's
// part of the conversation.
func (r *Run) Task() Text { return Text(r.plan.Task) }

// Options decodes the definition's [harness.Driver.Options], if it has any.
func (r *Run) Options(options any) error {
	encoded, err := r.Read(Text(r.plan.Options))
	if err != nil || encoded == "" {
		return err
	}
	if err := json.Unmarshal([]byte(encoded), options); err != nil {
		return fmt.Errorf("the options of driver %q: %w", r.driver.Name, err)
	}
	return nil
}

// Reply is what a model answered.
type Reply struct {
	Text  Text
	Calls []Call
	// Truncated marks a control or finishing reply that did not end of its own
	// accord, or that called a tool. Do not rely on its text.
	Truncated bool
}

// CallModel continues the conversation, with the granted tools on offer. Waiting
// steering messages enter first, and calls that were not dispatched are answered
// as never started. Do not call it concurrently with itself.
func (r *Run) CallModel() (Reply, error) {
	return r.callModel("", wire.ModelCall{})
}

// CallControlModel asks the model of a granted role something that is no part of
// the conversation. It offers no tools, and spends the run's budget.
func (r *Run) CallControlModel(role, instructions string, prompt ...Text) (Reply, error) {
	return r.callModel(role, wire.ModelCall{Purpose: model.ForControl, Role: role, Instructions: instructions, Prompt: toWire(prompt)})
}

// CallFinishingModel asks the model where the conversation stands, with no tools.
// It is the only call that may spend the budget's finishing reserve. Like any
// answer, its reply is judged by [Run.EndTurn].
func (r *Run) CallFinishingModel() (Reply, error) {
	return r.callModel(harness.FinishingRole, wire.ModelCall{Purpose: model.ForFinishing})
}

func (r *Run) callModel(summary string, call wire.ModelCall) (Reply, error) {
	for {
		got, err := undertake[wire.Reply](r, wire.CallModel, summary, call, wire.Cancelled{})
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

// EndTurn offers an answer to the completion policies, and takes up waiting
// input. If more is false the answer stands. Otherwise the conversation holds
// something new for the model: steering, a revision or a follow-up.
//
// An answer that Drive returns without EndTurn is not judged.
func (r *Run) EndTurn(answer Text) (more bool, err error) {
	r.drain()
	turn, err := undertake[wire.EndTurnResult](r, wire.EndTurn, "", wire.Answer{Text: wire.Text(answer)}, wire.Cancelled{})
	return turn.More, err
}

// Append adds a message of the user's or the assistant's to the conversation.
func (r *Run) Append(role model.Role, text ...Text) error {
	_, err := perform[struct{}](r, wire.Append, "", wire.AppendInput{Role: role, Text: toWire(text)})
	return err
}

// TakeInput moves the waiting steering messages into the conversation, and
// returns them.
func (r *Run) TakeInput() ([]Text, error) {
	r.drain()
	applied, err := perform[[]wire.Text](r, wire.TakeInput, "", struct{}{})
	texts := make([]Text, len(applied))
	for i, text := range applied {
		texts[i] = Text(text)
	}
	return texts, err
}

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
	return undertake[wire.Asked](r, wire.Ask, "", question, wire.Cancelled{})
}

// Child is a subagent for [Run.RunChild]; see [harness.Task].
type Child struct {
	// Name ends the child's run ID, and must be unique within the run. The
	// default is numbered.
	Name         string
	Harness      string
	Instructions string
	Prompt       []Text
	Grants       harness.Grants
}

// RunChild runs a subagent and returns its answer. If the child does not
// complete, the error is its [*Ending].
func (r *Run) RunChild(child Child) (Text, error) {
	key, err := perform[runid.Key](r, wire.StartChild, child.Name, wire.Child{
		Name: child.Name, Harness: child.Harness, Instructions: child.Instructions, Prompt: toWire(child.Prompt), Grants: child.Grants,
	})
	if err != nil {
		return Text{}, err
	}
	r.execute(key)
	outcome, err := undertake[wire.Outcome](r, wire.JoinChild, child.Name, key, wire.Cancelled{Child: key})
	if err == nil && outcome.Status != harness.Completed {
		err = asError(&outcome)
	}
	return Text(outcome.Text), err
}

// Read returns a text of at most 65,536 bytes, and so records it in history.
func (r *Run) Read(text Text) (string, error) {
	if text.Ref == "" {
		return text.Preview, nil
	}
	return perform[string](r, wire.Read, "", wire.Text(text))
}

// Budget returns the state of the budget that the run shares with its tree.
func (r *Run) Budget() (budgets.Snapshot, error) {
	return perform[budgets.Snapshot](r, wire.Budget, "", struct{}{})
}

// Message is a message of the conversation.
type Message struct {
	Role model.Role
	Text Text
}

// History returns the last n messages of the conversation, and at most 100.
func (r *Run) History(n int) ([]Message, error) {
	said, err := perform[[]wire.HistoryMessage](r, wire.History, "", n)
	messages := make([]Message, len(said))
	for i, s := range said {
		messages[i] = Message{Role: s.Role, Text: Text(s.Text)}
	}
	return messages, err
}
