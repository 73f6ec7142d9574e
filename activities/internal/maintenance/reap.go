// Package maintenance is the work that a worker does in the background, apart from any run:
// it ends runs whose workflows were terminated, removes old runs, and reports that it is up.
package maintenance

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.uber.org/zap"

	"github.com/belay/belay/activities/internal/finish"
	"github.com/belay/belay/activities/internal/runenv"
	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/store/namespace"
	"github.com/belay/belay/internal/wire"
)

const (
	reapInterval = 2 * time.Second
	// visibilityLag is how late a closed workflow may appear in Temporal's index.
	visibilityLag = time.Minute
	// The reaper looks for runs that were never started once in each [namespace.StartGrace].
	// One in every fullAuditEvery of those checks covers all open runs.
	fullAuditEvery = 60
	maxFailingTime = time.Minute
)

// reaper makes the store and Temporal agree.
//
// Terminating a workflow runs none of its code, so nothing else would end its run and free its
// session, reservations and processes. In the other direction, a client may store a cancel and
// be lost before it tells Temporal.
type reaper struct {
	worker   *runenv.Worker
	temporal client.Client
	guard    *namespace.Guard
}

// run reaps until ctx is done, or until it has failed for so long that another worker should try.
// It begins with a full audit, which finds whatever an earlier reaper has missed.
func (r reaper) run(ctx context.Context) {
	var (
		since     = time.Now()
		lastAudit time.Time
		audits    int
	)
	for step.Sleep(ctx, reapInterval) {
		now := time.Now()
		err := r.reapClosedSince(ctx, since.Add(-visibilityLag))
		if err == nil {
			since = now
		} else if now.Sub(since) > maxFailingTime && r.worker.Store.IsShared() {
			return
		}
		err = errors.Join(err, r.deliverCancels(ctx))
		if now.Sub(lastAudit) > namespace.StartGrace {
			auditErr := r.auditOpenRuns(ctx, audits%fullAuditEvery == 0)
			if auditErr == nil {
				audits++
			}
			err, lastAudit = errors.Join(err, auditErr), now
		}
		if err != nil && ctx.Err() == nil {
			r.worker.Logger.Warn("could not look for terminated and cancelled runs", zap.Error(err))
		}
	}
}

// reapClosedSince ends the runs whose workflows were closed by force since a time. It costs the
// same however many runs are waiting.
func (r reaper) reapClosedSince(ctx context.Context, since time.Time) error {
	// Temporal's SQL index gives open workflows a closing time in the far future, so the query
	// needs its upper bound to avoid reading them all.
	request := &workflowservice.ListWorkflowExecutionsRequest{Query: fmt.Sprintf(
		`WorkflowType = %q AND ExecutionStatus IN ("Terminated", "TimedOut") AND CloseTime BETWEEN %q AND %q`,
		wire.RunWorkflow, since.UTC().Format(time.RFC3339), time.Now().UTC().AddDate(1, 0, 0).Format(time.RFC3339))}
	for {
		page, err := r.temporal.ListWorkflow(ctx, request)
		if err != nil {
			return err
		}
		for _, workflow := range page.GetExecutions() {
			run, err := r.worker.Store.Run(ctx, runid.Key(workflow.GetExecution().GetWorkflowId()))
			if err == nil {
				err = r.reap(ctx, run)
			}
			if err != nil && !errors.Is(err, store.ErrNotFound) {
				return err
			}
		}
		request.NextPageToken = page.GetNextPageToken()
		if len(request.NextPageToken) == 0 {
			return nil
		}
	}
}

// auditOpenRuns finds the runs whose clients died before starting them. With all, it also finds
// those whose workflows closed while no worker was looking.
func (r reaper) auditOpenRuns(ctx context.Context, all bool) error {
	runs, err := r.worker.Store.OpenChildren(ctx, "")
	for _, run := range runs {
		if err == nil && (all || !run.Begun) {
			err = r.reap(ctx, run)
		}
	}
	return err
}

// reap ends a run if its workflow does not exist, or has closed without finishing it.
func (r reaper) reap(ctx context.Context, run store.Run) error {
	if run.Status.Finished() {
		return nil
	}
	described, err := r.temporal.DescribeWorkflowExecution(ctx, string(run.Key), "")
	if _, absent := errors.AsType[*serviceerror.NotFound](err); absent {
		if time.Since(run.CreatedAt) < namespace.StartGrace {
			return nil
		}
	} else if err != nil {
		return err
	}
	switch described.GetWorkflowExecutionInfo().GetStatus() {
	case enums.WORKFLOW_EXECUTION_STATUS_UNSPECIFIED, enums.WORKFLOW_EXECUTION_STATUS_TERMINATED,
		enums.WORKFLOW_EXECUTION_STATUS_TIMED_OUT, enums.WORKFLOW_EXECUTION_STATUS_FAILED, enums.WORKFLOW_EXECUTION_STATUS_CANCELED:
		if waits, err := r.awaitsLauncher(ctx, run, described.GetWorkflowExecutionInfo()); err != nil || waits {
			return err
		}
		// In another namespace than the store's, every workflow would seem to be missing.
		if err := r.guard.Check(ctx); err != nil {
			return err
		}
		_, err = finish.Run(ctx, r.worker, run, finish.Terminated())
		return err
	}
	return nil
}

// awaitsLauncher reports whether a workflow, such as belay.Execute, has stored the run and has yet
// to start it. found is the latest workflow with the run's ID, and may be nil.
func (r reaper) awaitsLauncher(ctx context.Context, run store.Run, found *workflowpb.WorkflowExecutionInfo) (bool, error) {
	launcher, err := store.OrZero(store.LauncherRecord.Get(ctx, r.worker.Store.Reader, run.Key))
	if err != nil || launcher.ID == "" || run.Begun || found.GetParentExecution().GetRunId() == launcher.RunID {
		return false, err
	}
	described, err := r.temporal.DescribeWorkflowExecution(ctx, launcher.ID, launcher.RunID)
	if _, absent := errors.AsType[*serviceerror.NotFound](err); absent {
		return false, nil
	}
	return described.GetWorkflowExecutionInfo().GetStatus() == enums.WORKFLOW_EXECUTION_STATUS_RUNNING, err
}

// deliverCancels asks Temporal to cancel every run that is cancelling in the store. Temporal
// ignores a repeated request. A workflow that has not started yet finds the cancel in the store
// when it begins.
func (r reaper) deliverCancels(ctx context.Context) error {
	keys, err := r.worker.Store.CancellingRuns(ctx)
	if err != nil {
		return err
	}
	for _, key := range keys {
		err := r.temporal.CancelWorkflow(ctx, string(key), "")
		if _, absent := errors.AsType[*serviceerror.NotFound](err); err != nil && !absent {
			return err
		}
	}
	return nil
}
