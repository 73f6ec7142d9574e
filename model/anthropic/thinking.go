package anthropic

import (
	"regexp"
	"slices"

	"github.com/belay/belay/internal/providers/catalogue"
	"github.com/belay/belay/internal/providers/transport"
	"github.com/belay/belay/model"
)

const minBudgetTokens = 1024

// budgetTokens expresses each effort as a budget, for models that think on one.
var budgetTokens = map[string]int{
	"minimal": minBudgetTokens, "low": 2048, "medium": 8192, "high": 24576, "xhigh": 32768, "max": 49152,
}

// thinkingType can be refused when a gateway gives no description of its model.
var thinkingType = transport.Feature{Name: "thinking type", Phrases: []string{"thinking.type", "adaptive"}}

// fixedSampling matches the models that refuse any temperature: Claude 4.7 and later.
var fixedSampling = regexp.MustCompile(`claude-[a-z]+-(4[.-][7-9]\b|[5-9])`)

// setEffort expresses an effort in the ways that the model accepts.
func (r *request) setEffort(effort string, d description, features *transport.Features) {
	if effort == "" {
		return
	}
	// Half of the output is left for the answer.
	budget := min(budgetTokens[effort], r.MaxTokens/2)
	switch {
	case effort == "none":
		if d.disabled && features.Use(thinkingType, "disabled") {
			r.Thinking.Type = "disabled"
			return
		}
	case d.adaptive && features.Use(thinkingType, "adaptive"):
		r.Thinking.Type = "adaptive"
	case d.budget && budget >= minBudgetTokens && r.turnAllowsThinking():
		r.Thinking.Type, r.Thinking.Budget = "enabled", budget
	}
	if d.effort {
		levels := d.levels
		if len(levels) == 0 {
			levels = []string{"low", "medium", "high"}
		}
		r.OutputConfig.Effort = features.Effort(catalogue.NearestEffort(effort, levels))
	}
}

// acceptsTemperature is false for recent models, and for any model while it thinks.
func (r *request) acceptsTemperature() bool {
	thinks := r.Thinking.Type == "adaptive" || r.Thinking.Type == "enabled"
	return !thinks && !fixedSampling.MatchString(r.Model)
}

// turnAllowsThinking reports whether the assistant's current turn, if it has
// begun, began with thinking. Models with a thinking budget require that.
func (r *request) turnAllowsThinking() bool {
	allows := true
	for _, m := range slices.Backward(r.Messages) {
		if m.Role == model.Assistant {
			allows = m.Content[0].isThinking()
		} else if m.Content[0].Type != "tool_result" {
			break
		}
	}
	return allows
}
