package watch

import (
	"slices"
	"time"
)

// State says whether a watch is active, paused or deleted.
type State string

// The states of a watch.
const (
	Active  State = "active"
	Paused  State = "paused"  // it keeps its cursor and unsent events
	Deleted State = "deleted" // only its log is left
)

// Status describes a watch's progress and health at one moment.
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
	// UrgentToday counts the digests that have passed the rules because they were urgent.
	UrgentToday int `json:"urgent_today,omitempty"`
	// Digest is the ID of the digest that has been created but not yet delivered, if
	// there is one.
	Digest string `json:"digest_id,omitempty"`
	// TriageRun is the ID of the agent run that is writing that digest's text.
	TriageRun string `json:"triage_run,omitempty"`
	// NextDelivery is when the pending events can be sent, if that is known. Hold is
	// the reason why they cannot be sent now.
	NextDelivery time.Time `json:"next_delivery,omitzero"`
	Hold         Hold      `json:"waiting_for,omitempty"`

	// Problems is empty while the watch is healthy.
	Problems []Problem `json:"problems"`
	// Log holds the latest entries of the watch's audit log, oldest first.
	Log []LogEntry `json:"log,omitempty"`
}

// Failure returns a problem that keeps an active watch from reading or sending, if it has one.
func (s Status) Failure() (Problem, bool) {
	i := slices.IndexFunc(s.Problems, func(p Problem) bool { return p.Part == "source" || p.Part == "send" || p.Part == "schedule" })
	if i < 0 || s.State != Active {
		return Problem{}, false
	}
	return s.Problems[i], true
}

// Problem is a current failure in one part of a watch. It is removed the next time
// that part succeeds.
type Problem struct {
	// Part is "source", "filter", "subscription", "triage", "send" or "schedule".
	Part string `json:"part"`
	// Message is the latest error, including what to do about it.
	Message string    `json:"message"`
	Since   time.Time `json:"since"`
}

// LogEntry is one entry in a watch's audit log. It contains no text from an event,
// except the sender and the subject of one that triage has dropped.
type LogEntry struct {
	Time time.Time `json:"time"`
	// Action is "added", "updated", "paused", "resumed", "deleted", "sent",
	// "unknown", "reconciled", "resolved", "dropped", "failing" or "recovered".
	Action string `json:"action"`
	Digest string `json:"digest_id,omitempty"`
	Detail string `json:"detail,omitempty"`
}

// Report counts what a watch did in one poll and the deliveries that followed it.
type Report struct {
	// Events counts the new events that passed the filter.
	Events int `json:"new_events"`
	// Digests counts the digests that were delivered.
	Digests int `json:"digests_sent"`
}
