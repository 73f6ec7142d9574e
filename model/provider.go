// Package model describes a call to a language model in a form that does not
// depend on the provider. Its subpackages adapt that form to each provider's API.
package model

import (
	"context"
	"encoding/json"
)

// Provider serves the models that are named PROVIDER/NAME. It receives only NAME.
// It does not retry a failed call: it classifies the failure as an [*Error], and
// Belay decides what to do. A Provider must be safe for concurrent use.
type Provider interface {
	// Capabilities describes a model, or returns the reason why it cannot be used.
	Capabilities(ctx context.Context, name string) (Capabilities, error)

	// Generate makes one call, and passes the answer's text to onText as it
	// arrives. It succeeds only if the provider marked the end of the reply. If it
	// returns an error, the reply holds only the usage that was reported, if any.
	// Belay estimates the rest from the text, and cancels ctx if the text goes on
	// past the request's limit on output.
	Generate(ctx context.Context, req Request, onText func(string)) (Reply, error)
}

// Capabilities is what a model can do.
type Capabilities struct {
	// ContextWindow is the number of tokens, input and output together, to use
	// unless the user sets another.
	ContextWindow int `json:"context_window"`
	// MaxContextWindow is the largest window that the model accepts, or zero if
	// that is unknown.
	MaxContextWindow int `json:"max_context_window,omitempty"`
	// MaxOutputTokens is the length of the longest reply, or zero if that is unknown.
	MaxOutputTokens int  `json:"max_output_tokens,omitempty"`
	Tools           bool `json:"tools"`
	Images          bool `json:"images"`
	Thinking        bool `json:"thinking"`
}

// Request is one call to a model.
type Request struct {
	Model        string
	Instructions string
	// Messages always pass [CheckPairs]. Consecutive messages may have the same role.
	Messages []Message
	// Tools may be empty even if Messages hold earlier calls.
	Tools []ToolSpec

	MaxOutputTokens int
	// ContextWindow is the window that the request was built for. Only
	// providers that allocate memory for a window, such as Ollama, need it.
	ContextWindow int
	// Effort asks for more or less reasoning. From least to most, the levels are
	// "none", "minimal", "low", "medium", "high", "xhigh" and "max". A model that
	// lacks the level gets the nearest one that it has. Empty leaves the choice
	// to the provider.
	Effort string
	// Temperature is the sampling temperature. Nil leaves it to the provider. A
	// model that refuses the temperature runs without it, with a warning.
	Temperature *float64
	// OutputSchema, if set, is the JSON Schema that the final answer must fit. A
	// provider passes it to its structured output feature where that does not
	// stop the model from calling Tools. Instructions also state the schema, and
	// Belay checks the answer, so a provider may ignore this field.
	OutputSchema json.RawMessage
	// CacheKey is the same for all the requests of one conversation, each of
	// which extends the one before. It is an opaque hash, for providers that use
	// such a key to find their prompt cache. It is empty for a one-off request.
	CacheKey string

	// Purpose and Round say where the call stands in the run. Round counts the
	// conversation's earlier replies, including those that were summarised.
	Purpose Purpose
	Round   int

	// OnThinking, if set, receives the model's reasoning as it arrives, as far as the
	// provider shows it. A provider may ignore this field.
	OnThinking func(string) `json:"-"`
}

// Purpose is the reason for a call.
type Purpose string

// The reasons for a call.
const (
	ForAgent     Purpose = "agent"     // The call is the next step of the conversation.
	ForFinishing Purpose = "finishing" // The run is out of budget, and asks for a final answer.
	ForSummary   Purpose = "summary"   // The call summarises the conversation, to compact it.
	ForControl   Purpose = "control"   // The call is made for a critic, a planner or a router.
)

// ToolSpec offers a tool to a model.
type ToolSpec struct {
	// Name is at most 64 letters, digits, underscores and dashes.
	Name        string `json:"name"`
	Description string `json:"description"`
	// Schema is the JSON Schema of the arguments, which must be an object.
	Schema json.RawMessage `json:"schema"`
}

// Reply is a model's answer.
type Reply struct {
	// Message has the role [Assistant]. Reasoning is not part of its text.
	Message Message
	Stop    StopReason
	// Usage is nil if the provider reported none.
	Usage *Usage
	// Warnings are for the user, not for the model.
	Warnings []string
}

// StopReason is why a reply ended.
type StopReason string

// The reasons for a reply to end.
const (
	Complete StopReason = "complete" // The reply holds an answer or tool calls.
	Length   StopReason = "length"   // A token limit cut the reply off.
	Paused   StopReason = "paused"   // The provider must be called again to continue.
	Refused  StopReason = "refused"  // The model or a content filter refused to answer.
)

// Usage counts the tokens of one call or of many.
type Usage struct {
	// InputTokens includes those read from and written to a cache.
	InputTokens int `json:"input_tokens"`
	// OutputTokens includes reasoning.
	OutputTokens     int `json:"output_tokens"`
	CacheReadTokens  int `json:"cache_read_tokens,omitempty"`
	CacheWriteTokens int `json:"cache_write_tokens,omitempty"`
}

// Total returns the input and output tokens together.
func (u Usage) Total() int { return u.InputTokens + u.OutputTokens }

// Add returns the sum of two usages.
func (u Usage) Add(v Usage) Usage {
	return Usage{
		InputTokens:      u.InputTokens + v.InputTokens,
		OutputTokens:     u.OutputTokens + v.OutputTokens,
		CacheReadTokens:  u.CacheReadTokens + v.CacheReadTokens,
		CacheWriteTokens: u.CacheWriteTokens + v.CacheWriteTokens,
	}
}
