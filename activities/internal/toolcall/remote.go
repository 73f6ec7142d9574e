package toolcall

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/store/journal"
	"github.com/belay/belay/internal/wire"
)

// The run's workflow executes the activity or the workflow of a remote tool, so a call takes two
// attempts:
//
//  1. The first checks the call, takes its effect, and returns a [wire.Wait] that describes what
//     to execute. The effect stays executing.
//  2. The workflow executes it once, and passes the result to every later attempt at the step.
//     The next attempt confirms the effect from that result, or makes it unknown.
//
// An attempt that has no result for the call's current try knows that the workflow has not
// executed that try, so it can safely ask again.

// runRemote returns the result of a remote tool, or the error that asks the workflow for it.
func (c *call) runRemote(ctx context.Context) (harness.Output, error) {
	a, remote, try := c.attempt, c.tool.Remote, c.Retries+c.Unstarted
	if a.Remote == nil || a.Remote.Key != step.EffectKey(a.Run, c.ID) || a.Remote.Try != try {
		return harness.Output{}, c.askWorkflow(try)
	}
	switch result := a.Remote; result.Status {
	case wire.RemoteCompleted:
		return harness.Output{Text: result.Text}, nil
	case wire.RemoteFailed:
		return harness.Output{}, &harness.Failure{Kind: harness.FailTool, Message: result.Text}
	case wire.RemoteTimedOut:
		return harness.Output{}, timeoutError(c.timeout())
	case wire.RemoteUnstarted:
		if err := c.countUnstarted(ctx); err != nil {
			return harness.Output{}, fmt.Errorf("%w: %w", harness.ErrHandover, err) // The next attempt has the result too.
		}
		return harness.Output{}, fmt.Errorf("%w: no worker is taking activities from the task queue %q", harness.ErrUnavailable, remote.TaskQueue)
	default:
		return harness.Output{}, lostError(fmt.Sprintf("%s was interrupted: %s", cmp.Or(remote.Activity, remote.Workflow), result.Text))
	}
}

// lostError is the error of a remote call that was interrupted.
type lostError string

func (e lostError) Error() string { return string(e) }

func (lostError) Is(target error) bool {
	return target == harness.ErrUncertain || target == journal.ErrUnknown
}

// askWorkflow returns the error that has the workflow execute the call.
func (c *call) askWorkflow(try int) error {
	switch {
	case c.attempt.Private():
		return errors.New("the call did not run: its arguments would enter Temporal's history, which private mode forbids")
	case len(c.Arguments) > wire.MaxRemoteBytes:
		return &harness.Failure{Kind: harness.FailInvalidArguments, Message: fmt.Sprintf("The arguments may have at most %d bytes.", wire.MaxRemoteBytes)}
	}
	remote := c.tool.Remote
	call := &wire.RemoteCall{
		Try: try, Key: step.EffectKey(c.attempt.Run, c.ID), Activity: remote.Activity, Workflow: remote.Workflow, TaskQueue: remote.TaskQueue,
		Arguments: []json.RawMessage{c.Arguments}, Timeout: c.timeout(), Repeatable: c.tool.Repeatable || c.tool.Class == harness.ReadOnly,
	}
	if remote.Arguments != nil {
		properties := map[string]json.RawMessage{}
		if err := json.Unmarshal(c.Arguments, &properties); err != nil {
			return err
		}
		properties[harness.KeyArgument] = json.RawMessage(strconv.Quote(call.Key))
		call.Arguments = make([]json.RawMessage, len(remote.Arguments))
		for i, name := range remote.Arguments {
			call.Arguments[i] = properties[name] // One that is absent is encoded as null.
		}
	}
	// ErrHandover makes the journal leave the effect executing.
	return errors.Join(&wire.Wait{Remote: call}, harness.ErrHandover)
}

// awaitsRemote reports whether an error from [call.runRemote] leaves the call to a later attempt.
func (c *call) awaitsRemote(err error) bool {
	return c.tool.Remote != nil && errors.Is(err, harness.ErrHandover)
}

// countUnstarted begins the call's next try.
func (c *call) countUnstarted(ctx context.Context) error {
	return c.attempt.Update(ctx, func(tx *store.RunTx) error {
		if err := c.reload(ctx, tx.Reader); err != nil {
			return err
		}
		c.Unstarted = c.attempt.Remote.Try + 1 - c.Retries
		return tx.PutCall(ctx, c.Call)
	})
}
