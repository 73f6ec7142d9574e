package activities

import (
	"context"

	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// maxHistory bounds how many messages a driver lists at once.
const maxHistory = 100

// applySteering moves the waiting steering messages into the conversation.
func (o *op) applySteering(ctx context.Context, tx *store.RunTx) (applied []wire.Text, err error) {
	inputs, err := tx.QueuedInputs(ctx, o.run.Key, wire.SignalSteer)
	if err != nil {
		return nil, err
	}
	for _, input := range inputs {
		if err := dequeue(ctx, tx, harness.InputApplied, input); err != nil {
			return nil, err
		}
		position, err := say(ctx, tx, model.Message{Role: model.User, Parts: input.Parts})
		if err != nil {
			return nil, err
		}
		applied = append(applied, o.referEntry(position, input.Text))
	}
	return applied, nil
}

func dequeue(ctx context.Context, tx *store.RunTx, kind harness.EventType, input store.Input) error {
	input.Queued, input.Parts = false, nil
	return tx.PutInput(ctx, kind, input)
}

func (o *op) takeInput(ctx context.Context, _ struct{}) ([]wire.Text, error) {
	return once(ctx, o, func(tx *store.RunTx) ([]wire.Text, error) { return o.applySteering(ctx, tx) })
}

func (o *op) appendNote(ctx context.Context, in wire.Note) (struct{}, error) {
	text, err := o.text(ctx, in.Text...)
	if err != nil {
		return struct{}{}, err
	}
	if text == "" || in.Role != model.User && in.Role != model.Assistant {
		return struct{}{}, fail(harness.ReasonHostError, "a driver can append only text, from the user or the assistant")
	}
	return once(ctx, o, func(tx *store.RunTx) (struct{}, error) {
		_, err := say(ctx, tx, model.NewMessage(in.Role, text))
		return struct{}{}, err
	})
}

func (o *op) history(ctx context.Context, n int) ([]wire.Said, error) {
	var said []wire.Said
	for position := max(o.run.Length-min(n, maxHistory), 0); position < o.run.Length; position++ {
		entries, err := o.store.Entries(ctx, o.run, position, position+1)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries { // none for a call that is still open
			said = append(said, wire.Said{Role: entry.Role, Text: o.referEntry(position, entry.Text())})
		}
	}
	return said, nil
}

func (o *op) budget(ctx context.Context, _ struct{}) (budgets.Snapshot, error) {
	ledger, err := o.store.Ledger(ctx, o.run.Key)
	return ledger.Snapshot(), err
}
