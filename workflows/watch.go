package workflows

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/watch"
)

const (
	// A wake polls a busy source at most maxBusyPolls times, and waits at most
	// maxBusyWait between polls. Beyond that, it leaves the source to a later wake.
	maxBusyPolls = 4
	maxBusyWait  = 30 * time.Second
	// maxDeliverySteps keeps a wake's history short.
	maxDeliverySteps = 100
)

// watchActivity runs one of a watch's activities. It limits the attempts, because the
// Schedule starts no new wake while the last one is still running.
func watchActivity[Out any](ctx workflow.Context, name string, in any) (out Out, err error) {
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		StartToCloseTimeout: time.Hour, HeartbeatTimeout: 20 * time.Second,
		RetryPolicy: &temporal.RetryPolicy{MaximumInterval: 30 * time.Second, MaximumAttempts: 10},
	})
	err = workflow.ExecuteActivity(ctx, name, in).Get(ctx, &out)
	return out, err
}

// changeWatch is the workflow that adds, updates or deletes a watch.
func changeWatch(ctx workflow.Context, change wire.WatchChange) (refusal string, err error) {
	if change.Proposal != "" {
		refusal, err = watchActivity[string](ctx, wire.ActivateWatch, change)
	}
	// Sync even after an error, because a failed attempt may still have stored the watch.
	_, syncErr := watchActivity[struct{}](ctx, wire.SyncWatch, change.Watch)
	return refusal, cmp.Or(err, syncErr)
}

// wakeWatch is the workflow of one wake: it polls the watch's source, and delivers the
// digests that are due. Several wakes of a watch may run at once, because the store
// prevents them from doing anything twice.
func wakeWatch(ctx workflow.Context, wake wire.WatchWake) (report watch.Report, err error) {
	if wait := wake.At.Sub(workflow.Now(ctx)); wait > 0 {
		if err := workflow.Sleep(ctx, wait); err != nil {
			return report, err
		}
	}
	takePushes(ctx)
	var pollErr error
	if wake.Cause != wire.ByDigest {
		report.Events, pollErr = pollWatch(ctx, wake)
	}
	report.Digests, err = deliverDigests(ctx, wake)
	if takePushes(ctx) && ctx.Err() == nil {
		return report, workflow.NewContinueAsNewError(ctx, wire.WakeWorkflow, wake)
	}
	return report, cmp.Or(pollErr, err)
}

// takePushes reads all waiting push signals, and reports whether there were any.
func takePushes(ctx workflow.Context) (pushed bool) {
	for pushes := workflow.GetSignalChannel(ctx, wire.PushSignal); pushes.ReceiveAsync(nil); {
		pushed = true
	}
	return pushed
}

func pollWatch(ctx workflow.Context, wake wire.WatchWake) (events int, err error) {
	for polls := 1; ; polls++ {
		polled, err := watchActivity[wire.Polled](ctx, wire.PollWatch, wake)
		events += polled.Events
		if err != nil || polled.Busy == 0 || polled.Busy > maxBusyWait || polls == maxBusyPolls {
			return events, err
		}
		if err := workflow.Sleep(ctx, polled.Busy); err != nil {
			return events, err
		}
	}
}

// deliverDigests sends every digest that is due. For one that is not yet due, it
// starts a later wake.
func deliverDigests(ctx workflow.Context, wake wire.WatchWake) (sent int, err error) {
	pause := 200 * time.Millisecond
	for range maxDeliverySteps {
		step, err := watchActivity[wire.Delivered](ctx, wire.DeliverDigest, wake)
		if step.Sent {
			sent++
		}
		switch {
		case err != nil:
			return sent, err
		case step.More:
			continue
		case step.Triage != "" && (wake.Cause == wire.BySchedule || wake.Cause == wire.ByPush):
			// Waiting here for the triage run would delay the next poll.
			return sent, wakeLater(ctx, wake.Watch, "triage-"+step.Triage, time.Time{})
		case step.Triage == "" && step.Due.IsZero():
			return sent, nil
		case step.Triage == "" && !step.Due.Equal(wake.At):
			return sent, wakeAt(ctx, wake.Watch, step.Due)
		}
		// Either the triage run is still working, or the digest is due by Temporal's clock
		// but not yet by the worker's.
		pause = min(pause*3/2, 15*time.Second)
		if err := workflow.Sleep(ctx, pause); err != nil {
			return sent, err
		}
	}
	return sent, wakeAt(ctx, wake.Watch, workflow.Now(ctx))
}

func wakeAt(ctx workflow.Context, key wire.WatchKey, at time.Time) error {
	return wakeLater(ctx, key, fmt.Sprint("due-", at.UTC().Format(time.RFC3339Nano)), at)
}

// wakeLater starts a wake that outlives this one, unless a wake with the same name is
// already running.
func wakeLater(ctx workflow.Context, key wire.WatchKey, name string, at time.Time) error {
	ctx = workflow.WithChildOptions(ctx, workflow.ChildWorkflowOptions{
		WorkflowID: key.Workflow(name), ParentClosePolicy: enums.PARENT_CLOSE_POLICY_ABANDON,
		StaticSummary: "Belay watch: send a digest when it is due",
	})
	child := workflow.ExecuteChildWorkflow(ctx, wire.WakeWorkflow, wire.WatchWake{Watch: key, Cause: wire.ByDigest, At: at})
	err := child.GetChildWorkflowExecution().Get(ctx, nil)
	if _, taken := errors.AsType[*temporal.ChildWorkflowExecutionAlreadyStartedError](err); taken {
		return nil
	}
	return err
}
