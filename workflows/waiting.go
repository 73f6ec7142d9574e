package workflows

import (
	"fmt"
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/wire"
)

// sleeping is the GetVersion ID of the change that tells a sleep from a request.
const sleeping = "sleep"

// awaitPerson waits until a person answers a request or interrupts a sleep, or until the time
// is up. A question that expires cancels the run. For any other wait, the activity decides
// what an expiry means.
func (e *execution) awaitPerson(ctx workflow.Context, wait wire.Wait) (expired bool, err error) {
	leftQueue := wire.WakeUpName(wait.Request)
	end := wire.Waiting{Run: e.key, Wait: wire.Wait{Request: wait.Request}, Over: true}
	e.reportWaiting(ctx, wire.Waiting{Run: e.key, Wait: wait})
	defer func() {
		e.reportWaiting(ctx, end)
		delete(e.wakeUps, wait.Request)
		delete(e.wakeUps, leftQueue)
	}()

	timeout, isQuestion := wait.Timeout, wait.Kind == harness.QuestionRequest
	if isQuestion {
		timeout = e.state.Settings.InputTimeout
	}
	isAnswered := func() bool { return e.wakeUps[wait.Request] }
	if wait.Queued {
		// The time to answer starts only when the question is shown.
		woken, err := await(ctx, timeout, "turn of "+wait.Request, func() bool { return isAnswered() || e.wakeUps[leftQueue] })
		if err != nil || !woken || isAnswered() {
			return false, err
		}
	}
	summary := fmt.Sprintf("time to answer %s (%s)", wait.Request, wait.Kind)
	if wait.Sleeps {
		summary = wire.SleepTimer + wait.Subject
	}
	answered, err := await(ctx, timeout, summary, isAnswered)
	if err == nil && !answered && isQuestion {
		end.Unanswered = true
		e.expireUnanswered()
		return true, ctx.Err()
	}
	return !answered, err
}

// reportWaiting records that a wait for a person has started or ended. A child also
// tells its root, which shows the request in the Temporal UI and does not count the
// wait as active time.
func (e *execution) reportWaiting(ctx workflow.Context, waiting wire.Waiting) {
	e.recordWaiting(ctx, waiting)
	if e.key.Depth() > 0 {
		signalRun(ctx, e.key.Root(), wire.SignalWaiting, waiting)
	}
}

// recordWaiting applies a report, from this run or a descendant, to openWaits.
func (e *execution) recordWaiting(ctx workflow.Context, waiting wire.Waiting) {
	if waiting.Unanswered {
		e.expireUnanswered()
	}
	isSame := func(other wire.Waiting) bool { return other.Wait.Request == waiting.Wait.Request }
	if waiting.Over {
		e.removeWaits(ctx, isSame)
		return
	}
	if waiting.Wait.Paused != "" && !supportsPausing(ctx) {
		waiting.Wait.Paused = "" // The code that wrote this history took it for a request.
	}
	if waiting.Wait.Sleeps && workflow.GetVersion(ctx, sleeping, workflow.DefaultVersion, 1) == workflow.DefaultVersion {
		waiting.Wait.Sleeps = false // The code that wrote this history took it for a request.
	}
	e.updateActiveTime(ctx)
	if i := slices.IndexFunc(e.openWaits, isSame); i >= 0 {
		e.openWaits[i] = waiting
	} else {
		e.openWaits = append(e.openWaits, waiting)
	}
	e.updateUI(ctx)
}

func (e *execution) removeWaits(ctx workflow.Context, matches func(wire.Waiting) bool) {
	e.updateActiveTime(ctx)
	e.openWaits = slices.DeleteFunc(e.openWaits, matches)
	e.updateUI(ctx)
}
