package check

import (
	"slices"
	"strings"
	"time"
)

// Schedule is a schedule whose runs each have one effect, which is named after the scheduled time.
type Schedule struct {
	ID    string
	Every time.Duration
	// From and Until bound a period in which the schedule was certainly active.
	From, Until time.Time
}

// Times returns the times of the schedule that must have given a run. Every must divide a day.
func (s Schedule) Times() (times []time.Time) {
	for at := s.From.UTC().Truncate(s.Every).Add(s.Every); !at.After(s.Until); at = at.Add(s.Every) {
		times = append(times, at)
	}
	return times
}

// RunID returns the ID of the run for one of the schedule's times.
func (s Schedule) RunID(at time.Time) string { return s.ID + "-" + at.Format(scheduledTime) }

const scheduledTime = "20060102-150405"

// check compares the schedule's times with the runs in the store, and with its effects.
func (s Schedule) check(runs []Run, ledger []Effect, f findings) {
	effects := map[string]int{}
	for _, effect := range ledger {
		effects[effect.Name]++
	}
	for name, n := range effects {
		if n > 1 {
			f.add(Scheduled, "the effect of %s happened %d times", name, n)
		}
	}
	for _, at := range s.Times() {
		if !slices.ContainsFunc(runs, func(run Run) bool { return run.ID == s.RunID(at) && run.Status == "completed" }) {
			f.add(Scheduled, "%s has no completed run", at.Format(time.RFC3339))
		} else if effects[at.Format(time.RFC3339)] == 0 {
			f.add(Scheduled, "the effect of %s never happened", at.Format(time.RFC3339))
		}
	}
	for _, run := range runs {
		if stamp, isOwn := strings.CutPrefix(run.ID, s.ID+"-"); isOwn {
			if at, err := time.Parse(scheduledTime, stamp); err != nil || !at.Truncate(s.Every).Equal(at) {
				f.add(Scheduled, "run %s is for none of its times", run.ID)
			}
		}
	}
}
