package store

import (
	"context"
	"encoding/json"
	"time"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// Call is the stored state of a tool call. A call is open until it has a result.
type Call struct {
	model.ToolCall
	// Original holds the arguments with which the call was made, if a reviewer has replaced them.
	Original json.RawMessage `json:"original,omitempty"`
	// Position is the place in the conversation that is reserved for the result. It is
	// zero for a call that no model asked for.
	Position int `json:"position,omitempty"`
	// OutputLimit is how many bytes of the output the model is shown.
	OutputLimit int `json:"output_limit,omitempty"`
	// Pageable says that the model has the tool that reads the rest of a long output.
	Pageable bool `json:"pageable,omitempty"`
	// Withheld marks a call to a tool that the model was not offered in that round.
	Withheld bool `json:"withheld,omitempty"`
	// ByCompletionPolicy marks a call by a completion policy, which needs no approval and
	// spends no budget.
	ByCompletionPolicy bool `json:"by_host,omitempty"`

	// Started is set once the call has passed every check and has been counted against
	// the budget.
	Started bool `json:"started,omitempty"`
	// Approvers and NoSelfApproval are the limits that a rule put on who may approve the call. They
	// also limit who may have it run again.
	Approvers      []string `json:"approvers,omitempty"`
	NoSelfApproval bool     `json:"no_self_approval,omitempty"`
	// Retries counts how often a person has had the call run again.
	Retries int `json:"retries,omitempty"`
	// Unstarted counts how often no worker has started the activity of a remote tool.
	Unstarted int `json:"unstarted,omitempty"`
	// TimedOutAfter is the timeout that made the call's effect unknown, if one did.
	TimedOutAfter time.Duration `json:"timed_out_after,omitempty"`
	// Delegated holds the tool's output if the tool did not produce a result itself, but
	// returned a question for the user, a task for a child run or a time to wait for.
	Delegated *harness.Output `json:"handed,omitempty"`
	// Result is nil while the call is open.
	Result *wire.ToolResult `json:"result,omitempty"`
	// Output is the tool's output. It is stored here only if the call has no Position,
	// and otherwise in the conversation.
	Output *harness.Output `json:"output,omitempty"`
	// Guidance follows the output in the conversation, and is not shortened with it.
	Guidance string `json:"-"`
}

// Edit replaces the call's arguments.
func (c *Call) Edit(arguments json.RawMessage) {
	c.Original, c.Arguments = c.AsMade().Arguments, arguments
}

// AsMade returns the call with the arguments that it had before any edit.
func (c Call) AsMade() Call {
	if c.Original != nil {
		c.Arguments, c.Original = c.Original, nil
	}
	return c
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
