// Package transcript adds to a run's conversation inside a transaction, and keeps the
// conversation in a form that providers accept: every tool call is followed by its
// result before any other message.
package transcript

import (
	"context"

	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// AppendMessage adds a message to the conversation and returns its position. It first
// closes any open calls, because providers refuse a message between a call and its
// result.
func AppendMessage(ctx context.Context, tx *store.RunTx, message model.Message) (position int, err error) {
	if err := CloseRound(ctx, tx); err != nil {
		return 0, err
	}
	return tx.Append(ctx, store.Entry{Message: message})
}

// ApplySteering moves the queued steering messages into the conversation, and returns
// references to them.
func ApplySteering(ctx context.Context, a *step.Attempt, tx *store.RunTx) (applied []wire.Text, err error) {
	queued, err := tx.QueuedInputs(ctx, a.Run.Key, wire.SignalSteer)
	if err != nil {
		return nil, err
	}
	for _, input := range queued {
		if err := Dequeue(ctx, tx, harness.InputApplied, input); err != nil {
			return nil, err
		}
		position, err := AppendMessage(ctx, tx, model.Message{Role: model.User, Parts: input.Parts})
		if err != nil {
			return nil, err
		}
		applied = append(applied, a.TextRef(step.EntryRef(position), input.Text))
	}
	return applied, nil
}

// Dequeue takes a user's message out of its queue, and emits an event that says what
// became of it.
func Dequeue(ctx context.Context, tx *store.RunTx, event harness.EventType, input store.Input) error {
	input.Queued, input.Parts = false, nil
	return tx.PutInput(ctx, event, input)
}
