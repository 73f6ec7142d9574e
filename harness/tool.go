package harness

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"time"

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

// Tool is a function that a model can call. [NewTool] makes one from a typed Go
// function. Fill in the struct yourself when the schema is known only at run time.
//
// A Tool is also an [Ability] that supplies that one tool.
type Tool struct {
	// Name is at most 64 letters, digits, underscores and dashes.
	Name        string
	Description string
	// Schema is the JSON Schema of the arguments, which must be an object. Belay
	// validates the arguments before it calls any of the functions below. It first
	// corrects a model's mistakes whose meaning is certain, such as a quoted number.
	Schema json.RawMessage
	// Class says what kind of effect the tool has. Policies use it to decide whether a
	// call needs approval.
	Class approvals.Class
	// Repeatable says that running a call twice has the same effect as running it
	// once, for example because the tool sends [Call.Key] to the service that it
	// calls. Read-only tools are always repeatable.
	Repeatable bool
	// Required prevents a [Controller] from dropping the tool, and Belay from
	// hiding it behind the search tool.
	Required bool
	// Toolkit, if set, is the collection that the tool belongs to.
	Toolkit *Toolkit
	// Timeout limits each call of Inspect, Run and Reconcile. The default is
	// [DefaultToolTimeout], and a negative value means none. [Limits.ToolSeconds] can lower it.
	//
	// When the time is up, the function's context ends, and the run goes on without it. A
	// read-only call fails with [FailTimeout]. Any other call may have taken effect, so it is
	// unknown unless Reconcile confirms it, and only a person can have it run again.
	Timeout time.Duration

	// Remote, if set, names a Temporal activity or workflow that does the work in place of Run.
	Remote *Remote

	// Inspect, if set, describes what a call would do, without doing it. If it returns
	// an error, the model gets the error and the call does not run.
	//
	// If the error reveals something of a file's content, also return the file's path
	// in the intent. The model then sees the error only if it may read that file, or
	// if the call is approved.
	Inspect func(ctx context.Context, args json.RawMessage) (Intent, error)

	// Run does the work. If it returns an error, the model gets the error and the run
	// continues. Return a [*Failure] to choose the wording, or wrap [ErrUncertain] if
	// the effect may have happened.
	Run func(ctx context.Context, args json.RawMessage) (Output, error)

	// Reconcile, if set, finds out whether an interrupted call took effect. It returns
	// the call's output if it did, and [ErrNotApplied] if it certainly did not. After
	// any other error the effect is unknown, and a person decides.
	Reconcile func(ctx context.Context, args json.RawMessage) (Output, error)

	// Abort, if set, stops whatever an interrupted call left running. Belay calls it
	// when the run ends before the call has been reconciled, and for [Output.LeftRunning].
	Abort func(ctx context.Context) error

	err error // err is set if NewTool failed, and Describe reports it.
}

// DefaultToolTimeout is the default of [Tool.Timeout].
const DefaultToolTimeout = time.Hour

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
	// ErrUncertain tells Belay that a tool's effect may or may not have happened, for
	// example because a reply was lost. Belay treats the call as if the worker had
	// crashed during it.
	ErrUncertain = errors.New("the call may or may not have happened")
	// ErrNotApplied is returned by [Tool.Reconcile] when the call certainly did not
	// happen. Do not return it merely because a look-up failed.
	ErrNotApplied = errors.New("the call did not happen")
	// ErrUnavailable is returned by [Tool.Run], wrapped, when the call certainly did not
	// happen because the tool's service is away. The run pauses and tries the call again
	// later. The model gets the error only if the run may pause no longer.
	ErrUnavailable = errors.New("the service is away")
	// ErrHandover is the [context.Cause] of a call that is interrupted while its run
	// continues, because the worker is stopping or another worker has taken over. A
	// tool that can reattach in Reconcile should leave its work running.
	//
	// If only the worker that started such work can reach it, Reconcile and Abort should
	// return ErrHandover, wrapped, on any other. Belay then asks the other workers.
	ErrHandover = errors.New("the worker is handing the call over")
)

// Intent describes what a call would do. Policies and approvers decide from it.
type Intent struct {
	// Summary is one line, such as the command or the path.
	Summary string
	// Detail is shown to whoever approves the call, such as a diff.
	Detail string
	approvals.Reach
	// Note is saved in the journal before the call runs, and is passed back as
	// [Call.Note]. Use it for anything that Reconcile will need, such as a hash.
	Note string
	// Harmless has policies judge this call as that of a [ReadOnly] tool, whatever the tool's class.
	Harmless bool
}

// Output is the result of a call.
type Output struct {
	// Text may be long. The model then sees its beginning and its end, and can page
	// through the rest. If it exceeds [MaxArtifactBytes], the middle is dropped.
	Text string `json:"text,omitempty"`
	// Failure marks a call that ran and failed. Text can still hold its output.
	Failure *Failure `json:"failure,omitempty"`
	// ExitCode is set by tools that run a process.
	ExitCode *int `json:"exit_code,omitempty"`
	// Media, if set, is shown to the model after Text.
	Media *Media `json:"-"`
	// Memo, if set, is stored with the result of a call that a model made.
	Memo *Memo `json:"-"`
	// LeftRunning says that the call has started something that is still going. Belay calls
	// [Tool.Abort] for it when the run ends.
	LeftRunning bool `json:"-"`

	// Question, if set, is put to the user, whose reply becomes the result.
	Question *Question `json:"question,omitempty"`
	// Task, if set, is given to a subagent, whose answer becomes the result.
	Task *Task `json:"task,omitempty"`
	// WaitUntil, if set, has the run sleep until that time, or until it is steered. The run holds
	// no worker meanwhile. The result is a note of when the wait ended.
	WaitUntil time.Time `json:"wait_until,omitzero"`
}

// Memo is a short note on what a result has shown to the model, such as the hash of a file. A
// later call can read it through [Env.Memos].
type Memo struct{ Key, Value string }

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

// Failure is an expected error of a tool, written for the model to read.
type Failure struct {
	// Kind is a short code, such as "not_found".
	Kind    string `json:"kind"`
	Message string `json:"message"`
	// Recovery tells the model what to try next.
	Recovery string `json:"recovery,omitempty"`
	// Fatal ends the whole run as failed.
	Fatal bool `json:"fatal,omitempty"`
}

func (f *Failure) Error() string { return f.Message }

// Task is work for a subagent. A subagent is a child run with a new conversation. It
// shares its parent's identity, workspace, policies and budget.
type Task struct {
	Prompt string `json:"prompt"`
	// Harness names a harness that the worker has. The default is the parent's
	// harness.
	Harness string `json:"harness,omitempty"`
	// Instructions are added to the harness's own instructions.
	Instructions string `json:"instructions,omitempty"`
	// Grants restrict the subagent further. It never gets more than its parent has.
	Grants Grants `json:"grants,omitzero"`
	// Worktree gives the subagent a git worktree of its own, in place of its parent's workspace.
	Worktree bool `json:"worktree,omitempty"`
}

// Call describes the call that a tool is running. Get it with [CallFrom].
type Call struct {
	// Key is the idempotency key, 32 hexadecimal digits. Every attempt at this call
	// has the same key, and no other call has it.
	Key      string
	Identity Identity
	RunID    string
	// Note is the call's [Intent.Note].
	Note string
	// Retries counts how often a person has resolved the call with [Retry]. The key
	// stays the same, so a tool that keeps its own records by key needs this to tell
	// such a retry from another attempt at the same execution.
	Retries int
	// Progress receives output to show to people while the call runs. It is safe for
	// concurrent use and never fails. Output beyond its limit is dropped.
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

// WithCall returns a context that carries a call. It is useful in tests of tools.
func WithCall(ctx context.Context, call Call) context.Context {
	return context.WithValue(ctx, callKey{}, call)
}
