package store

import (
	"context"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/model"
)

// Input is something that was sent to a run, and that the run has accepted or rejected.
type Input struct {
	harness.Input
	// Parts is the message to add to the conversation. Queued is true while it is
	// waiting to be added.
	Parts  []model.Part `json:"parts,omitempty"`
	Queued bool         `json:"queued,omitempty"`
}

// Input returns an input of a run's tree.
func (r Reader) Input(ctx context.Context, key runid.Key, id string) (Input, error) {
	return one(ctx, r, jsonColumn[Input], `SELECT body FROM inputs WHERE root_key = $1 AND id = $2`, key.Root(), id)
}

// QueuedInputs returns the inputs of one mode that are waiting to be added to a run's
// conversation, oldest first. If mode is empty, it returns those of every mode.
func (r Reader) QueuedInputs(ctx context.Context, key runid.Key, mode string) ([]Input, error) {
	queued, err := all(ctx, r, jsonColumn[Input], `SELECT body FROM inputs WHERE run_key = $1 AND queued ORDER BY seq`, key)
	var inputs []Input
	for _, input := range queued {
		if mode == "" || input.Mode == mode {
			inputs = append(inputs, input)
		}
	}
	return inputs, err
}

// PutInput stores an input of the transaction's run, and emits an event of the given
// kind about it.
func (tx *RunTx) PutInput(ctx context.Context, kind harness.EventType, input Input) error {
	if err := tx.Emit(ctx, kind, input.Input); err != nil {
		return err
	}
	return tx.exec(ctx, `INSERT INTO inputs VALUES ($1, $2, $3, $4, $5, $6)
		ON CONFLICT (root_key, id) DO UPDATE SET queued = excluded.queued, body = excluded.body`,
		tx.Run.Key.Root(), input.ID, tx.Run.Key, tx.lastSeq, input.Queued, asJSON{input})
}
