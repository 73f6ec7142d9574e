package harness

import (
	"context"

	"github.com/belay/belay/model"
)

// ContextPolicy decides what one request to the model holds. The zero value applies
// the defaults.
type ContextPolicy struct {
	// Builder turns the history into each request's messages. The default is [Summarize].
	Builder ContextBuilder `json:"-"`

	// The next six fields are the options of [Conversation.Summarized].

	// MaxMessages and MaxBytes limit the messages that a worker keeps in memory and
	// sends. When either limit is passed, older messages are replaced by a summary.
	// By default, the only limit is the context window.
	MaxMessages int `json:"max_messages,omitempty"`
	MaxBytes    int `json:"max_bytes,omitempty"`
	// SummarizeAtTokens has older messages summarised once a request passes this many tokens, even
	// though the window would hold more.
	SummarizeAtTokens int `json:"summarize_at_tokens,omitempty"`
	// KeepTurns is how many of the latest turns stay out of a summary, for as long as they fit. A
	// turn starts at a message from the user. The latest round always stays.
	KeepTurns int `json:"keep_turns,omitempty"`
	// SummaryPrompt replaces the instructions of the model that writes a summary.
	SummaryPrompt string `json:"summary_prompt,omitempty"`
	// SummaryTokens limits a summary's length. The default is 4,096 or a sixth of the room for a
	// request, whichever is less. It never gets more than a third of that room.
	SummaryTokens int `json:"summary_tokens,omitempty"`

	// MaxToolOutput is how many bytes of a tool's output the model sees at
	// once. The default is 16 KiB, or less in a small window.
	MaxToolOutput int `json:"max_tool_output,omitempty"`
	// Estimate replaces [model.EstimateTokens].
	Estimate func(model.Request) int `json:"-"`
}

// ContextBuilder turns a run's history into the messages of each request. It changes only the
// request, and never the transcript. It runs on a worker, perhaps more than once for a request.
//
// The messages must keep each tool call together with its result, and fit in the room. If they do
// not, or the builder returns an error, the run fails. Middleware sees the request afterwards.
//
// To let harness files name a type that implements it, use [ContextFactory].
type ContextBuilder interface {
	Messages(ctx context.Context, conversation Conversation) ([]model.Message, error)
}

// ContextFunc adapts a function to the [ContextBuilder] interface.
type ContextFunc func(ctx context.Context, conversation Conversation) ([]model.Message, error)

// Messages calls f.
func (f ContextFunc) Messages(ctx context.Context, conversation Conversation) ([]model.Message, error) {
	return f(ctx, conversation)
}

// Summarize is the [ContextBuilder] that Belay ships. It sends the whole history until that passes
// a limit, and then replaces the older part with a summary.
type Summarize struct{}

// Messages implements [ContextBuilder].
func (Summarize) Messages(ctx context.Context, conversation Conversation) ([]model.Message, error) {
	return conversation.Summarized(ctx)
}

// Conversation is what a [ContextBuilder] makes a request from. The builder may change any message
// that it gets. It must return any error that Summarized or CallModel gives it, and may wrap the error.
type Conversation struct {
	Identity Identity
	RunID    string
	// Room is the most tokens that the request may have. Estimate returns the tokens of a request
	// with some messages, including its instructions and tools.
	Room     int
	Estimate func(messages []model.Message) int

	// Reference returns the message, if there is one, that holds the entries of the run's sources and
	// the latest summary. It belongs at the start of a request.
	Reference func() []model.Message
	// History returns the messages since the latest summary. If nothing is ever summarised, that is
	// the whole conversation, and the worker keeps all of it in memory.
	History func() []model.Message
	// Summarized returns the reference and the history as a request that fits, and first has older
	// messages summarised if the [ContextPolicy] asks for that.
	Summarized func(ctx context.Context) ([]model.Message, error)
	// CallModel calls the model of a granted role, with no tools, on the run's budget. If the run
	// has asked exactly the same before, it returns the stored reply at no cost.
	CallModel func(ctx context.Context, role, instructions, prompt string) (model.Reply, error)
}
