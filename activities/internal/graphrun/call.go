package graphrun

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/belay/belay/activities/internal/graphstate"
	"github.com/belay/belay/activities/internal/toolcall"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/graphs/schedule"
	"github.com/belay/belay/internal/store"
)

// functionName is the name under which grants and policies see the node's function.
func (n *nodeRun) functionName() string {
	return fmt.Sprintf("workflow:%s/%s/%s", n.parent.Scope, n.ID, n.Function)
}

// draftCall returns the node's call, with its arguments filled in.
func (n *nodeRun) draftCall(ctx context.Context) (store.Call, error) {
	args, err := schedule.Arguments(ctx, n.Node, n.seen)
	call := toolcall.New(n.attempt, graphstate.CallPart, n.Tool, args)
	if n.Function != "" {
		call.Name = n.functionName()
	}
	return call, err
}

// prepareCall returns a function that stores the node's call.
func (n *nodeRun) prepareCall(ctx context.Context) (func(*store.RunTx) error, error) {
	call, err := n.draftCall(ctx)
	return func(tx *store.RunTx) error { return tx.PutCall(ctx, call) }, err
}

// dispatchCall runs the node's tool or function, and makes the result the node's outcome.
func (n *nodeRun) dispatchCall(ctx context.Context) (schedule.Outcome, error) {
	w, options := n.env.Worker, toolcall.Node{InGraph: true, AdmissionLimit: n.parent.AdmissionLimit}
	if function, ok := w.Functions[n.Function]; ok {
		options.Function = n.asTool(function)
	}
	call, err := toolcall.Dispatch(ctx, w, n.attempt, toolcall.Stored(graphstate.CallID(n.attempt.Run, n.ID)), options)
	if err != nil {
		return schedule.Outcome{}, err
	}
	return n.outcomeOf(ctx, call)
}

// failedBy reports whether the result of a call makes the node fail.
func (n *nodeRun) failedBy(call store.Call) bool {
	failure := call.Output.Failure
	// allow_failure covers only a call that ran and is known to have failed.
	return failure != nil && (!n.AllowFailure || !call.Started || call.Result.Ending != nil || failure.Kind == harness.FailUnknown)
}

// outcomeOf returns the outcome that the result of its call gives the node.
func (n *nodeRun) outcomeOf(ctx context.Context, call store.Call) (schedule.Outcome, error) {
	out := call.Output
	if n.failedBy(call) {
		outcome := failedNode(out.Failure.Kind, out.Failure.Message)
		if ending := call.Result.Ending; ending != nil {
			outcome.Halt, outcome.Reason = true, ending.Reason
		}
		return outcome, nil
	}
	result := graph.Result{OK: out.Failure == nil, Text: out.Text, ExitCode: out.ExitCode}
	if out.Failure != nil {
		result.Error = out.Failure.Message
	}
	if json.Valid([]byte(out.Text)) {
		result.Output = json.RawMessage(out.Text)
	}
	if n.Function == "" {
		return completedNode(schedule.Patch(ctx, n.Node, n.seen, result))
	}
	var patch graph.State
	if out.Text != toolcall.OutputLost && json.Unmarshal(result.Output, &patch) != nil {
		return failedNode(harness.FailTool, "middleware changed the function's patch into something that is not a JSON object"), nil
	}
	return completedNode(patch, nil)
}

// asTool wraps a function as a tool, so that it passes the same grants, policies and journal.
// The tool's output is the function's patch, as JSON.
func (n *nodeRun) asTool(function graph.Function) *harness.Tool {
	return &harness.Tool{
		Name: n.functionName(), Class: function.Class, Repeatable: function.Repeatable, Timeout: function.Timeout,
		Run: func(ctx context.Context, _ json.RawMessage) (harness.Output, error) {
			patch, err := function.Run(ctx, copyOf(n.seen))
			if err != nil {
				return harness.Output{}, err
			}
			text, err := json.Marshal(patch)
			if len(text) > harness.MaxArtifactBytes {
				err = fmt.Errorf("the patch is %d bytes; the limit is %d", len(text), harness.MaxArtifactBytes)
			}
			return harness.Output{Text: string(text)}, err
		},
	}
}
