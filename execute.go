package belay

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"

	"github.com/belay/belay/activities"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/internal/config/yamlfile"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/workflows"
)

// This file has the activities with which a workflow starts a run and waits for it. They are
// here, and not in package activities, because they do what a client does.

// maxExecuteResultBytes limits the text and the output of a result. Temporal takes 2 MB, and JSON
// may need six bytes for one of text.
const maxExecuteResultBytes = 128 << 10

func (w *Worker) registerExecute(r worker.ActivityRegistry) {
	activities.RegisterFunc(w.activities, r, wire.CreateRun, withRefusal(w.createRun))
	activities.RegisterFunc(w.activities, r, wire.CreateScheduledRun, withRefusal(w.createScheduledRun))
	activities.RegisterFunc(w.activities, r, wire.CancelRun, func(ctx context.Context, key runid.Key) (struct{}, error) {
		return store.OrZero(struct{}{}, w.client.store.MarkCancelling(ctx, key))
	})
	activities.RegisterFunc(w.activities, r, wire.AwaitRun, w.awaitRun)
}

// withRefusal makes an invalid request an activity's result, so that Temporal does not retry it.
// A session that is in use stays an error, and the workflow so waits its turn.
func withRefusal[In any](create func(context.Context, In) (wire.Created, error)) func(context.Context, In) (wire.Created, error) {
	return func(ctx context.Context, in In) (wire.Created, error) {
		created, err := create(ctx, in)
		if errors.Is(err, ErrInvalid) {
			return wire.Created{Refusal: clip.Middle(err.Error(), 2048)}, nil
		}
		return created, err
	}
}

// createRun stores the run that a call of belay.Execute asks for.
func (w *Worker) createRun(ctx context.Context, call wire.Execution) (wire.Created, error) {
	asked, req, err := parseExecuteRequest(call.Request)
	if err != nil {
		return wire.Created{}, invalid("%w", err)
	}
	c := w.client.As(cmp.Or(asked.Tenant, defaultName), cmp.Or(asked.User, defaultName))
	create := func(id string) (wire.Created, error) {
		req.ID = id
		n, err := c.newRun(req, store.NewRun{}, func(*store.Spec) {})
		if err != nil {
			return wire.Created{}, err
		}
		return c.createForWorkflow(ctx, n)
	}
	if asked.ID != "" {
		return create(asked.ID)
	}

	// A retry of the caller must find the same run, but a caller that asks the same thing twice must
	// get two. So the IDs of a caller's equal requests form a sequence that is the same for all its
	// attempts, and each call claims the first that no other call of its own attempt has claimed.
	self := thisWorkflow(ctx)
	caller := *cmp.Or(call.Parent, &self)
	claimant, err := w.firstAttempt(ctx, self)
	if err != nil {
		return wire.Created{}, err
	}
	origin, err := w.firstAttempt(ctx, caller)
	if err != nil {
		return wire.Created{}, err
	}
	encoded, err := json.Marshal(asked)
	if err != nil {
		return wire.Created{}, err
	}
	sum := sha256.Sum256(append([]byte(origin), encoded...))
	for n := 1; ; n++ {
		id := fmt.Sprintf("wf-%x-%d", sum[:10], n)
		holder, err := store.OrZero(store.ClaimRecord(caller.RunID).Get(ctx, c.store.Reader, runid.NewKey(c.tenant, id)))
		if err != nil {
			return wire.Created{}, err
		} else if holder != "" && holder != claimant {
			continue
		}
		created, err := create(id)
		if err != nil {
			return created, err
		}
		if claimed, err := c.store.Claim(ctx, created.Key, caller.RunID, claimant); err != nil || claimed {
			return created, err
		}
	}
}

func parseExecuteRequest(data json.RawMessage) (asked workflows.ExecuteRequest, req Request, err error) {
	root, err := yamlfile.Parse("the request", data)
	if err == nil {
		err = root.Decode(&asked)
	}
	if err != nil {
		return asked, req, err
	}
	if asked.Workspace != "" && !filepath.IsAbs(asked.Workspace) {
		return asked, req, errors.New("the workspace must be an absolute path")
	}
	req = Request{
		Input: asked.Input, Attachments: asked.Attachments, Session: asked.Session, Harness: asked.Harness,
		Model: asked.Model, Effort: asked.Effort, Temperature: asked.Temperature, MaxOutputTokens: asked.MaxOutputTokens,
		Workspace: asked.Workspace, Repository: asked.Repository, Ref: asked.Ref, Worktree: asked.Worktree,
		Approve: asked.Approve, Reviewers: asked.Reviewers, Grants: asked.Grants, Budgets: asked.Budgets,
		Timeout: time.Duration(asked.TimeoutSeconds) * time.Second, ApprovalTimeout: time.Duration(asked.ApprovalTimeoutSeconds) * time.Second,
	}
	if root.At("output_schema").Exists() {
		req.OutputSchema = asked.OutputSchema
	}
	if root.At("graph").Exists() {
		g, err := graph.Parse("graph", asked.Graph)
		if err != nil {
			return asked, req, err
		}
		req.Graph = &g
	}
	return asked, req, nil
}

// thisWorkflow returns the workflow that has scheduled an activity.
func thisWorkflow(ctx context.Context) wire.Workflow {
	info := activity.GetInfo(ctx)
	return wire.Workflow{Namespace: info.Namespace, ID: info.WorkflowExecution.ID, RunID: info.WorkflowExecution.RunID}
}

// firstAttempt returns the Temporal run ID of a workflow's first attempt. Temporal's own first run
// ID would not do, because cron and continue-as-new keep it too, and those do new work.
func (w *Worker) firstAttempt(ctx context.Context, workflow wire.Workflow) (runID string, _ error) {
	// A worker that has not started is in a test environment, which has no histories.
	for runID = workflow.RunID; w.started.Load(); {
		page, err := w.client.temporal.WorkflowService().GetWorkflowExecutionHistory(ctx, &workflowservice.GetWorkflowExecutionHistoryRequest{
			Namespace: workflow.Namespace, Execution: &commonpb.WorkflowExecution{WorkflowId: workflow.ID, RunId: runID}, MaximumPageSize: 1,
		})
		events := page.GetHistory().GetEvents()
		if err != nil && !workflowGone(err) {
			return "", err
		} else if len(events) == 0 {
			break
		}
		started := events[0].GetWorkflowExecutionStartedEventAttributes()
		if started.GetInitiator() != enums.CONTINUE_AS_NEW_INITIATOR_RETRY {
			break
		}
		runID = started.GetContinuedExecutionRunId()
	}
	return runID, nil
}

// createForWorkflow stores a run, unless it exists, for the activity's workflow to launch.
func (c *Client) createForWorkflow(ctx context.Context, n store.NewRun) (created wire.Created, err error) {
	n.Launcher = new(thisWorkflow(ctx))
	_, row, isNew, err := c.create(ctx, n)
	if err != nil {
		return created, err
	}
	created = wire.Created{Key: row.Key, Begun: row.Begun || row.Status.Finished(), FairnessKey: fairShare(c.tenant).FairnessKey}
	if !isNew && !created.Begun {
		err = c.store.Update(ctx, func(tx *store.Tx) error { return store.LauncherRecord.Put(ctx, tx, row.Key, *n.Launcher) })
	}
	if err != nil {
		return created, err
	}
	spec, err := store.SpecRecord.Get(ctx, c.store.Reader, row.Key)
	if err != nil {
		return created, err
	}
	created.TaskQueue = spec.TaskQueue
	created.Summary, created.Details, err = c.describeWorkflow(ctx, row.Key, spec)
	return created, err
}

// awaitRun returns a run's result. Until there is one it fails, and Temporal's retries then wait
// for the run without a worker and without adding to the history.
func (w *Worker) awaitRun(ctx context.Context, run wire.Awaited) (workflows.ExecuteResult, error) {
	s := w.client.store
	result, err := store.ResultRecord.Get(ctx, s.Reader, run.Key)
	if errors.Is(err, store.ErrNotFound) {
		err = notFinished(ctx, s, run.Key)
	}
	if err != nil {
		return workflows.ExecuteResult{}, err
	}
	brief := workflows.ExecuteResult{RunID: run.Key.RunID(), Status: result.Status, Reason: result.Reason}
	if !run.WithText {
		return brief, nil
	}
	brief.Error, brief.Text = result.Error, clip.Middle(result.Text, maxExecuteResultBytes)
	if len(result.Output) <= maxExecuteResultBytes {
		brief.Output = result.Output
	}
	brief.Truncated = max(len(result.Text), len(result.Output)) > maxExecuteResultBytes
	return brief, nil
}

// notFinished returns the error for a run that has no result.
func notFinished(ctx context.Context, s *store.Store, key runid.Key) error {
	if _, err := s.Run(ctx, key); errors.Is(err, store.ErrNotFound) {
		return temporal.NewNonRetryableApplicationError("the run has been removed", wire.NotFoundError, nil)
	} else if err != nil {
		return err
	}
	// The launcher has done its part. If the run has no workflow even so, a worker must end it.
	if activity.GetInfo(ctx).Attempt == 1 {
		if err := s.Update(ctx, func(tx *store.Tx) error { return store.LauncherRecord.Delete(ctx, tx, key) }); err != nil {
			return err
		}
	}
	return temporal.NewApplicationErrorWithOptions("the run has not finished", wire.RetryError,
		temporal.ApplicationErrorOptions{Category: temporal.ApplicationErrorCategoryBenign})
}
