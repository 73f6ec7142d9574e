package workflows

import (
	"encoding/json"
	"errors"
	"fmt"

	"go.temporal.io/sdk/workflow"
)

const maxStateBytes = 256 << 10

var errRollover = errors.New("the run continues as new; return this error from the driver")

// Checkpoint lets a long run shed its Temporal history. Call it at the top of the
// driver's loop, with all that the driver needs to go on from there, and return
// its error: Drive is then called afresh, and finds the state with [Run.Restore].
//
// Most calls do nothing, as does any made while work from [Run.Go] is running.
// The state is encoded as JSON, in at most 256 KiB.
func (r *Run) Checkpoint(state any) error {
	if r.state.Driver != nil && !r.checkpointed {
		// The driver is back where it left off. Leaving again would get it nowhere.
		r.checkpointed = true
		return nil
	}
	info := workflow.GetInfo(r.ctx)
	if r.working > 0 || info.GetCurrentHistoryLength() < r.plan.MaxHistoryEvents && !info.GetContinueAsNewSuggested() {
		return nil
	}
	encoded, err := json.Marshal(state)
	if err != nil {
		return fmt.Errorf("the driver's state: %w", err)
	}
	if len(encoded) > maxStateBytes {
		return fmt.Errorf("the driver's state is %d bytes; the limit is %d", len(encoded), maxStateBytes)
	}
	r.state.Driver = encoded
	return errRollover
}

// Restore decodes the state of the last [Run.Checkpoint] that took effect. If
// there has been none, it leaves state as it is.
func (r *Run) Restore(state any) error {
	if r.state.Driver == nil {
		return nil
	}
	return json.Unmarshal(r.state.Driver, state)
}
