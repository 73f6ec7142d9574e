package workflows

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/wire"
)

const (
	// remoteTools is the GetVersion ID of the change that executes a [wire.RemoteCall].
	remoteTools = "remote-tools"
	// remoteStartTimeout is how long an activity waits for a worker before its run pauses.
	remoteStartTimeout = time.Minute
	// repeatableAttempts is how often an activity that is safe to repeat is attempted.
	repeatableAttempts = 3
)

// callRemote executes the activity or the workflow of a remote tool. If the run is cancelled, it
// passes the cancel on and does not wait, because the function may never look for one.
func callRemote(ctx workflow.Context, call wire.RemoteCall, delay *time.Duration) (*wire.RemoteResult, error) {
	if workflow.GetVersion(ctx, remoteTools, workflow.DefaultVersion, 1) == workflow.DefaultVersion {
		// The code that wrote this history took the call for an empty wait.
		const message = "it did not start, because the run was on a worker that is too old for remote tools"
		return &wire.RemoteResult{Key: call.Key, Try: call.Try, Status: wire.RemoteFailed, Text: message}, backOff(ctx, delay)
	}
	var value converter.RawValue
	err := startRemote(ctx, call).Get(ctx, &value)
	if err != nil && ctx.Err() != nil {
		return nil, ctx.Err()
	}
	status, text := wire.RemoteCompleted, resultText(value)
	if err != nil {
		status, text = classifyRemoteError(call, err)
	}
	return &wire.RemoteResult{Key: call.Key, Try: call.Try, Status: status, Text: clip.Middle(text, wire.MaxRemoteBytes)}, nil
}

func startRemote(ctx workflow.Context, call wire.RemoteCall) workflow.Future {
	arguments := make([]any, len(call.Arguments))
	for i, argument := range call.Arguments {
		arguments[i] = argument
	}
	if call.Workflow != "" {
		return workflow.ExecuteChildWorkflow(workflow.WithChildOptions(ctx, workflow.ChildWorkflowOptions{
			WorkflowID: call.Key, TaskQueue: call.TaskQueue, WorkflowExecutionTimeout: call.Timeout,
			ParentClosePolicy: enums.PARENT_CLOSE_POLICY_REQUEST_CANCEL,
			// A person may have the call run again, with the same key.
			WorkflowIDReusePolicy: enums.WORKFLOW_ID_REUSE_POLICY_ALLOW_DUPLICATE,
		}), call.Workflow, arguments...)
	}
	retries := &temporal.RetryPolicy{MaximumAttempts: 1}
	if call.Repeatable {
		retries.MaximumAttempts = repeatableAttempts
	}
	return workflow.ExecuteActivity(workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		ActivityID: call.Key, TaskQueue: call.TaskQueue, RetryPolicy: retries,
		StartToCloseTimeout: cmp.Or(call.Timeout, activityTimeout), ScheduleToStartTimeout: remoteStartTimeout,
	}), call.Activity, arguments...)
}

// resultText returns a result as a model should read it: a string as it is, and any other value
// as JSON.
func resultText(value converter.RawValue) string {
	data := value.Payload().GetData()
	var text string
	switch encoding := string(value.Payload().GetMetadata()[converter.MetadataEncoding]); {
	case len(data) == 0:
		return "It has finished, and returned nothing."
	case json.Unmarshal(data, &text) == nil:
		return text
	case json.Valid(data):
		return string(data)
	default:
		return fmt.Sprintf("It has finished. Its result is %d bytes in the encoding %q, which is not JSON.", len(data), encoding)
	}
}

// classifyRemoteError tells an error that the function returned from one that interrupted it.
func classifyRemoteError(call wire.RemoteCall, err error) (wire.RemoteStatus, string) {
	cause := cmp.Or(errors.Unwrap(err), err) // The outer error only names the activity or the workflow.
	switch cause := cause.(type) {           //nolint:errorlint // A deeper cause is that of some step within the function.
	case *temporal.ApplicationError:
		return wire.RemoteFailed, cause.Message()
	case *temporal.ActivityError, *temporal.ChildWorkflowExecutionError:
		if app, ok := errors.AsType[*temporal.ApplicationError](cause); ok {
			return wire.RemoteFailed, app.Message()
		}
	case *temporal.TimeoutError:
		// A later attempt that finds no worker says nothing about the earlier ones, but then the
		// activity is safe to repeat.
		if call.Activity != "" && cause.TimeoutType() == enums.TIMEOUT_TYPE_SCHEDULE_TO_START {
			return wire.RemoteUnstarted, ""
		}
		return wire.RemoteTimedOut, ""
	}
	return wire.RemoteLost, cause.Error()
}
