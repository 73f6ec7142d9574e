package app

import "time"

// reminderInterval is how long a problem must last before it is reported again.
const reminderInterval = 10 * time.Minute

// A Reminder decides when to report a problem that is checked every few seconds. It goes
// by time and not by the error's text, which may differ on each try. The zero value is
// ready to use.
type Reminder struct{ next time.Time }

// Due reports whether to report the problem now. If so, it counts it as reported.
func (r *Reminder) Due(now time.Time) bool {
	if now.Before(r.next) {
		return false
	}
	r.next = now.Add(reminderInterval)
	return true
}

// Reset records that the problem is over, so that the next one is reported at once.
func (r *Reminder) Reset() { r.next = time.Time{} }
