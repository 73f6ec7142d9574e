package watch

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay/internal/config/fielderr"
)

// NoticeEvent is something that happens to a run or a watch, and that a person may want to be told of.
type NoticeEvent string

// The events of a notice.
const (
	RunWaiting  NoticeEvent = "waiting"  // for an approval, an answer, or word of an unknown effect
	RunPaused   NoticeEvent = "paused"   // as in an outage
	RunFinished NoticeEvent = "finished" // in any way

	WatchFailing   NoticeEvent = "failing" // it cannot read or send
	WatchRecovered NoticeEvent = "recovered"
)

// Notice tells a person about a run or a watch. It goes to a [Destination] as a [Digest] that has no events.
type Notice struct {
	Event NoticeEvent `json:"event"`
	// RunID is the root run, even if it is a child that waits or has paused.
	RunID string `json:"run_id"`
	// WatchID is set in place of RunID if the notice is about a watch.
	WatchID string `json:"watch_id,omitempty"`
	Tenant  string `json:"tenant"`
	User    string `json:"user"`
	// RequestID is set if the run is waiting, and Status if it has finished.
	RequestID string `json:"request_id,omitempty"`
	Status    string `json:"status,omitempty"`
	// Reminder is set if an earlier notice has said the same.
	Reminder bool `json:"reminder,omitempty"`
	// URL is the page of the run or the watch in the console. It is empty if the worker does not know of one.
	URL string `json:"url"`
}

func (n Notice) title() string {
	switch n.Event {
	case WatchFailing:
		return "Belay watch " + n.WatchID + " is failing"
	case WatchRecovered:
		return "Belay watch " + n.WatchID + " has recovered"
	}
	what := map[NoticeEvent]string{RunWaiting: "needs an answer", RunPaused: "is paused", RunFinished: "has finished (" + n.Status + ")"}[n.Event]
	if n.Reminder {
		return fmt.Sprintf("Reminder: Belay run %s %s", n.RunID, what)
	}
	return fmt.Sprintf("Belay run %s %s", n.RunID, what)
}

// Digest returns the notice in the form that a destination takes. text says what has happened.
func (n Notice) Digest(id, text string) Digest {
	lines := slices.DeleteFunc([]string{n.title(), text, n.URL}, func(line string) bool { return line == "" })
	return Digest{ID: id, Notice: &n, Answer: strings.Join(lines, "\n")}
}

// NoticeRoute says which notices go to one destination, and when.
type NoticeRoute struct {
	// To is the destination. It may read any of the worker's files and variables.
	To Destination
	// Events defaults to all of them.
	Events []NoticeEvent
	// Tenants and Users, unless they are empty, limit the route to the runs that these own, and to the
	// requests that these users can answer.
	Tenants, Users []string
	// RemindAfter, if set, sends one more notice if the run still waits, or is still paused, that much later.
	RemindAfter time.Duration
	// QuietHours holds notices back, by the clock of TimeZone, which it requires. A notice that is
	// no longer true when they end is dropped.
	QuietHours QuietHours
	TimeZone   string
	// Root is the folder that the destination's relative paths start from.
	Root string
}

// Validate reports the first mistake that can be found without any I/O.
func (r NoticeRoute) Validate() error {
	if r.To == nil {
		return fielderr.At(errors.New("is required: say where notices go"), "type")
	}
	for i, event := range r.Events {
		if !slices.Contains([]NoticeEvent{RunWaiting, RunPaused, RunFinished, WatchFailing, WatchRecovered}, event) {
			return fielderr.At(fmt.Errorf("%.40q is not an event: use waiting, paused, finished, failing or recovered", event), "events", i)
		}
	}
	if r.RemindAfter < 0 {
		return fielderr.At(errors.New("cannot be negative"), "remind_after")
	}
	if err := r.rules().validate(); err != nil {
		return err
	}
	return r.To.Validate()
}

// Wants reports whether the route takes a notice that concerns some users of a tenant.
func (r NoticeRoute) Wants(event NoticeEvent, tenant string, users ...string) bool {
	return (len(r.Events) == 0 || slices.Contains(r.Events, event)) && (len(r.Tenants) == 0 || slices.Contains(r.Tenants, tenant)) &&
		(len(r.Users) == 0 || slices.ContainsFunc(users, func(user string) bool { return slices.Contains(r.Users, user) }))
}

func (r NoticeRoute) rules() Rules { return Rules{QuietHours: r.QuietHours, TimeZone: r.TimeZone} }

// NextDelivery returns the earliest time, from now on, that is not in the quiet hours.
func (r NoticeRoute) NextDelivery(now time.Time) time.Time {
	at, _ := NextDelivery(r.rules(), Sends{}, now)
	return at
}
