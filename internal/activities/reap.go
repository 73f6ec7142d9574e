package activities

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.uber.org/zap"

	"github.com/belay/belay/internal/namespace"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
)

const (
	reapInterval = 2 * time.Second
	// visibilityLag is how late a closed workflow may show in Temporal's index.
	visibilityLag = time.Minute
	// sweepsPerAudit spaces out the check of every open run against Temporal.
	sweepsPerAudit = 60
)

// Reap ends, until ctx is done, the runs whose workflows closed without
// finishing them. Terminating a workflow runs none of its code, so nothing else
// would free its session, reservations and processes.
//
// It also delivers the cancels that a client stored and never sent to Temporal.
func (a *Activities) Reap(ctx context.Context, temporal client.Client, guard *namespace.Guard) {
	r := reaper{Activities: a, temporal: temporal, namespace: guard}
	ticker := time.NewTicker(reapInterval)
	defer ticker.Stop()
	since, sweeps, swept := time.Now(), 0, time.Time{}
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		now := time.Now()
		err := r.closedSince(ctx, since.Add(-visibilityLag))
		if err == nil {
			since = now
		}
		err = errors.Join(err, r.deliverCancels(ctx), a.clearLeftovers(ctx))
		if now.Sub(swept) > namespace.StartGrace {
			a.ProbeIndex(ctx, temporal)
			err = errors.Join(err, r.sweep(ctx, sweeps%sweepsPerAudit == 0))
			sweeps, swept = sweeps+1, now
		}
		if err != nil && ctx.Err() == nil {
			a.config.Logger.Warn("could not look for terminated and cancelled runs", zap.Error(err))
		}
	}
}

type reaper struct {
	*Activities
	temporal  client.Client
	namespace *namespace.Guard
}

// deliverCancels asks Temporal to cancel every run that is cancelling in the store.
// Temporal ignores a repeated request. A workflow that has not started yet finds
// the cancel in the store when it begins.
func (r reaper) deliverCancels(ctx context.Context) error {
	keys, err := r.store.CancellingRuns(ctx)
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

// closedSince costs the same however many runs are waiting. Temporal's SQL index
// files those as closing in the far future, so the query needs its upper bound.
func (r reaper) closedSince(ctx context.Context, since time.Time) error {
	request := &workflowservice.ListWorkflowExecutionsRequest{Query: fmt.Sprintf(
		`WorkflowType = %q AND ExecutionStatus IN ("Terminated", "TimedOut") AND CloseTime BETWEEN %q AND %q`,
		wire.RunWorkflow, since.UTC().Format(time.RFC3339), time.Now().UTC().AddDate(1, 0, 0).Format(time.RFC3339))}
	for {
		page, err := r.temporal.ListWorkflow(ctx, request)
		if err != nil {
			return err
		}
		for _, workflow := range page.GetExecutions() {
			run, err := r.store.Run(ctx, wire.Key(workflow.GetExecution().GetWorkflowId()))
			if err == nil {
				err = r.reap(ctx, run)
			}
			if err != nil && !errors.Is(err, store.ErrNotFound) {
				return err
			}
		}
		if request.NextPageToken = page.GetNextPageToken(); len(request.NextPageToken) == 0 {
			return nil
		}
	}
}

// sweep finds the runs whose clients died before starting them and, with all,
// those whose workflows closed while no worker was looking.
func (r reaper) sweep(ctx context.Context, all bool) error {
	runs, err := r.store.OpenChildren(ctx, "")
	for _, run := range runs {
		if err == nil && (all || !run.Begun) {
			err = r.reap(ctx, run)
		}
	}
	return err
}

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
		if err := r.namespace.Check(ctx); err != nil {
			return err
		}
		_, err = r.end(ctx, run, terminated())
		return err
	}
	return nil
}
