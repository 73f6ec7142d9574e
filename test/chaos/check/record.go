// Package check verifies the record of a chaos trial. It imports nothing from Belay and
// decodes events into its own types, so that it cannot share a bug with the code that
// it checks.
package check

import (
	"encoding/json"
	"slices"
	"strings"
	"time"
)

// Record is all that was asked of Belay, all that it reported, and all that the
// outside world saw.
type Record struct {
	Jobs []Job
	// Ledger has an entry for each time that an effect reached the outside.
	Ledger []Effect

	// Mail holds the IDs of the messages that every watch must report.
	Mail    []string
	Watches []Watch

	// Runs lists every root run in the store, and Usage is its usage ledger.
	Runs      []Run
	Usage     []DailyUsage
	Schedules []Schedule

	Routes []Route
	// NoticesGivenUp lists the runs for which a worker has logged that it gave a notice up.
	NoticesGivenUp []string
	// Interruptions is the most times that a worker can have been killed, frozen, restarted or
	// kept from the store for long.
	Interruptions int

	// LargestCall is the most that one model call can use, and TokenPrice is the dollars
	// that one token costs.
	LargestCall Usage
	TokenPrice  float64
}

// ledgers returns the effects of each job and schedule.
func (r Record) ledgers() map[string][]Effect {
	ledgers := map[string][]Effect{}
	for _, effect := range r.Ledger {
		ledgers[effect.Job] = append(ledgers[effect.Job], effect)
	}
	return ledgers
}

// Run is a root run as Belay lists it.
type Run struct {
	ID, Title, Status string
	Finished          bool
}

// Job is one root run, with its children.
type Job struct {
	// ID is that of the run.
	ID    string
	User  string
	Quota Quota
	// Endings lists the allowed outcomes of the job, each as STATUS/REASON.
	Endings []string
	// Effects lists the effects that must have happened if the job completes.
	Effects []string
	Limits  Limits
	Inputs  []Input
	// Awaited lists the notices without which the operator did not answer or cancel.
	Awaited []Subject

	// Served is the providers' own account of the job, and of its continuation.
	Served Served

	Events []Event
	// Budget is what Belay reports after all work has stopped.
	Budget Budget

	// Continuation is the run that went on after this one had failed, if there is one.
	Continuation *Job
	// Caller is set if a workflow started the job, and Workspace if the job works on files.
	Caller    *Caller
	Workspace *Workspace
}

// Name returns what the ledger and the providers call the job. Belay chooses the ID of a run that a
// workflow starts, so the two can differ.
func (j Job) Name() string {
	if j.Caller != nil {
		return j.Caller.ID
	}
	return j.ID
}

// Runs returns the job, and its continuation if it has one.
func (j Job) Runs() []Job {
	if j.Continuation == nil {
		return []Job{j}
	}
	return []Job{j, *j.Continuation}
}

// joined returns the job with the events, inputs and awaited notices of its continuation added to its own.
func (j Job) joined() Job {
	if next := j.Continuation; next != nil {
		j.Events, j.Inputs = slices.Concat(j.Events, next.Events), slices.Concat(j.Inputs, next.Inputs)
		j.Awaited = slices.Concat(j.Awaited, next.Awaited)
	}
	return j
}

// Served counts the requests that reached the providers, and the tokens that they took
// and sent.
type Served struct {
	Requests int
	Usage
}

// Usage counts tokens.
type Usage struct {
	Input  int `json:"input_tokens"`
	Output int `json:"output_tokens"`
}

// Add returns the sum of two usages.
func (u Usage) Add(v Usage) Usage { return Usage{u.Input + v.Input, u.Output + v.Output} }

// Limits are the budget that a job was started with. Zero means no limit.
type Limits struct {
	ModelCalls, ToolCalls, Tokens int
	// Cost is in dollars.
	Cost float64
}

// Input is something that the operator sent to a job.
type Input struct {
	ID string
	// Mode is "steer", "follow_up", "reply", "approve", "deny" or "resolve".
	Mode string
	// Text is the message for the model. The fake model repeats it in every later reply.
	Text string
	// Effect names the effect that a decision is about.
	Effect string
	SentAt time.Time
	// Rejection is the reason that the client gave, or empty if it was accepted.
	Rejection string
}

// Effect is an entry of the ledger.
type Effect struct {
	// Name is unique to one call that a model or a graph asks for.
	Name, Job string
	// Key is the idempotency key that came with it.
	Key                                  string
	Repeatable, NeedsApproval, Ungranted bool
	At                                   time.Time
}

// Watch is what one watch's webhook received.
type Watch struct {
	ID string
	// Idempotent says that the webhook may safely receive a digest more than once.
	Idempotent bool
	Digests    []Digest
}

// Digest is one request to a webhook.
type Digest struct {
	ID   string
	Mail []string
}

// Event is an entry of a job's log, as JSON gives it.
type Event struct {
	Seq   int       `json:"seq"`
	Time  time.Time `json:"time"`
	RunID string    `json:"run_id"`
	Type  string    `json:"type"`
	Data  Data      `json:"data"`
}

// Data holds the fields that the checks use, from events of any type.
type Data struct {
	ID        string    `json:"id,omitempty"`
	CallID    string    `json:"call_id,omitempty"`
	Text      string    `json:"text,omitempty"`
	Arguments Arguments `json:"arguments,omitzero"`
	OK        bool      `json:"ok,omitempty"`
	// Error is an object for a tool, and otherwise text.
	Error json.RawMessage `json:"error,omitempty"`
	Usage Usage           `json:"usage,omitzero"`
	// Purpose is "agent" for a model call in the conversation.
	Purpose string `json:"purpose,omitempty"`

	Status    string `json:"status,omitempty"`
	Reason    string `json:"reason,omitempty"`
	Budget    Budget `json:"budget,omitzero"`
	Unapplied []Data `json:"unapplied,omitempty"`
}

// EffectComment starts the comment with which a shell command names its effect.
const EffectComment = " # effect "

// Arguments are those of a tool call.
type Arguments struct {
	Effect  string `json:"effect,omitempty"`
	Command string `json:"command,omitempty"`
}

// effect returns the name of the call's effect, or "" if it has none.
func (a Arguments) effect() string {
	if _, name, named := strings.Cut(a.Command, EffectComment); named {
		return name
	}
	return a.Effect
}

// Budget is a job's use of its budget, as Belay reports it.
type Budget struct {
	ModelCalls   Line `json:"model_calls"`
	ToolCalls    Line `json:"tool_calls"`
	Tokens       Line `json:"tokens"`
	Cost         Line `json:"cost"`
	UnknownUsage int  `json:"unknown_usage_calls"`
}

// Line is one resource of a [Budget].
type Line struct {
	Used     float64 `json:"used"`
	Reserved float64 `json:"reserved"`
}
