package store

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/belay/belay/graph"
)

// GraphRecord holds the graph that a client asked for, or a plan's as it stands.
// It is no part of the spec, which every child reads.
const GraphRecord Record[graph.Graph] = "graph"

// maxInlineBytes is the size of the largest value that a [State] holds itself.
const maxInlineBytes = 4096

// State is a graph's state as it is stored. A large value is an artifact, so the
// nodes, passes and children that share it cost one copy.
type State map[string]storedValue

type storedValue struct {
	Value    json.RawMessage `json:"value,omitempty"`
	Artifact string          `json:"artifact,omitempty"`
}

// PackState returns the stored form of a state.
func (tx *RunTx) PackState(ctx context.Context, state graph.State) (State, error) {
	packed := make(State, len(state))
	for key, value := range state {
		if packed[key] = (storedValue{Value: value}); len(value) <= maxInlineBytes {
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
		if state[key] = stored.Value; stored.Artifact == "" {
			continue
		}
		if state[key], err = r.Artifact(ctx, run.Identity, stored.Artifact); err != nil {
			// It must not read as the absence of the record that refers to it.
			return nil, fmt.Errorf("load the artifact %s of a graph's state: %s", stored.Artifact, err.Error())
		}
	}
	return state, nil
}
