package harness

import (
	"context"
	"encoding/json"
	"errors"
	"io"

	"github.com/belay/belay/approvals"
)

// The classes of tool; see [approvals.Class].
const (
	ReadOnly       = approvals.ReadOnly
	WorkspaceWrite = approvals.WorkspaceWrite
	Process        = approvals.Process
	Network        = approvals.Network
	Destructive    = approvals.Destructive
	Privileged     = approvals.Privileged
)

// Tool is something that a model can call. [NewTool] makes one from a typed
// function; fill in the struct when the schema is known only at run time.
//
// A Tool is also an [Ability] that supplies just itself.
type Tool struct {
	// Name is at most 64 letters, digits, underscores and dashes.
	Name        string
	Description string
	// Schema is the JSON Schema of the arguments, an object. Belay checks them
	// against it before any of the functions below sees them.
	Schema json.RawMessage
	Class  approvals.Class
	// Repeatable says that running a call twice is as good as once, perhaps
	// because the tool passes [Call.Key] on. Read-only tools always are.
	Repeatable bool
	// Required prevents a [Controller] from dropping the tool, and Belay from
	// hiding it behind the search tool.
	Required bool
	// Toolkit, if set, is the collection that the tool belongs to.
	Toolkit *Toolkit

	// Inspect, if set, says what a call would do, without doing it. An error
	// goes to the model, and the call is not run. If the error tells of a file's
	// content, return the path in the intent too: the model then sees it only if
	// it may read that file, or the call is approved.
	Inspect func(ctx context.Context, args json.RawMessage) (Intent, error)

	// Run does the work. An error goes to the model and the run goes on; return
	// a [*Failure] to choose the words, or wrap [ErrUncertain].
	Run func(ctx context.Context, args json.RawMessage) (Output, error)

	// Reconcile, if set, finds out what became of a call that was interrupted.
	// It returns the call's output if it happened, and [ErrNotApplied] if it
	// certainly did not. Any other error leaves the effect unknown, and a
	// person decides.
	Reconcile func(ctx context.Context, args json.RawMessage) (Output, error)

	// Abort, if set, ends whatever an interrupted call left running, when its
	// run ends without reconciling it.
	Abort func(ctx context.Context) error

	err error // from NewTool
}

// Toolkit is a collection of related tools, such as those of one MCP server.
//
// When a run's toolkits together have more than 30 tools, or more than 32 KiB of
// descriptions and schemas, Belay hides their tools. The model then gets a search
// tool, and loads the tools that it needs. A tool with no toolkit is never hidden.
type Toolkit struct {
	// Name tells the model where the tools come from.
	Name string
	// Guide, if set, explains how to use the tools. It does not have the host's
	// authority. The model sees it as data with its origin: beside the sources or,
	// if the tools are hidden, when a search finds one of them.
	Guide string
}

var (
	// ErrUncertain is a tool's way to say that its effect may or may not have
	// happened, as when a reply is lost. Belay treats it like a crash.
	ErrUncertain = errors.New("the call may or may not have happened")
	// ErrNotApplied is [Tool.Reconcile]'s proof that a call did not happen. A
	// look-up that failed is no such proof.
	ErrNotApplied = errors.New("the call did not happen")
	// ErrHandover is the [context.Cause] of a call that is interrupted although
	// its run goes on: the worker is stopping, or another has taken over. A
	// tool that can reattach in Reconcile should leave its work running.
	ErrHandover = errors.New("the worker is handing the call over")
)

// Intent is what a call would do.
type Intent struct {
	// Summary is one line, such as the command or the path.
	Summary string
	// Detail is shown to whoever approves the call, such as a diff.
	Detail string
	approvals.Reach
	// Note is written to the journal before the call runs, and comes back as
	// [Call.Note]: the place for what Reconcile will need, such as a hash.
	Note string
}

// Output is the result of a call.
type Output struct {
	// Text may be long: the model sees its head and tail, and can page through
	// the rest. Beyond [MaxArtifactBytes] the middle is dropped.
	Text string `json:"text,omitempty"`
	// Failure marks a call that ran and failed, and has Text to show for it.
	Failure *Failure `json:"failure,omitempty"`
	// ExitCode is set by tools that run a process.
	ExitCode *int `json:"exit_code,omitempty"`
	// Media, if set, is shown to the model after Text.
	Media *Media `json:"-"`

	// Question, if set, is put to the user, whose reply becomes the result.
	Question *Question `json:"question,omitempty"`
	// Task, if set, is given to a subagent, whose answer becomes the result.
	Task *Task `json:"task,omitempty"`
}

// Media is the part of an [Output] that is not text.
type Media struct {
	// Images are the contents of PNG, JPEG, GIF or WebP files. A model with vision
	// sees up to 4 for each call, and fewer if its window is small. Each may have
	// 3.75 MiB, and 8,000 pixels on a side. A note tells the model what is left out.
	//
	// Images are dropped if no model made the call, and if the run has a
	// [Middleware.Output], which could not filter them.
	Images [][]byte
}

// Failure is an expected failure of a tool: something for the model to read.
type Failure struct {
	// Kind is a short code, such as "not_found".
	Kind    string `json:"kind"`
	Message string `json:"message"`
	// Recovery tells the model what to try next.
	Recovery string `json:"recovery,omitempty"`
	// Fatal fails the run.
	Fatal bool `json:"fatal,omitempty"`
}

func (f *Failure) Error() string { return f.Message }

// Task is work for a subagent: a child run with a fresh conversation, and its
// parent's identity, workspace, policies and budget.
type Task struct {
	Prompt string `json:"prompt"`
	// Harness names one that the worker has. The default is the parent's.
	Harness string `json:"harness,omitempty"`
	// Instructions are added to the harness's own.
	Instructions string `json:"instructions,omitempty"`
	// Grants narrow the parent's.
	Grants Grants `json:"grants,omitzero"`
}

// Call is the call that a tool is serving.
type Call struct {
	// Key is the idempotency key: the same on every attempt at this call, and
	// never used for another. It is 32 hexadecimal digits.
	Key      string
	Identity Identity
	RunID    string
	// Note is the call's [Intent.Note].
	Note string
	// Progress takes output to show to people while the call runs. It is safe
	// for concurrent use, never fails, and drops what exceeds its bound.
	Progress io.Writer
}

type callKey struct{}

// CallFrom returns the call that a tool's context belongs to.
func CallFrom(ctx context.Context) Call {
	call, _ := ctx.Value(callKey{}).(Call)
	if call.Progress == nil {
		call.Progress = io.Discard
	}
	return call
}

// WithCall returns a context for serving a call. Tests of tools can use it.
func WithCall(ctx context.Context, call Call) context.Context {
	return context.WithValue(ctx, callKey{}, call)
}
