package store

import (
	"context"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// Call is a tool call on its way from being asked for to having a result.
type Call struct {
	model.ToolCall
	// Position is the place of the result in the conversation. It is zero for a
	// call that no model asked for.
	Position int `json:"position,omitempty"`
	// OutputLimit is how many bytes of the output the model is shown.
	OutputLimit int `json:"output_limit,omitempty"`
	// Pageable says that the model has the tool that reads the rest.
	Pageable bool `json:"pageable,omitempty"`
	// Withheld marks a call to a tool that a controller left out of that step.
	Withheld bool `json:"withheld,omitempty"`
	// ByCompletionPolicy marks a call by a completion policy, which needs no approval and
	// spends no budget.
	ByCompletionPolicy bool `json:"by_host,omitempty"`

	// Started is set once the call has passed every check and is paid for.
	Started bool `json:"started,omitempty"`
	// Retries counts how often a person has had the call run again.
	Retries int `json:"retries,omitempty"`
	// Delegated is the tool's output if that was a question or a task.
	Delegated *harness.Output `json:"handed,omitempty"`
	// Result closes the call.
	Result *wire.ToolResult `json:"result,omitempty"`
	// Output is kept only for a call that has no Position.
	Output *harness.Output `json:"output,omitempty"`
}

// FromModel reports whether a model made the call, so that its result goes into the
// conversation.
func (c Call) FromModel() bool { return c.Position > 0 }

// Call returns one of a run's calls.
func (r Reader) Call(ctx context.Context, key runid.Key, id string) (Call, error) {
	return one(ctx, r, jsonColumn[Call], `SELECT body FROM calls WHERE run_key = $1 AND id = $2`, key, id)
}

// OpenCalls returns a run's calls that have no result.
func (r Reader) OpenCalls(ctx context.Context, key runid.Key) ([]Call, error) {
	return all(ctx, r, jsonColumn[Call], `SELECT body FROM calls WHERE run_key = $1 AND open`, key)
}

// PutCall stores a call of the transaction's run.
func (tx *RunTx) PutCall(ctx context.Context, call Call) error {
	return tx.exec(ctx, `INSERT INTO calls VALUES ($1, $2, $3, $4)
		ON CONFLICT (run_key, id) DO UPDATE SET open = excluded.open, body = excluded.body`,
		tx.Run.Key, call.ID, call.Result == nil, asJSON{call})
}
