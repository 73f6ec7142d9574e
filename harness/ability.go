package harness

import (
	"context"

	"github.com/belay/belay/model"
)

// Ability adds tools, context, instructions or middleware to a harness.
type Ability interface {
	// Describe validates the ability's options and returns its description. It must do
	// no I/O.
	Describe() (Description, error)

	// Bind prepares the ability for one run. It is called on every worker that works
	// on the run, and again after a crash or a long wait, so keep lasting state in
	// [Env.Documents]. Do not use ctx after Bind has returned.
	Bind(ctx context.Context, env *Env) (Binding, error)
}

// Description is what is known about an [Ability] before it is bound.
type Description struct {
	// ID names this instance of the ability. It must be unique within a definition.
	ID string `json:"id"`
	// Tools names the tools that are known before binding.
	Tools []string `json:"tools,omitempty"`
	// Requirements must all be granted, or the run is refused.
	Requirements []string `json:"requirements,omitempty"`
}

// Binding is what an [Ability] supplies to one run. Every field is optional.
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

// Fragment is a paragraph of the system prompt. The model takes it as the host's own
// instruction, so put text from anyone else in a [Source].
type Fragment struct {
	ID   string
	Text string
}

// Source supplies data for the model's context. It is loaded at the start of each
// turn, and the model sees it as data with its origin, never as instructions.
//
// The sources of a run share limits of 5 seconds, 32 entries, 65,536 bytes and
// 16,000 tokens. A source that fails, or an entry that does not fit, is left out
// with a warning. [LoadingFrom] tells a source its share, and who is asking.
type Source struct {
	ID string
	// Load returns the entries. The query is the user's request for this turn.
	Load func(ctx context.Context, query string) ([]Entry, error)
	// TaskState marks a source whose data the run itself changes, such as its plan.
	// Such a source is also loaded at each compaction.
	TaskState bool
	// LoadFor, if set, returns the entries that concern one path of the workspace. The model
	// sees each of them once, after the result of the first call that touches such a path.
	LoadFor func(ctx context.Context, path string) ([]Entry, error)
}

// Loading describes the call of a source's Load function. Get it with [LoadingFrom].
type Loading struct {
	Identity Identity
	// Entries, Bytes and Tokens are the source's equal share of the limits. What it returns within
	// them gives way only to the run's task state, and anything more is used if the other sources leave
	// room. The bytes of an entry are those of its origin and its text.
	Entries, Bytes, Tokens int
}

type loadingKey struct{}

// LoadingFrom returns the loading that a source's context belongs to.
func LoadingFrom(ctx context.Context) Loading {
	loading, _ := ctx.Value(loadingKey{}).(Loading)
	return loading
}

// WithLoading returns a context that carries a loading. It is useful in tests of sources.
func WithLoading(ctx context.Context, loading Loading) context.Context {
	return context.WithValue(ctx, loadingKey{}, loading)
}

// Entry is one piece of data from a [Source].
type Entry struct {
	// Origin is a path, a URI or a title.
	Origin string `json:"origin"`
	Text   string `json:"text"`
}

// Middleware intercepts what passes between the agent, its model and its tools.
// Every hook is optional, and may run a second time if a worker crashes. An error
// from a hook fails the run.
type Middleware struct {
	ID string
	// Before and After list the IDs of middleware that this one must run before and
	// after. Otherwise middleware runs in the order of its abilities.
	Before, After []string

	// Request may change a copy of each request that the agent sends. It must keep the
	// host's instructions, must keep each tool call together with its result, and
	// cannot add a tool.
	Request func(ctx context.Context, req *model.Request) error
	// Output may change the text of a tool's output before it is stored or shown. A
	// run that has this hook gets no live output and no images from its tools, because
	// those would bypass it.
	Output func(ctx context.Context, tool, text string) (string, error)
	// Observe gets a copy of each reply and tool result once it is stored.
	Observe func(ctx context.Context, message model.Message)
}
