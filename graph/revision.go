package graph

import (
	"encoding/json"
	"fmt"

	"github.com/belay/belay/internal/config/yamlfile"
)

// MaxPlanBytes is the size limit, as JSON, of a plan and of each revision.
const MaxPlanBytes = 128_000

// Step is a node of a plan.
type Step struct {
	ID string `json:"id"`
	// Use is the NAME@VERSION of an [Entry].
	Use string `json:"use"`
	// Args holds a tool's arguments, or an agent's "prompt" and "inputs". Any value
	// can be a reference to another step's result, written {"$from": "ID.text"} or
	// {"$from": "ID.output.FIELD"}. The step then waits for that other step.
	Args      json.RawMessage `json:"args,omitempty"`
	DependsOn []string        `json:"depends_on,omitempty"`
}

// Revision is a change to a plan.
type Revision struct {
	// Base is the version of the plan that the revision applies to.
	Base int `json:"base"`
	// Steps are added to the plan. Each replaces any existing step with the same ID.
	Steps  []Step   `json:"steps,omitempty"`
	Remove []string `json:"remove,omitempty"`
}

// ParseRevision reads a revision from JSON or YAML. Errors use name as the file
// name.
func ParseRevision(name string, data []byte) (r Revision, err error) {
	if len(data) > MaxPlanBytes {
		return r, withReason(ReasonPlanInvalid, fmt.Errorf("the plan is %d bytes; the limit is %d", len(data), MaxPlanBytes))
	}
	err = yamlfile.Unmarshal(name, data, &r)
	return r, withReason(ReasonPlanInvalid, err)
}
