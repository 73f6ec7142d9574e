package wire

import (
	"strings"
	"time"
)

// The workflows of a watch, each with its input and result.
const (
	WakeWorkflow        = "belay.WakeWatch"   // WatchWake → watch.Report
	ChangeWatchWorkflow = "belay.ChangeWatch" // WatchChange → string, a refusal
)

// The activities of a watch, each with its input and result.
const (
	ActivateWatch = "belay.ActivateWatch" // WatchChange → string, a refusal
	SyncWatch     = "belay.SyncWatch"     // WatchKey → struct{}
	PollWatch     = "belay.PollWatch"     // WatchWake → Polled
	DeliverDigest = "belay.DeliverDigest" // WatchWake → Delivered
)

// PushSignal tells a [WakeWorkflow] that the source has pushed a notification, so it
// must poll again.
const PushSignal = "push"

// WatchKey identifies a watch in the store, and is the ID of its Temporal Schedule. It
// cannot collide with a run's key, because a tenant's name never contains a colon.
type WatchKey string

// NewWatchKey returns the key of a tenant's watch.
func NewWatchKey(tenant, id string) WatchKey { return WatchKey("watch:" + tenant + "/" + id) }

// ID returns the watch's ID.
func (k WatchKey) ID() string {
	_, id, _ := strings.Cut(string(k), "/")
	return id
}

// Workflow returns the ID of one of the watch's workflows.
func (k WatchKey) Workflow(name string) string { return string(k) + "/" + name }

// WatchChange asks a worker to activate a stored proposal, if one is given, and then
// to make the watch's Schedule and push subscription match the store.
type WatchChange struct {
	Watch    WatchKey `json:"watch"`
	Proposal string   `json:"proposal,omitempty"`
}

// WakeCause is the reason for a [WatchWake].
type WakeCause string

// The causes of a wake.
const (
	BySchedule WakeCause = "schedule"
	ByPush     WakeCause = "push"
	ByUser     WakeCause = "manual" // ignores any backoff, and waits for triage
	ByDigest   WakeCause = "digest" // does not poll, and waits for triage
)

// WatchWake is the input of a wake: one execution of [WakeWorkflow], which polls a
// watch's source and then delivers the digests that are due.
type WatchWake struct {
	Watch WatchKey  `json:"watch"`
	Cause WakeCause `json:"cause"`
	// At, if set, is when to begin.
	At time.Time `json:"at,omitzero"`
}

// Polled is the result of a poll. Errors from the source are recorded in the store,
// not here.
type Polled struct {
	// Events counts the new events.
	Events int `json:"events,omitempty"`
	// Busy is how long to wait before polling again, if the source was too busy to
	// finish.
	Busy time.Duration `json:"busy,omitempty"`
}

// Delivered is the result of one step towards delivering the oldest events.
type Delivered struct {
	// Sent is true if this step delivered a digest.
	Sent bool `json:"sent,omitempty"`
	// More is true if another step can make progress at once.
	More bool `json:"more,omitempty"`
	// Triage is the ID of a digest whose triage run has not finished.
	Triage string `json:"triage,omitempty"`
	// Due is when to try again, if that is before the next scheduled poll.
	Due time.Time `json:"due,omitzero"`
}
