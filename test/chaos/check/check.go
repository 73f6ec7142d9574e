package check

import (
	"fmt"
	"slices"
)

// Rule is a guarantee of Belay's that is checked against a record.
type Rule string

// The rules.
const (
	NoRepeat   Rule = "no effect happens twice"
	Approved   Rule = "no effect happens unapproved"
	Granted    Rule = "no run exceeds its grants"
	NoLoss     Rule = "what is reported is what happened"
	Inputs     Rule = "every accepted input is applied or reported"
	Budgets    Rule = "budgets add up"
	Charges    Rule = "what a provider sent is charged"
	NoGaps     Rule = "events have no gaps"
	EndsOnce   Rule = "every run, call and node ends once"
	Survives   Rule = "no fault changes how a run ends"
	Streams    Rule = "the text shown is the text stored"
	Announcing Rule = "each mail is announced once"

	NoticeOnce  Rule = "no notice is repeated"
	NoticeKept  Rule = "no notice is lost"
	Scheduled   Rule = "each time of a schedule gives one run"
	Executed    Rule = "each call of belay.Execute gives one run"
	Quotas      Rule = "no quota is exceeded"
	UsageAgrees Rule = "the usage ledger agrees with the budgets"

	Commands   Rule = "each command and edit runs once, to its end"
	Diffs      Rule = "a diff is what was written"
	Undoes     Rule = "an undo restores the folder"
	Background Rule = "a background process starts once, and ends with its run"
)

// Violation is one breach of a rule.
type Violation struct {
	Rule Rule
	// Of names the job, watch, route, schedule or user that broke the rule.
	Of, Detail string
}

func (v Violation) String() string { return fmt.Sprintf("%s: %s: %s", v.Rule, v.Of, v.Detail) }

// Check returns every violation in a record whose work has all stopped.
func Check(r Record) []Violation {
	found := Jobs(r)
	ledgers := r.ledgers()
	for _, job := range r.Jobs {
		delete(ledgers, job.Name())
		if job.Caller != nil {
			job.Caller.check(r.Runs, job.ID, findings{job.Name(), &found})
		}
	}
	for _, schedule := range r.Schedules {
		schedule.check(r.Runs, ledgers[schedule.ID], findings{schedule.ID, &found})
		delete(ledgers, schedule.ID)
	}
	for job, effects := range ledgers {
		findings{job, &found}.add(Approved, "%s happened for a job that nobody started", effects[0].Name)
	}
	for _, watch := range r.Watches {
		announcements(watch, r.Mail, findings{watch.ID, &found})
	}
	for _, route := range r.Routes {
		notices(r, route, findings{route.ID, &found})
	}
	quotas(r, &found)
	return found
}

// Jobs applies only the rules that concern one job at a time, so other work may still be going on.
func Jobs(r Record) []Violation {
	var found []Violation
	ledgers := r.ledgers()
	for _, job := range r.Jobs {
		a := audit{Job: job.joined(), ledger: ledgers[job.Name()], findings: findings{job.Name(), &found}}
		a.effects()
		a.reports()
		a.charges(r.LargestCall)
		if job.Workspace != nil {
			a.workspace()
		}
		for _, run := range job.Runs() {
			a := audit{Job: run, findings: findings{run.ID, &found}}
			a.inputs()
			a.budget(r.TokenPrice)
			a.sequence()
			a.lifetimes()
			a.streams()
		}
	}
	return found
}

type findings struct {
	of    string
	found *[]Violation
}

func (f findings) add(rule Rule, format string, args ...any) {
	*f.found = append(*f.found, Violation{rule, f.of, fmt.Sprintf(format, args...)})
}

// audit holds the state for checking one job.
type audit struct {
	Job
	findings
	ledger []Effect
}

func (a audit) events(types ...string) (events []Event) {
	for _, event := range a.Events {
		if slices.Contains(types, event.Type) {
			events = append(events, event)
		}
	}
	return events
}

// result returns the data of the event that ends a run, or the zero value.
func (a audit) result(run string) Data {
	for _, event := range a.events("run.finished") {
		if event.RunID == run {
			return event.Data
		}
	}
	return Data{}
}

func count[T any](values []T, match func(T) bool) (n int) {
	for _, value := range values {
		if match(value) {
			n++
		}
	}
	return n
}
