package graph

import (
	"encoding/json"
	"fmt"

	"github.com/belay/belay/internal/yamlfile"
)

// MaxPlanBytes bounds a plan, and each revision of it, as JSON.
const MaxPlanBytes = 128_000

// Step is a node of a plan.
type Step struct {
	ID string `json:"id"`
	// Use is the NAME@VERSION of an [Entry].
	Use string `json:"use"`
	// Args are a tool's arguments, or an agent's "prompt" and "inputs". In place
	// of any value, {"$from": "ID.text"} or {"$from": "ID.output.FIELD"} refers to
	// another step's result, and waits for it.
	Args      json.RawMessage `json:"args,omitempty"`
	DependsOn []string        `json:"depends_on,omitempty"`
}

// Revision is a change to a plan.
type Revision struct {
	// Base is the version that it changes.
	Base int `json:"base"`
	// Steps are added, or replace those with the same IDs.
	Steps  []Step   `json:"steps,omitempty"`
	Remove []string `json:"remove,omitempty"`
}

// ParseRevision reads a revision, in JSON or YAML.
func ParseRevision(name string, data []byte) (r Revision, err error) {
	if len(data) > MaxPlanBytes {
		return r, because(ReasonPlanInvalid, fmt.Errorf("the plan is %d bytes; the limit is %d", len(data), MaxPlanBytes))
	}
	err = yamlfile.Unmarshal(name, data, &r)
	return r, because(ReasonPlanInvalid, err)
}
