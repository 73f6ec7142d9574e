package watch

import "time"

// State is whether a watch is at work.
type State string

// The states of a watch.
const (
	Active  State = "active"
	Paused  State = "paused"  // it keeps its cursor and unsent events
	Deleted State = "deleted" // only its log is left
)

// Status is where a watch stands.
type Status struct {
	ID      string `json:"id"`
	Version int    `json:"version"`
	Tenant  string `json:"tenant"`
	User    string `json:"user"`
	State   State  `json:"status"`
	// Source and Notify describe the adapters, without their secrets.
	Source   string `json:"source"`
	Notify   string `json:"notify"`
	TimeZone string `json:"time_zone"`
	// ScheduleID names the watch's Schedule in Temporal.
	ScheduleID string `json:"schedule_id"`

	Cursor string `json:"cursor"`
	// LastPoll is when the source was last read without an error.
	LastPoll time.Time `json:"last_poll,omitzero"`
	// Backlog says that the source holds more than has been read.
	Backlog bool `json:"backlog"`
	// SubscribedUntil is when the push subscription expires, if there is one.
	SubscribedUntil time.Time `json:"subscribed_until,omitzero"`

	// Pending counts the events that have not been delivered.
	Pending    int `json:"pending_events"`
	SendsToday int `json:"sends_today"`
	MaxPerDay  int `json:"max_per_day"`
	// Digest is the ID of the digest that is made and not yet delivered.
	Digest string `json:"digest_id,omitempty"`
	// TriageRun is the ID of that digest's run.
	TriageRun string `json:"triage_run,omitempty"`
	// NextDelivery is when pending events can go out, if that is known, and
	// Hold is why that is not now.
	NextDelivery time.Time `json:"next_delivery,omitzero"`
	Hold         Hold      `json:"waiting_for,omitempty"`

	// Problems is empty while the watch is healthy.
	Problems []Problem `json:"problems"`
	// Log holds the latest entries of the audit record, oldest first.
	Log []LogEntry `json:"log,omitempty"`
}

// Problem is something that is going wrong. It ends when that part next works.
type Problem struct {
	// Part is "source", "filter", "subscription", "triage", "send" or "schedule".
	Part string `json:"part"`
	// Message is the latest error, which says what to do.
	Message string    `json:"message"`
	Since   time.Time `json:"since"`
}

// LogEntry is a line of a watch's audit record. It holds no text of any event.
type LogEntry struct {
	Time time.Time `json:"time"`
	// Action is "added", "updated", "paused", "resumed", "deleted", "sent",
	// "unknown", "reconciled" or "resolved".
	Action string `json:"action"`
	Digest string `json:"digest_id,omitempty"`
	Detail string `json:"detail,omitempty"`
}

// Report is what one wake of a watch did.
type Report struct {
	// Events counts the new events that passed the filter.
	Events int `json:"new_events"`
	// Digests counts the digests that were delivered.
	Digests int `json:"digests_sent"`
}
