package wire

import (
	"strings"
	"time"
)

// The workflows of a watch, each with its input and result.
const (
	WakeWorkflow        = "belay.WakeWatch"   // Wake → watch.Report
	ChangeWatchWorkflow = "belay.ChangeWatch" // WatchChange → string, a refusal
)

// The activities of a watch, each with its input and result.
const (
	ActivateWatch = "belay.ActivateWatch" // WatchChange → string, a refusal
	SyncWatch     = "belay.SyncWatch"     // WatchKey → struct{}
	PollWatch     = "belay.PollWatch"     // Wake → Polled
	DeliverDigest = "belay.DeliverDigest" // Wake → Delivered
)

// PushSignal tells a wake that a push has come since it last polled.
const PushSignal = "push"

// WatchKey identifies a watch in the store, and is the ID of its Schedule. No
// run's [runid.Key] is the same, since a tenant has no colon in it.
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

// WatchChange activates a stored proposal, if there is one, and brings the
// watch's Schedule and subscription into line with the store.
type WatchChange struct {
	Watch    WatchKey `json:"watch"`
	Proposal string   `json:"proposal,omitempty"`
}

// WakeCause is why a watch wakes.
type WakeCause string

// The causes of a wake.
const (
	BySchedule WakeCause = "schedule"
	ByPush     WakeCause = "push"
	ByHand     WakeCause = "manual" // ignores any backoff, and waits for triage
	ByDigest   WakeCause = "digest" // does not poll, and waits for triage
)

// Wake is one turn of a watch: poll, then deliver what is due.
type Wake struct {
	Watch WatchKey  `json:"watch"`
	Cause WakeCause `json:"cause"`
	// At, if set, is when to begin.
	At time.Time `json:"at,omitzero"`
}

// Polled is the result of a poll. Its errors are in the store.
type Polled struct {
	Events int `json:"events,omitempty"`
	// Busy is how long to wait, if the source was too busy to finish.
	Busy time.Duration `json:"busy,omitempty"`
}

// Delivered is the result of one step towards delivering the oldest events.
type Delivered struct {
	// Sent says that this step delivered a digest.
	Sent bool `json:"sent,omitempty"`
	// More says that another step may do more at once.
	More bool `json:"more,omitempty"`
	// Triage is the ID of a digest whose run has not finished.
	Triage string `json:"triage,omitempty"`
	// Due is when to try again, if that is before the next scheduled poll.
	Due time.Time `json:"due,omitzero"`
}
