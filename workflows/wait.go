package workflows

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/internal/wire/temporalui"
)

// The delay of a step that returned an empty [wire.Wait] doubles between these limits.
const (
	firstDelay = 25 * time.Millisecond
	maxDelay   = 10 * time.Second
)

// waitFor waits for what an activity asked for. For an empty Wait, it sleeps for
// delay and then doubles it. expired reports that a sleep is over, or that a person did not
// answer in time.
func (e *execution) waitFor(ctx workflow.Context, wait wire.Wait, delay *time.Duration) (expired bool, err error) {
	switch {
	case wait.Request != "":
		return e.awaitPerson(ctx, wait)
	case wait.Sleeps && workflow.GetVersion(ctx, sleeping, workflow.DefaultVersion, 1) == 1:
		return true, sleep(ctx, wait.Timeout, wire.SleepTimer+wait.Subject)
	case wait.Child != "":
		e.runChildWorkflow(ctx, wait.Child)
	case wait.Slot != "":
		_, err = await(ctx, wait.Timeout, "turn under the admission limit", func() bool { return e.wakeUps[wait.Slot] })
		delete(e.wakeUps, wait.Slot)
	case wait.Provider != "":
		err = sleep(ctx, wait.Timeout, "rate limit of "+temporalui.Escape(wait.Provider))
	default:
		err = backOff(ctx, delay)
	}
	return false, err
}

func backOff(ctx workflow.Context, delay *time.Duration) error {
	err := sleep(ctx, *delay, "delay before the step is tried again")
	*delay = min(2**delay, maxDelay)
	return err
}

// wakeWaiters delivers each wake-up to its owner, which is this run or another run of
// the same tree.
func (e *execution) wakeWaiters(ctx workflow.Context, wakeUps []wire.WakeUp) {
	for _, wakeUp := range wakeUps {
		if wakeUp.Owner == e.key {
			e.wakeUps[wakeUp.Request] = true
		} else {
			signalRun(ctx, wakeUp.Owner, wire.SignalSettled, wakeUp.Request)
		}
	}
}

// signalRun sends a signal to another run of the tree. It ignores a failure, which
// means that the other run has finished and no longer needs the signal.
func signalRun(ctx workflow.Context, to runid.Key, name string, payload any) {
	ctx = uncancellable(ctx)
	_ = workflow.SignalExternalWorkflow(ctx, string(to), "", name, payload).Get(ctx, nil)
}

// sleep is [workflow.Sleep] with a summary, which labels the timer in the Temporal UI.
func sleep(ctx workflow.Context, d time.Duration, summary string) error {
	return workflow.NewTimerWithOptions(ctx, d, workflow.TimerOptions{Summary: summary}).Get(ctx, nil)
}

// await waits until the condition holds or the timeout expires. A timeout of zero
// never expires.
func await(ctx workflow.Context, timeout time.Duration, summary string, condition func() bool) (met bool, err error) {
	if timeout == 0 {
		return true, workflow.Await(ctx, condition)
	}
	ctx, stopTimer := workflow.WithCancel(ctx)
	defer stopTimer()
	return workflow.AwaitWithOptions(ctx, workflow.AwaitOptions{Timeout: timeout, TimerOptions: workflow.TimerOptions{Summary: summary}}, condition)
}

// awaitIgnoringCancel waits until the condition holds, even if ctx is cancelled.
func awaitIgnoringCancel(ctx workflow.Context, condition func() bool) {
	_ = workflow.Await(uncancellable(ctx), condition) // Await fails only when cancelled.
}

// uncancellable returns a context that is not cancelled when ctx is.
func uncancellable(ctx workflow.Context) workflow.Context {
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	return ctx
}
