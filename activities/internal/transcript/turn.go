package transcript

import (
	"context"
	"slices"

	"github.com/belay/belay/activities/internal/window"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/model"
)

// TurnContextRecord holds the context of a run's current turn.
const TurnContextRecord store.Record[window.TurnContext] = "brief"

// StartTurn puts a new request of the user's into the conversation.
func StartTurn(ctx context.Context, tx *store.RunTx, input []model.Part, request string) error {
	turnContext, err := nextTurnContext(ctx, tx, request)
	if err != nil {
		return err
	}
	tx.Run.Turn++
	tx.Run.ToolRounds, tx.Run.Revising = 0, false
	if err := store.TurnRecord(tx.Run.Turn).Put(ctx, tx.Tx, tx.Run.Key, store.Turn{Position: tx.Run.Length, Request: request}); err != nil {
		return err
	}
	if len(input) > 0 {
		if _, err := AppendMessage(ctx, tx, model.Message{Role: model.User, Parts: input}); err != nil {
			return err
		}
	}
	return TurnContextRecord.Put(ctx, tx.Tx, tx.Run.Key, turnContext)
}

// nextTurnContext carries the context of the conversation's previous turn over to a
// new turn. The previous turn may belong to the run that this run continues.
func nextTurnContext(ctx context.Context, tx *store.RunTx, request string) (window.TurnContext, error) {
	fresh := window.TurnContext{Preface: window.Preface{Request: request}}
	previous := *tx.Run
	if tx.Run.Turn == 0 && tx.Run.BaseLength > 0 {
		var err error
		if previous, err = tx.Tx.Run(ctx, tx.Run.Base); err != nil {
			return fresh, err
		}
		tx.Run.Omitted = slices.DeleteFunc(previous.Omitted, func(o store.Omission) bool { return o.Position >= tx.Run.BaseLength })
	}
	// With another harness or another summary, no request could match the cache.
	if previous.SourcesTurn == 0 || previous.Harness != tx.Run.Harness || previous.Cut != tx.Run.Cut {
		return fresh, nil
	}
	last, err := TurnContextRecord.Get(ctx, tx.Reader, previous.Key)
	return last.NextTurn(tx.Run.Length, request), err
}
