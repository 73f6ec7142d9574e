package harness

import (
	"context"

	"github.com/belay/belay/model"
)

// Ability adds tools, context, instructions or middleware to a harness.
type Ability interface {
	// Describe checks the ability's options and says what it is. It does no I/O.
	Describe() (Description, error)

	// Bind readies the ability for one run. A run is bound on every worker that
	// works on it, and again after a crash or a long wait, so state that must
	// last belongs in [Env.Documents]. ctx covers only the call itself.
	Bind(ctx context.Context, env *Env) (Binding, error)
}

// Description is what can be known of an [Ability] without binding it.
type Description struct {
	// ID names this instance, and is unique in a definition.
	ID string `json:"id"`
	// Tools names the tools that are known before binding.
	Tools []string `json:"tools,omitempty"`
	// Requirements must all be granted, or the run is refused.
	Requirements []string `json:"requirements,omitempty"`
}

// Binding is what an [Ability] gives one run. Every field is optional.
type Binding struct {
	Tools      []Tool
	Sources    []Source
	Fragments  []Fragment
	Middleware []Middleware
	// Warnings are reported to the user when the run starts.
	Warnings []string

	// Refresh is for an ability whose tools can change during a run. Belay calls
	// it before each step, one call at a time, so it must quickly return nil when
	// nothing has changed. Otherwise the result's Tools replace the current ones,
	// its Warnings are logged, and its other fields are ignored. An error is
	// logged, and the current tools stay.
	Refresh func(ctx context.Context) (*Binding, error)

	// Close releases what Bind opened. Bindings are closed in reverse order. An
	// error is logged, and never changes the run's result.
	Close func() error
}

// Fragment is a paragraph of the system prompt. It speaks with the host's
// authority, so text from anywhere else belongs in a [Source].
type Fragment struct {
	ID   string
	Text string
}

// Source supplies data for the model's context. It is loaded at the start of
// each turn and shown as data with its origin, never as instructions.
//
// A run's sources together get 5 seconds, 32 entries, 65,536 bytes and 16,000
// tokens. What exceeds that, or fails, is left out with a warning.
type Source struct {
	ID string
	// Load is given the user's request of this turn.
	Load func(ctx context.Context, query string) ([]Entry, error)
	// TaskState marks a source that the run itself changes, such as its plan.
	// It is loaded again at each compaction.
	TaskState bool
}

// Entry is one piece of data from a [Source].
type Entry struct {
	// Origin is a path, a URI or a title.
	Origin string `json:"origin"`
	Text   string `json:"text"`
}

// Middleware sits between the agent and its model and tools. Each hook is
// optional, and may run again if a worker crashes. An error fails the run.
type Middleware struct {
	ID string
	// Before and After name other middleware. Otherwise the order is that of
	// the abilities.
	Before, After []string

	// Request may change a copy of each of the agent's requests. It must keep
	// the host's instructions and each call with its result, and can add no tool.
	Request func(ctx context.Context, req *model.Request) error
	// Output may change a tool's output before it is stored or shown.
	Output func(ctx context.Context, tool, text string) (string, error)
	// Observe gets a copy of each reply and tool result once it is stored.
	Observe func(ctx context.Context, message model.Message)
}
