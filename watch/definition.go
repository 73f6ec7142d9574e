// Package watch defines durable watches: something that reads a source, such as
// a mailbox, for years, and announces each new event exactly once, in digests
// that respect quiet hours and a daily cap.
//
// This package holds a watch's [Definition], its rules as plain functions, and
// the [Source] and [Destination] interfaces. The packages below it are the
// adapters that Belay ships. A watch is activated with belay.Client.AddWatch.
package watch

import (
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/fielderr"
)

// Definition is a watch. Making one does nothing.
type Definition struct {
	// ID is unique in a tenant: up to 64 letters, digits, dots, dashes and
	// underscores.
	ID string
	// Version must rise for a changed definition to replace the active one.
	// The default is 1.
	Version int

	Source Source
	// Filter is a CEL condition over "event", an [Event] by its JSON names. The
	// default lets every event through.
	Filter string
	// Triage, if set, has an agent write each notification.
	Triage *Triage
	Notify Destination

	Rules

	// Root is the folder that relative paths start from.
	Root string
	// TaskQueue replaces that of the client that adds the watch.
	TaskQueue string
}

// Triage starts one run for each digest, whose answer is the notification. The
// run is shown the events as source data, and is denied whatever would need a
// person's approval. If it gives no answer, the digest goes out as a list.
type Triage struct {
	// Harness is a name, or a file that is read when the watch is added. The
	// default is "base", which has no tools.
	Harness string `json:"harness,omitempty"`
	// Model is PROVIDER/NAME. The default is the harness's, or else the worker's.
	Model string `json:"model,omitempty"`
	// ContextWindow replaces the model's, in tokens.
	ContextWindow int `json:"context_window,omitempty"`
	// Prompt is the task. The default asks for a summary, urgent matters first.
	Prompt string `json:"prompt,omitempty"`
	// Grants narrow the harness's.
	Grants harness.Grants `json:"grants,omitzero"`
	// Budgets limit each run, in place of the harness's defaults.
	Budgets budgets.Limits `json:"budgets,omitzero"`
	// Prices gives the prices of models for which the harness has none.
	Prices map[string]budgets.Price `json:"prices,omitempty"`
	// Timeout is how long a digest waits for its run. The default is 10 minutes.
	Timeout time.Duration `json:"timeout,omitempty"`
	// MaxPerThread is how many runs one conversation can cause in a day, which
	// ends a loop between an agent and an autoresponder. The default is 5.
	MaxPerThread int `json:"max_per_thread,omitempty"`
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
	if err := d.Notify.Validate(); err != nil {
		return fielderr.At(err, "notify")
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
	}
	return fielderr.At(t.Budgets.Validate(), "budgets")
}
