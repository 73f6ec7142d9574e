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

// Count returns how many events of a type the jobs had.
func (r Report) Count(eventType string) (n int) {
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

// Continued returns how many graphs were continued after they had failed.
func (r Report) Continued() (n int) {
	for _, job := range r.Record.Jobs {
		n += len(job.Runs()) - 1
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
	row(r.Count("run.finished"), "runs in %d jobs: %d completed, %d stopped, %d cancelled, %d failed",
		len(r.Record.Jobs), endings["completed"], endings["stopped"], endings["cancelled"], endings["failed"])
	row(r.Continued(), "graphs continued after a planned failure")
	row(r.Count("run.paused"), "pauses")
	row(len(r.Record.Ledger), "effects in the ledger; %d became unknown, and %d requests came too late", r.Count("effect.unknown"), r.stale)
	row(r.Count("model.finished"), "model calls, with %d retries and %d estimates", r.Count("model.retrying"), estimates)
	row(sent.Input, "input tokens taken by the providers, and %d charged", charged.Input)
	row(sent.Output, "output tokens sent by the providers, and %d charged", charged.Output)
	row(r.Count("context.compacted"), "compactions")
	row(r.Count("plan.revised"), "plans")
	row(inputs, "inputs")
	row(len(r.events()), "events")
	row(len(r.Record.Mail), "mails for each of %d watches", len(r.Record.Watches))
	row(len(r.Violations), "violations")
	return table.String()
}
