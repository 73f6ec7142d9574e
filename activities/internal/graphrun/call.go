package graphrun

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/belay/belay/activities/internal/step"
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
	call := toolcall.New(n.attempt, n.launch.CallPart(), n.Tool, args)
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
	w, options := n.env.Worker, toolcall.Node{InGraph: true, AdmissionLimit: n.parent.AdmissionLimit, Timeout: time.Duration(n.Timeout)}
	if function, ok := w.Functions[n.Function]; ok {
		options.Function = n.asTool(function)
	}
	call, err := toolcall.Dispatch(ctx, w, n.attempt, toolcall.Stored(n.callID()), options)
	if err != nil {
		return schedule.Outcome{}, err
	}
	return n.outcomeOf(ctx, call)
}

// outcomeOf returns the outcome that the result of its call gives the node, or a [*failure].
func (n *nodeRun) outcomeOf(ctx context.Context, call store.Call) (schedule.Outcome, error) {
	out := call.Output
	result := graph.Result{OK: out.Failure == nil, Text: out.Text, ExitCode: out.ExitCode}
	if json.Valid([]byte(out.Text)) {
		result.Output = json.RawMessage(out.Text)
	}
	if out.Failure != nil {
		result.Error = out.Failure.Message
		return n.failureOfCall(ctx, call, result)
	}
	if n.Function == "" {
		return completedNode(schedule.Patch(ctx, n.Node, n.seen, result))
	}
	var patch graph.State
	if out.Text != toolcall.OutputLost && json.Unmarshal(result.Output, &patch) != nil {
		return failedNode(harness.FailTool, "middleware changed the function's patch into something that is not a JSON object"), nil
	}
	return n.completedWith(patch, nil)
}

// failureOfCall returns a [*failure] for a call that ran and is known to have failed, or that
// reached the node's own timeout. Any other failed call fails the node at once.
func (n *nodeRun) failureOfCall(ctx context.Context, call store.Call, result graph.Result) (outcome schedule.Outcome, _ error) {
	switch kind := call.Output.Failure.Kind; {
	case call.Result.Ending != nil:
		outcome = failedNode(call.Result.Ending.Reason, result.Error)
		outcome.Halt = true
		return outcome, nil
	case kind == harness.FailUnknown && call.TimedOutAfter > 0 && n.Timeout > 0:
		return outcome, &failure{Result: result, reason: harness.FailTimeout, mayHaveApplied: true}
	case kind == harness.FailUnknown, !call.Started:
		return failedNode(kind, result.Error), nil
	case kind == harness.FailTimeout, kind == harness.FailCommandLimit, kind == harness.ReasonCancelled:
		// An effect that its own tool has cut short may be half done. Only effects are in the journal.
		effect, err := store.OrZero(n.attempt.Store.Effect(ctx, step.EffectKey(n.attempt.Run, call.ID)))
		return outcome, cmp.Or[error](err, &failure{Result: result, reason: kind, mayHaveApplied: effect.State != "" || call.Delegated != nil})
	default:
		// A subagent may have done part of its task before it failed.
		hadSubagent := call.Delegated != nil && call.Delegated.Task != nil
		return outcome, &failure{Result: result, reason: kind, mayHaveApplied: hadSubagent || kind == harness.FailSkipped}
	}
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
