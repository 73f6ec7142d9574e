package belay

import (
	"context"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/temporal"

	"github.com/belay/belay/harness"
)

const (
	// interruptGrace is how long an interrupted call has to record how far it got.
	interruptGrace = 3 * time.Second
	// handoverTimeout is how long after the drain a stopping worker keeps trying to hand
	// its calls back.
	handoverTimeout = 2 * interruptGrace
)

// handoverInterceptor hands the calls of a stopping worker back to Temporal. A call that
// is not handed back stalls its run for the heartbeat timeout.
//
// The SDK interrupts activities only when its stop timeout has run out, and then does not
// wait until it has reported them, so a process that exits loses those reports. The SDK
// is therefore given a timeout of drain plus handoverTimeout, and the calls are
// interrupted here, while the SDK is still waiting for them.
type handoverInterceptor struct {
	interceptor.WorkerInterceptorBase
	temporal client.Client
	// drain is how long calls may go on after the worker has stopped polling.
	drain time.Duration
	// interrupt interrupts all the calls of the worker.
	interrupt func()
}

func (h *handoverInterceptor) InterceptActivity(_ context.Context, next interceptor.ActivityInboundInterceptor) interceptor.ActivityInboundInterceptor {
	return &handoverInbound{interceptor.ActivityInboundInterceptorBase{Next: next}, h}
}

type handoverInbound struct {
	interceptor.ActivityInboundInterceptorBase
	worker *handoverInterceptor
}

func (i *handoverInbound) ExecuteActivity(ctx context.Context, in *interceptor.ExecuteActivityInput) (any, error) {
	if !isOwnType(activity.GetInfo(ctx).ActivityType.Name) {
		return i.Next.ExecuteActivity(ctx, in)
	}
	running, returned := context.WithCancel(context.WithoutCancel(ctx))
	defer returned()
	go i.worker.handBackOnStop(running)
	return i.Next.ExecuteActivity(ctx, in)
}

// handBackOnStop watches one activity. Its context ends when the activity returns.
func (h *handoverInterceptor) handBackOnStop(running context.Context) {
	select {
	case <-activity.GetWorkerStopChannel(running):
	case <-running.Done():
		return
	}
	if !outlasts(running, h.drain) {
		return
	}
	h.interrupt()
	if !outlasts(running, interruptGrace) {
		return
	}
	// The call ignores its context. It is fenced off like any attempt that Temporal has
	// given up on. If this report fails, the heartbeat timeout has the same effect.
	ctx, cancel := context.WithTimeout(running, handoverTimeout-interruptGrace)
	defer cancel()
	cause := temporal.NewApplicationError(harness.ErrHandover.Error(), "belay.Interrupted")
	_ = h.temporal.CompleteActivity(ctx, activity.GetInfo(running).TaskToken, nil, cause)
}

// outlasts waits for d, and reports whether ctx is still live.
func outlasts(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
