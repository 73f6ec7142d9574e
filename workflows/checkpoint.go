package workflows

import (
	"encoding/json"
	"errors"
	"fmt"

	"go.temporal.io/sdk/workflow"
)

const maxStateBytes = 256 << 10

var errContinueAsNew = errors.New("the run continues as new; return this error from the driver")

// Checkpoint keeps the Temporal history of a long run short. Call it at the top of the
// driver's loop, with all the state that the driver needs to go on from there, and
// return any error from Drive. When the history has grown long, that error makes the
// workflow continue as new. Drive is then called again, and gets its state back from
// [Run.Restore].
//
// Checkpoint does nothing while the history is short, or while work from [Run.Go] is
// running. The state is encoded as JSON, in at most 256 KiB.
func (r *Run) Checkpoint(state any) error {
	if r.exec.state.Driver != nil && !r.exec.checkpointed {
		// The driver has just been restored. If it continued as new again at once, it
		// would never make progress.
		r.exec.checkpointed = true
		return nil
	}
	info := workflow.GetInfo(r.ctx)
	if r.exec.working > 0 || info.GetCurrentHistoryLength() < r.exec.state.Settings.MaxHistoryEvents && !info.GetContinueAsNewSuggested() {
		return nil
	}
	encoded, err := json.Marshal(state)
	if err != nil {
		return fmt.Errorf("the driver's state: %w", err)
	}
	if len(encoded) > maxStateBytes {
		return fmt.Errorf("the driver's state is %d bytes; the limit is %d", len(encoded), maxStateBytes)
	}
	r.exec.state.Driver = encoded
	return errContinueAsNew
}

// Restore decodes the state of the last [Run.Checkpoint] that took effect. If
// there has been none, it leaves state as it is.
func (r *Run) Restore(state any) error {
	if r.exec.state.Driver == nil {
		return nil
	}
	return json.Unmarshal(r.exec.state.Driver, state)
}
