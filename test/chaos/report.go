package chaos

import (
	"fmt"
	"strings"
	"time"

	"github.com/belay/belay/test/chaos/check"
)

// Report is the outcome of a trial.
type Report struct {
	// Injected counts the faults that were injected while work was in progress.
	Injected   map[Fault]int
	Record     check.Record
	Violations []check.Violation

	stale int
	took  time.Duration
}

// Faults returns how many were injected in all.
func (r Report) Faults() (n int) {
	for _, times := range r.Injected {
		n += times
	}
	return n
}

// String returns the counts as a table.
func (r Report) String() string {
	var table strings.Builder
	row := func(n int, format string, args ...any) {
		fmt.Fprintf(&table, "%7d  %s\n", n, fmt.Sprintf(format, args...))
	}
	for _, entry := range mix {
		if n := r.Injected[entry.Fault]; n > 0 {
			row(n, "%s %s", entry.Kind, entry.At)
		}
	}
	row(r.Faults(), "faults in %v\n", r.took.Round(time.Second))

	events, endings, total, inputs := map[string]int{}, map[string]int{}, 0, 0
	for _, job := range r.Record.Jobs {
		total, inputs = total+len(job.Events), inputs+len(job.Inputs)
		for _, event := range job.Events {
			if events[event.Type]++; event.Type == "run.finished" {
				endings[event.Data.Status]++
			}
		}
	}
	row(events["run.finished"], "runs in %d jobs: %d completed, %d stopped, %d cancelled, %d failed",
		len(r.Record.Jobs), endings["completed"], endings["stopped"], endings["cancelled"], endings["failed"])
	row(len(r.Record.Ledger), "effects in the ledger; %d became unknown, and %d requests came too late", events["effect.unknown"], r.stale)
	row(events["model.finished"], "model calls, with %d retries", events["model.retrying"])
	row(inputs, "inputs")
	row(total, "events")
	row(len(r.Record.Mail), "mails for each of %d watches", len(r.Record.Watches))
	row(len(r.Violations), "violations")
	return table.String()
}
