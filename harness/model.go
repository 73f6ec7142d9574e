package harness

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/belay/belay/budgets"
	"github.com/belay/belay/internal/config/fielderr"
)

// Belay itself uses these roles. A harness may add others.
const (
	MainRole      = "main"
	SummaryRole   = "summary"   // summarises old messages when the window is full
	FinishingRole = "finishing" // writes the final reply of a run that is out of budget
)

// Model names the model of one role, and says how to call it.
type Model struct {
	// Name is PROVIDER/NAME.
	Name string `json:"model,omitempty"`
	// Fallback lists the models to try, in order, if this one stays unavailable. A
	// fallback inherits none of this model's fields. In JSON, a fallback may be just
	// a name.
	Fallback []Model `json:"fallback,omitempty"`
	// Price overrides the request's price for the model, and the worker's. A run
	// with a limit on cost needs one of the three.
	Price *budgets.Price `json:"price,omitempty"`
	// ContextWindow defaults to the provider's figure for the model.
	ContextWindow int `json:"context_window,omitempty"`
	// MaxOutputTokens limits one reply, including its reasoning. By default, Belay
	// derives a limit from the window, and raises it if a reply is cut off while the
	// model is still reasoning. A limit that leaves no room for input in the window
	// is replaced by the default.
	MaxOutputTokens int `json:"max_output_tokens,omitempty"`
	// Effort is the [model.Request.Effort] of each call: "none", "minimal", "low",
	// "medium", "high", "xhigh" or "max". By default the provider chooses.
	Effort string `json:"effort,omitempty"`
	// Efforts lists the other efforts that a [Controller] may choose.
	Efforts []string `json:"efforts,omitempty"`
	// Temperature is the sampling temperature of each call, from 0 to 2. By default
	// the provider chooses.
	Temperature *float64 `json:"temperature,omitempty"`
}

// maxTemperature is the highest temperature that the providers' APIs accept.
const maxTemperature = 2

// UnmarshalJSON reads an object, or a string that is just the model's name. It
// accepts effort levels in any letter case.
func (m *Model) UnmarshalJSON(data []byte) error {
	type fields Model
	switch {
	case bytes.HasPrefix(data, []byte(`"`)):
		*m = Model{}
		return json.Unmarshal(data, &m.Name)
	case bytes.HasPrefix(data, []byte("{")), string(data) == "null":
		err := json.Unmarshal(data, (*fields)(m))
		m.Effort = strings.ToLower(strings.TrimSpace(m.Effort))
		for i, effort := range m.Efforts {
			m.Efforts[i] = strings.ToLower(strings.TrimSpace(effort))
		}
		return err
	}
	return errors.New("expected PROVIDER/NAME, or a map with the key model")
}

// Validate reports the first field that is not valid. The name may be empty,
// because such a role uses the run's main model.
func (m Model) Validate() error {
	provider, name, _ := strings.Cut(m.Name, "/")
	if m.Name != "" && (provider == "" || name == "") {
		return fielderr.At(fmt.Errorf("%q is not PROVIDER/NAME: write it like ollama/qwen3", m.Name), "model")
	}
	checks := []error{
		notNegative(m.ContextWindow, "context_window"),
		notNegative(m.MaxOutputTokens, "max_output_tokens"),
	}
	if m.ContextWindow > 0 && m.MaxOutputTokens >= m.ContextWindow {
		checks = append(checks, fielderr.At(errors.New("it leaves no room for input in context_window"), "max_output_tokens"))
	}
	if price := m.Price; price != nil {
		checks = append(checks, notNegative(price.Input, "price", "input"), notNegative(price.Output, "price", "output"))
		if price.CacheRead != nil {
			checks = append(checks, notNegative(*price.CacheRead, "price", "cache_read"))
		}
		if price.CacheWrite != nil {
			checks = append(checks, notNegative(*price.CacheWrite, "price", "cache_write"))
		}
	}
	if t := m.Temperature; t != nil && (math.IsNaN(*t) || *t < 0 || *t > maxTemperature) {
		checks = append(checks, fielderr.At(fmt.Errorf("%v is out of range: use a number from 0 to %d", *t, maxTemperature), "temperature"))
	}
	if m.Effort != "" {
		checks = append(checks, fielderr.At(checkEffort(m.Effort), "effort"))
	}
	for i, effort := range m.Efforts {
		checks = append(checks, fielderr.At(checkEffort(effort), "efforts", i))
	}
	for i, fallback := range m.Fallback {
		checks = append(checks, fielderr.At(fallback.validateFallback(), "fallback", i))
	}
	return cmp.Or(checks...)
}

func (m Model) validateFallback() error {
	switch {
	case m.Name == "":
		return errors.New("a fallback must name its model")
	case len(m.Fallback) > 0:
		return fielderr.At(errors.New("a fallback has none of its own: list them all, in order, under the role"), "fallback")
	}
	return m.Validate()
}

func checkEffort(effort string) error {
	if slices.Contains([]string{"none", "minimal", "low", "medium", "high", "xhigh", "max"}, effort) {
		return nil
	}
	return fmt.Errorf("%.80q is not an effort: use none, minimal, low, medium, high, xhigh or max", effort)
}
