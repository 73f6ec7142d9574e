package step

import (
	"context"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/activity"
	"google.golang.org/grpc/codes"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runid"
)

// quickHeartbeat is the shortest time between an activity's heartbeats.
//
// An activity learns of a cancellation only in the reply to a heartbeat, but Temporal Cloud bills each
// one. So a worker may have a longer interval, and then uses this one only for the runs that the
// store says are cancelling.
const quickHeartbeat = 250 * time.Millisecond

// Heartbeat keeps an activity alive until stop is called, and returns the context
// for its work.
//
// The SDK cancels an activity's own context when one heartbeat goes unanswered for a
// second, however long the heartbeat timeout is. A brief stall of the Temporal server
// would then throw away every reply that is streaming. The returned context survives
// such a stall, and ends only when the server says that the attempt is over, or the
// worker interrupts it.
func (r *Runner) Heartbeat(activityCtx context.Context) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(activityCtx))
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		defer context.AfterFunc(r.stopping, func() { cancel(harness.ErrHandover) })()
		for r.awaitHeartbeat(ctx, activityCtx.Done()) {
			activity.RecordHeartbeat(activityCtx)
		}
		err := context.Cause(activityCtx)
		if activityCtx.Err() == context.Canceled && unanswered(err) {
			err = r.heartbeatThroughClient(ctx)
		}
		cancel(err)
	}()
	return ctx, func() {
		cancel(nil)
		<-stopped // Interrupting a heartbeat would cost the server a failed write.
	}
}

// awaitHeartbeat waits until an activity's next heartbeat is due, and reports whether it did so
// before ctx was done or it was interrupted.
func (r *Runner) awaitHeartbeat(ctx context.Context, interrupt <-chan struct{}) bool {
	info := activity.GetInfo(ctx)
	// The activity's timeout is that of the worker on which its run began, and may be shorter than this worker's.
	due := time.Now().Add(min(r.config.HeartbeatInterval, info.HeartbeatTimeout/3))
	for sleep(ctx, interrupt, quickHeartbeat) {
		if !time.Now().Before(due) || r.cancels.covers(r.stopping, runid.Key(info.WorkflowExecution.ID)) {
			return true
		}
	}
	return false
}

// heartbeatThroughClient sends the heartbeats of an attempt that the SDK has given up
// on. It returns the reason why the attempt must end.
func (r *Runner) heartbeatThroughClient(ctx context.Context) error {
	for Sleep(ctx, quickHeartbeat) {
		err := activity.GetClient(ctx).RecordActivityHeartbeat(ctx, activity.GetInfo(ctx).TaskToken)
		if err == nil {
			r.awaitHeartbeat(ctx, nil)
		} else if !unanswered(err) {
			return err
		}
	}
	return ctx.Err()
}

func unanswered(err error) bool {
	code := serviceerror.ToStatus(err).Code()
	return code == codes.DeadlineExceeded || code == codes.Unavailable || code == codes.ResourceExhausted
}

// Sleep waits for d, and reports whether it did so before ctx was done.
func Sleep(ctx context.Context, d time.Duration) bool { return sleep(ctx, nil, d) }

func sleep(ctx context.Context, interrupt <-chan struct{}, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
	case <-interrupt:
	}
	return false
}

// WithGrace returns a context that ends a grace period after ctx does. It is for storing
// the result of work that has already been done.
func WithGrace(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	graceCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stopWatching := context.AfterFunc(ctx, func() { time.AfterFunc(grace, cancel) })
	return graceCtx, func() {
		stopWatching()
		cancel()
	}
}
