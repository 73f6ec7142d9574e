package store

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/belay/belay/graph"
)

// GraphRecord holds the graph that a client asked for, or the current graph of a
// planner. It is kept apart from the spec, because every child run reads the spec.
const GraphRecord Record[graph.Graph] = "graph"

// maxInlineBytes is the size of the largest value that a [State] holds itself.
const maxInlineBytes = 4096

// State is a graph's state in its stored form. A large value is kept as an artifact, so
// it is stored once however many nodes, loop passes and children use it.
type State map[string]storedValue

type storedValue struct {
	Value    json.RawMessage `json:"value,omitempty"`
	Artifact string          `json:"artifact,omitempty"`
}

// PackState returns the stored form of a state.
func (tx *RunTx) PackState(ctx context.Context, state graph.State) (State, error) {
	packed := make(State, len(state))
	for key, value := range state {
		if len(value) <= maxInlineBytes {
			packed[key] = storedValue{Value: value}
			continue
		}
		artifact, err := tx.PutArtifact(ctx, tx.Run.Identity, value)
		if err != nil {
			return nil, err
		}
		packed[key] = storedValue{Artifact: artifact.ID}
	}
	return packed, nil
}

// UnpackState undoes [RunTx.PackState] for a run of the same tree.
func (r Reader) UnpackState(ctx context.Context, run Run, packed State) (state graph.State, err error) {
	state = make(graph.State, len(packed))
	for key, stored := range packed {
		if stored.Artifact == "" {
			state[key] = stored.Value
			continue
		}
		if state[key], err = r.Artifact(ctx, run.Identity, stored.Artifact); err != nil {
			// Do not wrap the error. A caller would take ErrNotFound to mean that the
			// state itself does not exist.
			return nil, fmt.Errorf("load the artifact %s of a graph's state: %s", stored.Artifact, err.Error())
		}
	}
	return state, nil
}
