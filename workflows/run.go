package workflows

import (
	"encoding/json"
	"fmt"

	"go.temporal.io/sdk/workflow"

	"github.com/belay/belay/budgets"
	"github.com/belay/belay/internal/wire"
)

// Run is a run, as its [Driver] sees it. Every method is durable: when the driver is
// replayed after a crash, the method returns what it returned the first time, and
// does not repeat its work.
type Run struct {
	// ctx belongs to one coroutine, which is why each function that Go starts gets a
	// Run of its own.
	ctx  workflow.Context
	exec *execution
	// started tracks the functions that were started with this Run's Go method.
	started *group
}

// ID returns the run's ID.
func (r *Run) ID() string { return r.exec.key.RunID() }

// Task returns what the user asked. It is also the first message of the run's
// part of the conversation.
func (r *Run) Task() Text { return Text(r.exec.state.Settings.Task) }

// Options decodes the definition's [harness.Driver.Options], if it has any.
func (r *Run) Options(options any) error {
	encoded, err := r.Read(Text(r.exec.state.Settings.Options))
	if err != nil || encoded == "" {
		return err
	}
	if err := json.Unmarshal([]byte(encoded), options); err != nil {
		return fmt.Errorf("the options of driver %q: %w", r.exec.driver.Name, err)
	}
	return nil
}

// Read returns the content of a text, which may be at most 65,536 bytes long. The
// content is recorded in Temporal's history.
func (r *Run) Read(text Text) (string, error) {
	if text.Ref == "" {
		return text.Preview, nil
	}
	return runStep[string](r.ctx, r.exec, wire.Read, "", wire.Text(text))
}

// Budget returns the state of the budget that the run shares with its tree.
func (r *Run) Budget() (budgets.Snapshot, error) {
	return runStep[budgets.Snapshot](r.ctx, r.exec, wire.Budget, "", struct{}{})
}
