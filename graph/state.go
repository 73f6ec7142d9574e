package graph

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/belay/belay/approvals"
)

// State is the data that a graph's nodes read and write: a map from keys to JSON
// values. The same type holds a patch, which is what one node writes. A patch
// replaces the keys that it has, and leaves the others unchanged.
type State map[string]json.RawMessage

// StateOf converts a struct or a map to a State, using encoding/json.
func StateOf(v any) (State, error) {
	data, err := json.Marshal(v)
	if err != nil {
		return nil, err
	}
	var state State
	if json.Unmarshal(data, &state) != nil {
		return nil, fmt.Errorf("a state is a JSON object, and %T is not one", v)
	}
	return state, nil
}

// Decode copies the state into the value that v points to, using encoding/json.
func (s State) Decode(v any) error {
	data, err := json.Marshal(s)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, v)
}

// With returns a copy of s with the patch applied.
func (s State) With(patch State) State {
	patched := make(State, len(s)+len(patch))
	maps.Copy(patched, s)
	maps.Copy(patched, patch)
	return patched
}

// Result is the outcome of a tool, agent or plan node, in the form that
// expressions read. Any other node that has [Node.AllowFailure] also writes one under its ID.
type Result struct {
	// OK is false if the work failed, and Error then says why. That happens only with
	// [Node.AllowFailure], since the node otherwise fails and has no result.
	OK    bool   `json:"ok"`
	Error string `json:"error,omitempty"`
	Text  string `json:"text"`
	// Output is an agent's structured answer, a plan's results by step ID, or a tool's
	// text if that text is JSON.
	Output   json.RawMessage `json:"output,omitempty"`
	ExitCode *int            `json:"exit_code,omitempty"`
	// Branch is the git branch with the work of an agent that has a worktree of its own.
	Branch string `json:"branch,omitempty"`
}

// Function is Go code that a node can call by name. It runs as if it were a tool
// named workflow:GRAPH/NODE/FUNCTION, so the run's grants, policies and budget
// apply.
type Function struct {
	// Class says what the function can do, as it does for a tool. A function with no
	// class is treated as having side effects, and needs approval.
	Class approvals.Class
	// Repeatable declares that running the function twice has the same effect as
	// running it once.
	Repeatable bool
	// Timeout limits each call, as [harness.Tool.Timeout] does. The default is one hour.
	Timeout time.Duration
	// Run receives a copy of the state that the node sees, and returns the node's
	// patch. Its context carries a harness.Call, which has an idempotency key.
	Run func(ctx context.Context, state State) (State, error)
}

// NewFunction adapts a typed Go function to a [Function]. The state is decoded
// into In, and the fields of Out become the node's patch.
func NewFunction[In, Out any](class approvals.Class, run func(context.Context, In) (Out, error)) Function {
	return Function{Class: class, Run: func(ctx context.Context, state State) (State, error) {
		var in In
		if err := state.Decode(&in); err != nil {
			return nil, errors.Join(errors.New("the state does not fit the function"), err)
		}
		out, err := run(ctx, in)
		if err != nil {
			return nil, err
		}
		return StateOf(out)
	}}
}

// Builder returns the graph for one pass of a [Repeat], given a copy of the state.
// It may be called again after a crash, so it must have no side effects.
type Builder func(ctx context.Context, state State) (Graph, error)
