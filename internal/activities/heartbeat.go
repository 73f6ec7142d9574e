package activities

import (
	"context"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/activity"
	"google.golang.org/grpc/codes"

	"github.com/belay/belay/harness"
)

// heartbeatInterval is short because cancellation arrives only with a heartbeat.
const heartbeatInterval = 250 * time.Millisecond

// heartbeat keeps an attempt alive until stop is called, and returns the context
// for its work.
//
// The SDK cancels an activity's own context when one heartbeat goes unanswered for
// a second, however long the heartbeat timeout. A hiccup of the server would so
// throw away every reply that is streaming. This context outlasts that, and ends
// when the server says that the attempt is over.
func (a *Activities) heartbeat(activityCtx context.Context) (_ context.Context, stop func()) {
	a.attempts.Add(1)
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(activityCtx))
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for waited(ctx, activityCtx.Done(), heartbeatInterval) {
			activity.RecordHeartbeat(activityCtx)
		}
		err := context.Cause(activityCtx)
		if activityCtx.Err() == context.Canceled && unanswered(err) {
			defer context.AfterFunc(a.closing, func() { cancel(harness.ErrHandover) })()
			err = beatUnaided(ctx)
		}
		cancel(err)
	}()
	return ctx, func() {
		cancel(nil)
		<-stopped // To break off a heartbeat would cost the server a failed write.
		a.attempts.Add(-1)
	}
}

// beatUnaided sends the heartbeats of an attempt that the SDK has given up, and
// returns why the attempt must end.
func beatUnaided(ctx context.Context) error {
	for waited(ctx, nil, heartbeatInterval) {
		if err := activity.GetClient(ctx).RecordActivityHeartbeat(ctx, activity.GetInfo(ctx).TaskToken); err != nil && !unanswered(err) {
			return err
		}
	}
	return ctx.Err()
}

func unanswered(err error) bool {
	code := serviceerror.ToStatus(err).Code()
	return code == codes.DeadlineExceeded || code == codes.Unavailable || code == codes.ResourceExhausted
}

// waited reports whether d passed before either ctx or over was done.
func waited(ctx context.Context, over <-chan struct{}, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
	case <-over:
	}
	return false
}
