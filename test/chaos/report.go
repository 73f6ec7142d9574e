package chaos

import (
	"fmt"
	"slices"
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

// count returns how many events of a type the jobs had.
func (r Report) count(eventType string) (n int) {
	for _, event := range r.events() {
		if event.Type == eventType {
			n++
		}
	}
	return n
}

func (r Report) events() (events []check.Event) {
	for _, job := range r.Record.Jobs {
		for _, run := range job.Runs() {
			events = append(events, run.Events...)
		}
	}
	return events
}

// String returns the counts as a table.
func (r Report) String() string {
	var table strings.Builder
	row := func(n int, format string, args ...any) {
		fmt.Fprintf(&table, "%7d  %s\n", n, fmt.Sprintf(format, args...))
	}
	for _, entry := range slices.Concat(FleetMix, HostMix) {
		if n := r.Injected[entry.Fault]; n > 0 {
			row(n, "%s %s", entry.Kind, entry.At)
		}
	}
	for _, kind := range spells {
		if n := r.Injected[Fault{kind, ForASpell}]; n > 0 {
			row(n, "%s", kind)
		}
	}
	row(r.Faults(), "faults in %v\n", r.took.Round(time.Second))

	endings := map[string]int{}
	for _, event := range r.events() {
		if event.Type == "run.finished" {
			endings[event.Data.Status]++
		}
	}
	var (
		sent, charged     check.Usage
		estimates, inputs int
	)
	for _, job := range r.Record.Jobs {
		usage, n := job.Charged()
		sent, charged, estimates = sent.Add(job.Served.Usage), charged.Add(usage), estimates+n
		for _, run := range job.Runs() {
			inputs += len(run.Inputs)
		}
	}
	row(r.count("run.finished"), "runs in %d jobs: %d completed, %d stopped, %d cancelled, %d failed",
		len(r.Record.Jobs), endings["completed"], endings["stopped"], endings["cancelled"], endings["failed"])
	for _, route := range r.Record.Routes {
		row(len(route.Notices), "notices to %s", route.ID)
	}
	row(len(r.Record.Ledger), "effects in the ledger; %d became unknown, and %d requests came too late", r.count("effect.unknown"), r.stale)
	row(r.count("model.finished"), "model calls, with %d retries and %d estimates", r.count("model.retrying"), estimates)
	row(sent.Input, "input tokens taken by the providers, and %d charged", charged.Input)
	row(sent.Output, "output tokens sent by the providers, and %d charged", charged.Output)
	row(inputs, "inputs")
	row(len(r.events()), "events")
	row(r.count("warning"), "warnings")
	row(len(r.Record.NoticesGivenUp), "notices given up, because they may have arrived")
	exercised := r.Exercised()
	for _, feature := range slices.Concat(FleetFeatures, HostFeatures) {
		if n := exercised[feature]; n > 0 {
			row(n, "%s", feature)
		}
	}
	row(len(r.Violations), "violations")
	return table.String()
}
