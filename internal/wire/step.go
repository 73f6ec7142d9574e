package wire

import (
	"time"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runid"
)

// StepInput is the input of every activity of a run. It does not name the run, because
// the activity takes that from the ID of the workflow that scheduled it.
type StepInput[In any] struct {
	// Step numbers the operation within the run. The run and the step together are its
	// idempotency key. An operation that had to wait is scheduled again with the same
	// number.
	Step int `json:"step"`
	// Resume counts how often the step has been scheduled again after a [Wait].
	Resume int `json:"resume,omitempty"`
	// Requeued counts how often the step has been scheduled again only to reach
	// another worker, or after a [Pause]. Temporal restarts its own count of attempts
	// each time.
	Requeued int `json:"requeued,omitempty"`
	// PausedFor is how long the step has been paused. It is zero if it is not.
	PausedFor time.Duration `json:"paused_for,omitempty"`
	// Expired is true if the step last waited for a request, and nobody answered it in
	// time.
	Expired bool `json:"expired,omitempty"`
	// Remote is the result of the last [RemoteCall] that the step has asked for.
	Remote *RemoteResult `json:"remote,omitempty"`
	// Origin is the ID of the Temporal run that began this history. It differs from
	// the current Temporal run only if an operator has reset the workflow.
	Origin string `json:"origin,omitempty"`
	In     In     `json:"in,omitzero"`
}

// StepResult is the result of every activity of a run.
type StepResult[Out any] struct {
	// Wait, if set, means that the step has not finished, and Out is empty.
	Wait *Wait `json:"wait,omitempty"`
	Out  Out   `json:"out,omitzero"`
	// WakeUps lists the waits, in any run of the tree, that this step has ended. An
	// activity cannot signal a workflow, so its workflow passes them on.
	WakeUps []WakeUp `json:"wake,omitempty"`
}

// Wait is what a workflow must wait for before it schedules a step again. An activity
// returns it as an error. An empty Wait asks for a short delay, such as when other
// calls have reserved the rest of the budget.
type Wait struct {
	// Request is the ID of a request that a person must answer.
	Request string              `json:"request,omitempty"`
	Kind    harness.RequestKind `json:"kind,omitempty"`
	// Queued marks a question that cannot be shown until an earlier one is answered.
	// The time to answer it starts with the wake-up named WakeUpName(Request).
	Queued bool `json:"queued,omitempty"`
	// Tool and Subject say in a few words what the request is about.
	Tool    string `json:"tool,omitempty"`
	Subject string `json:"subject,omitempty"`
	// Timeout is the longest time to wait. Zero means for ever.
	Timeout time.Duration `json:"timeout,omitempty"`
	// Slot is set if the step needs a slot under the admission limit. It names the
	// wake-up that comes when one is free. The step also tries again after Timeout.
	Slot string `json:"turn,omitempty"`
	// Child is a run whose workflow must be executed first.
	Child runid.Key `json:"child,omitempty"`
	// Sleeps marks a wait for Timeout to pass. Nobody has to answer its Request, which is
	// from [SleepName] and names the wake-up that ends the wait early. A sleep with no
	// Request cannot be ended early, and is not shown as one of the run's waits.
	Sleeps bool `json:"sleeps,omitempty"`
	// Remote is an activity or a workflow that must be executed first.
	Remote *RemoteCall `json:"remote,omitempty"`
	// Provider is set if a model call must wait for Timeout because of that provider's
	// rate limit.
	Provider string `json:"provider,omitempty"`
	// Queue is set if the step must move to another task queue: that of the workers
	// that hold the run's workspace.
	Queue string `json:"queue,omitempty"`
	// Paused is set only in a [Waiting] that reports a pause, and is its reason. Request
	// is then from [PauseName], and Subject is the start of the pause's detail.
	Paused string `json:"paused,omitempty"`
}

func (w *Wait) Error() string { return "the operation has to wait" }

// ShowsProgress reports whether a paused step that returns this wait has got past the cause
// of its pause. Any other wait comes before the work that may fail again.
func (w *Wait) ShowsProgress() bool {
	return w.Request != "" || w.Child != "" || w.Remote != nil && w.Remote.Workflow != ""
}

// Pause asks the workflow to try a step again later, instead of ending the run. It is the
// second detail of an [EndingError], so workflow code that does not know it ends the run.
type Pause struct {
	Reason string        `json:"reason"`
	Delay  time.Duration `json:"delay"`
	// WakeUps are as in [StepResult].
	WakeUps []WakeUp `json:"wake,omitempty"`
}

// ActivityError is the part of Temporal's ApplicationError that [PauseOf] reads.
type ActivityError interface {
	Type() string
	Details(...any) error
}

// PauseOf returns the pause that an activity's error asks for, and the ending that it puts off.
func PauseOf(err ActivityError) (pause Pause, ending Outcome, ok bool) {
	ok = err.Type() == EndingError && err.Details(&ending, &pause) == nil && pause.Reason != ""
	return pause, ending, ok
}

const (
	// Resumed is the name of the [WakeUp] that has a run's paused steps try again at once.
	Resumed = "(resumed)"
	// PauseTimer labels the timer on which a paused step waits.
	PauseTimer = "paused until the next try"
	// SleepTimer starts the label of the timer on which a call sleeps.
	SleepTimer = "sleep "
)

// PauseName returns the name under which a run's pause is listed among its waits.
func PauseName(run runid.Key) string { return "(pause " + run.RunID() + ")" }

// SleepName returns the name of the wait of a call that sleeps.
func SleepName(callID string) string { return "(sleep " + callID + ")" }

// WakeUpName returns the name of the [WakeUp] for a step that waits for an admission
// slot, or for a question that waits behind another.
func WakeUpName(id string) string { return "(turn " + id + ")" }

// EndingError is the type of the application error with which an activity ends
// its run. Its detail is an [Outcome], which a [Pause] may follow.
const EndingError = "belay.Ending"

// RetryError is the type of the application error with which an activity asks for
// another attempt. Its message is shortened, since it goes into history.
const RetryError = "belay.Retry"

// NotFoundError is the type of the application error of an activity whose run is not in the store.
const NotFoundError = "belay.NotFound"

// Cancelled identifies a step that was cancelled. Call is set if the step was running
// a model's tool call, and Child if it was waiting for a child.
type Cancelled struct {
	Step  int       `json:"step"`
	Call  string    `json:"call,omitempty"`
	Child runid.Key `json:"child,omitempty"`
}

// WakeUp ends a wait in the run Owner. Request is the ID of a request that has been
// answered, a name from [WakeUpName], [Revised] or [Resumed].
type WakeUp struct {
	Request string    `json:"request"`
	Owner   runid.Key `json:"owner"`
}
