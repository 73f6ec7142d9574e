// Package watch defines watches. A watch reads a source, such as a mailbox, for as
// long as it is active, and reports each new event exactly once. It groups events
// into notifications called digests, which respect quiet hours and a daily cap.
//
// Start at [Definition], and activate one with belay.Client.AddWatch. The
// subpackages hold the built-in sources and destinations. To write your own,
// implement [Source] or [Destination]. [NextDelivery] holds the rules for when a
// digest may be sent.
package watch

import (
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/config/fielderr"
)

// Definition describes a watch. It has no effect until it is passed to
// belay.Client.AddWatch.
type Definition struct {
	// ID is unique within a tenant. It has up to 64 letters, digits, dots, dashes and
	// underscores.
	ID string
	// Version must be increased for a changed definition to replace the active one.
	// The default is 1.
	Version int

	Source Source
	// Filter is a CEL condition over the variable "event", which has the JSON fields
	// of an [Event]. The default accepts every event.
	Filter string
	// Urgent is a condition like Filter. An event that meets it passes the quiet hours, the cooldown
	// and the daily cap, within [Rules.MaxUrgentPerDay]. By default no event does.
	Urgent string
	// Triage, if set, has an agent write each notification.
	Triage *Triage
	Notify Destination
	// Alert is told once when the watch cannot read or send, and again when it recovers. The
	// default is the worker's routes for notices.
	Alert Destination

	Rules

	// Root is the folder that relative paths start from.
	Root string
	// TaskQueue is the task queue of the workers that run the watch. The default is
	// the task queue of the client that adds it.
	TaskQueue string
}

// Triage starts an agent run for each digest, and uses the agent's answer as the
// notification. The agent is shown the events as data, and any call that would
// need a person's approval is denied. If the run gives no answer, the digest is
// sent as a plain list.
type Triage struct {
	// Harness is the name of a harness, or the path of a harness file, which is read
	// when the watch is added. The default is "base", which has no tools.
	Harness string `json:"harness,omitempty"`
	// Model is PROVIDER/NAME. The default is the harness's model or, if it has none,
	// the worker's.
	Model string `json:"model,omitempty"`
	// ContextWindow overrides the size of the model's context window, in tokens.
	ContextWindow int `json:"context_window,omitempty"`
	// Prompt is the task. The default asks for a summary, urgent matters first.
	Prompt string `json:"prompt,omitempty"`
	// Grants further restrict what the harness allows.
	Grants harness.Grants `json:"grants,omitzero"`
	// Budgets limit each run, overriding the harness's defaults.
	Budgets budgets.Limits `json:"budgets,omitzero"`
	// Prices gives the prices of models for which the harness has none.
	Prices map[string]budgets.Price `json:"prices,omitempty"`
	// Timeout is how long a digest waits for the agent's answer. The default is 10
	// minutes.
	Timeout time.Duration `json:"timeout,omitempty"`
	// MaxPerThread is how many runs one mail conversation can cause in a day. It ends
	// a loop between the agent and an autoresponder. The default is 5.
	MaxPerThread int `json:"max_per_thread,omitempty"`

	// ReadText shows the agent each event's whole text, and not only its snippet.
	ReadText bool `json:"read_text,omitempty"`
	// Verdicts has the agent judge events as they arrive, and not when a digest is due. It says of
	// each whether to drop it, or whether it is normal or urgent, and sums it up for the digest.
	Verdicts bool `json:"verdicts,omitempty"`
	// MaxRunsPerDay limits the runs that give verdicts. Beyond it, events are normal. The default is 200.
	MaxRunsPerDay int `json:"max_runs_per_day,omitempty"`
}

var validID = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)

// Validate reports the first mistake that can be found without any I/O.
func (d Definition) Validate() error {
	switch {
	case d.ID == "":
		return fielderr.At(errors.New("is required: give the watch a name, such as inbox"), "id")
	case !validID.MatchString(d.ID):
		return fielderr.At(fmt.Errorf("%.80q must be at most 64 letters, digits, dots, dashes and underscores", d.ID), "id")
	case d.Version < 0:
		return fielderr.At(errors.New("must be at least 1"), "version")
	case d.Source == nil:
		return fielderr.At(errors.New("is required: say what to watch"), "source")
	case d.Notify == nil:
		return fielderr.At(errors.New("is required: say where digests go"), "notify")
	}
	if err := d.Source.Validate(); err != nil {
		return fielderr.At(err, "source")
	}
	if _, err := CompileFilter(d.Filter); err != nil {
		return fielderr.At(err, "filter")
	}
	if _, err := CompileFilter(d.Urgent); err != nil {
		return fielderr.At(err, "urgent")
	}
	if err := d.Notify.Validate(); err != nil {
		return fielderr.At(err, "notify")
	}
	if d.Alert != nil {
		if err := d.Alert.Validate(); err != nil {
			return fielderr.At(err, "alert")
		}
	}
	if d.Triage != nil {
		if err := d.Triage.validate(); err != nil {
			return fielderr.At(err, "triage")
		}
		if d.MaxPerDigest > 100 {
			return fielderr.At(errors.New("must be at most 100 with triage, so that the agent can be shown every event"), "max_per_digest")
		}
	}
	return d.validate()
}

func (t Triage) validate() error {
	switch {
	case t.Timeout < 0 || t.Timeout > 24*time.Hour:
		return fielderr.At(errors.New("must be at most 24h"), "timeout")
	case t.MaxPerThread < 0:
		return fielderr.At(errors.New("must be at least 1"), "max_per_thread")
	case t.MaxRunsPerDay < 0 || t.MaxRunsPerDay > 0 && !t.Verdicts:
		return fielderr.At(errors.New("must be at least 1, and applies only with verdicts"), "max_runs_per_day")
	}
	return fielderr.At(t.Budgets.Validate(), "budgets")
}
