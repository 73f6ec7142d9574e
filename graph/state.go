package graph

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	"github.com/belay/belay/approvals"
)

// State maps keys to JSON values. It is also the form of a patch, which replaces
// the keys that it has and leaves the others.
type State map[string]json.RawMessage

// StateOf returns the fields of a struct or a map, as encoding/json encodes them.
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

// Decode stores a copy of the state in what v points to, as encoding/json does.
func (s State) Decode(v any) error {
	data, err := json.Marshal(s)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, v)
}

// With returns a new state: s with a patch applied.
func (s State) With(patch State) State {
	patched := make(State, len(s)+len(patch))
	maps.Copy(patched, s)
	maps.Copy(patched, patch)
	return patched
}

// Result is what a tool, an agent or a plan gave, as expressions see it.
type Result struct {
	// OK is false only under [Node.AllowFailure], and Error then says why.
	OK    bool   `json:"ok"`
	Error string `json:"error,omitempty"`
	Text  string `json:"text"`
	// Output is an agent's structured answer, a plan's results by step, or a
	// tool's text if that is JSON.
	Output   json.RawMessage `json:"output,omitempty"`
	ExitCode *int            `json:"exit_code,omitempty"`
}

// Function is Go code that a node can name. It is dispatched like a tool called
// workflow:GRAPH/NODE/FUNCTION, under the run's grants, policies and budget.
type Function struct {
	// Class is as for a tool: a function with none is an effect, and needs approval.
	Class approvals.Class
	// Repeatable says that running it twice is as good as once.
	Repeatable bool
	// Run gets a copy of what the node sees, and returns its patch. Its context
	// holds a harness.Call, with an idempotency key.
	Run func(ctx context.Context, state State) (State, error)
}

// NewFunction makes a [Function] of a typed one. In is decoded from the state,
// and the fields of Out are the patch.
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

// Builder makes the body of one pass of a [Repeat] from a copy of the state. It
// may be called again after a crash, so it must have no effects.
type Builder func(ctx context.Context, state State) (Graph, error)
