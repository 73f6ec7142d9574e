package workflows

import (
	"encoding/json"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/belay/belay/approvals"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

const (
	// ExecuteWorkflow is the workflow type that runs an agent and returns its result. It takes an
	// [ExecuteRequest] and returns an [ExecuteResult], both as JSON, so any language can start it.
	ExecuteWorkflow = "belay.Execute"
	// InvalidRequestError is the type of the application error with which that workflow fails if
	// it cannot make a run of the request.
	InvalidRequestError = "belay.InvalidRequest"
)

// ExecuteRequest asks for a run. Only Input is required. The JSON names are those of the HTTP
// API, and the fields without a comment are documented on belay.Request.
type ExecuteRequest struct {
	Input       string       `json:"input,omitempty"`
	Attachments []model.Part `json:"attachments,omitempty"`
	// ID is the run's ID, and a second call with the same ID returns the first run's result. By
	// default the ID is derived from the call, so that a retry of the calling workflow finds its run.
	ID      string `json:"id,omitempty"`
	Session string `json:"session,omitempty"`
	// Tenant and User own the run, and both default to "default". Belay trusts them, so Temporal's
	// own access control must decide who may start workflows.
	Tenant string `json:"tenant,omitempty"`
	User   string `json:"user,omitempty"`

	Harness string `json:"harness,omitempty"`
	// Graph is a graph in the format of a graph file, as JSON.
	Graph json.RawMessage `json:"graph,omitempty"`

	Model           string          `json:"model,omitempty"`
	Effort          string          `json:"effort,omitempty"`
	Temperature     *float64        `json:"temperature,omitempty"`
	MaxOutputTokens int             `json:"max_output_tokens,omitempty"`
	OutputSchema    json.RawMessage `json:"output_schema,omitempty"`

	// Workspace is an absolute path on the worker.
	Workspace  string         `json:"workspace,omitempty"`
	Repository string         `json:"repository,omitempty"`
	Ref        string         `json:"ref,omitempty"`
	Worktree   bool           `json:"worktree,omitempty"`
	Approve    approvals.Mode `json:"approve,omitempty"`
	Reviewers  []string       `json:"reviewers,omitempty"`
	Grants     harness.Grants `json:"grants,omitzero"`
	Budgets    budgets.Limits `json:"budgets,omitzero"`

	TimeoutSeconds         int32 `json:"timeout_seconds,omitempty"`
	ApprovalTimeoutSeconds int32 `json:"approval_timeout_seconds,omitempty"`
}

// ExecuteResult is how a run ended. The fields without a comment are those of [harness.Result].
type ExecuteResult struct {
	RunID  string          `json:"run_id"`
	Status harness.Status  `json:"status"`
	Reason string          `json:"reason"`
	Error  string          `json:"error,omitempty"`
	Text   string          `json:"text"`
	Output json.RawMessage `json:"output"`
	// Truncated is set if the result is too large for Temporal. A text of over 128 KiB has then lost
	// its middle, and an output of over 128 KiB is left out. Belay's store has both in full.
	Truncated bool `json:"truncated,omitempty"`
}

// Execute runs an agent from your own workflow, on the Belay workers of a task queue, and waits
// for its result. It starts [ExecuteWorkflow] as a child, with any other child options that ctx has.
//
// A run that fails or stops gives a result and no error, so check the status. Cancelling ctx
// cancels the run, and Execute returns once the run has ended.
func Execute(ctx workflow.Context, taskQueue string, request ExecuteRequest) (result ExecuteResult, err error) {
	options := workflow.GetChildWorkflowOptions(ctx)
	options.TaskQueue, options.WaitForCancellation = taskQueue, true
	err = workflow.ExecuteChildWorkflow(workflow.WithChildOptions(ctx, options), ExecuteWorkflow, request).Get(ctx, &result)
	return result, err
}

// execute is [ExecuteWorkflow]. It leaves the request undecoded, because Temporal would ignore a
// misspelt field, such as that of a budget.
func execute(ctx workflow.Context, request json.RawMessage) (ExecuteResult, error) {
	call := wire.Execution{Request: request}
	if info := workflow.GetInfo(ctx); info.ParentWorkflowExecution != nil {
		parent := info.ParentWorkflowExecution
		call.Parent = &wire.Workflow{Namespace: info.ParentWorkflowNamespace, ID: parent.ID, RunID: parent.RunID}
	}
	return runToEnd(ctx, wire.CreateRun, call)
}

// runScheduled is the workflow that a schedule starts. It lasts as long as its run, so that
// Temporal can apply the overlap policy. It returns no text, because the run may be private.
func runScheduled(ctx workflow.Context, schedule wire.ScheduleKey) (harness.Status, error) {
	at, ok := workflow.GetTypedSearchAttributes(ctx).GetTime(temporal.NewSearchAttributeKeyTime("TemporalScheduledStartTime"))
	if !ok {
		at = workflow.GetInfo(ctx).WorkflowStartTime // Somebody has started it by hand.
	}
	result, err := runToEnd(ctx, wire.CreateScheduledRun, wire.Occurrence{Schedule: schedule, At: at})
	return result.Status, err
}

// runToEnd has an activity store a run, unless it exists, and then sees the run to its end.
func runToEnd(ctx workflow.Context, create string, input any) (result ExecuteResult, err error) {
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		StartToCloseTimeout: time.Minute, HeartbeatTimeout: firstHeartbeatTimeout, WaitForCancellation: true, RetryPolicy: &retryForever,
	})
	var run wire.Created
	if err := workflow.ExecuteActivity(ctx, create, input).Get(ctx, &run); err != nil {
		return result, err
	}
	if run.Refusal != "" {
		return result, temporal.NewNonRetryableApplicationError(run.Refusal, InvalidRequestError, nil)
	}
	workflow.SetCurrentDetails(ctx, run.Details)

	// The cancel is stored before it is delivered, as a client's is. From then on no effect can start.
	waitCtx := uncancellable(ctx)
	childCtx, cancelChild := workflow.WithCancel(waitCtx)
	workflow.Go(waitCtx, func(waitCtx workflow.Context) {
		ctx.Done().Receive(waitCtx, nil)
		_ = workflow.ExecuteActivity(waitCtx, wire.CancelRun, run.Key).Get(waitCtx, nil) // It is retried until it succeeds.
		cancelChild()
	})

	if !run.Begun {
		// The result comes from the store, whether this child fails or is running already. The child
		// outlives this workflow, because Temporal terminates this one when its parent fails, and
		// the parent's retry should find the run still going.
		_ = workflow.ExecuteChildWorkflow(workflow.WithChildOptions(childCtx, workflow.ChildWorkflowOptions{
			WorkflowID: string(run.Key), TaskQueue: run.TaskQueue, Priority: temporal.Priority{FairnessKey: run.FairnessKey},
			StaticSummary: run.Summary, StaticDetails: run.Details, WaitForCancellation: true,
			ParentClosePolicy: enums.PARENT_CLOSE_POLICY_ABANDON, WorkflowIDReusePolicy: enums.WORKFLOW_ID_REUSE_POLICY_ALLOW_DUPLICATE,
		}), wire.RunWorkflow, continueAsNewState{}).Get(waitCtx, nil)
	}
	await := wire.Awaited{Key: run.Key, WithText: create == wire.CreateRun}
	if err := workflow.ExecuteActivity(waitCtx, wire.AwaitRun, await).Get(waitCtx, &result); err != nil {
		return result, err
	}
	if result.Status == harness.Cancelled {
		return result, ctx.Err()
	}
	return result, nil
}
