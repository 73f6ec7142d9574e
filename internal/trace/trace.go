// Package trace turns a run's events into a tree of steps, and formats the tree for a
// terminal or as a web page. All text in a trace is shortened, and anything that
// looks like a secret is removed.
package trace

import (
	"encoding/json"
	"iter"
	"time"

	"github.com/belay/belay/budgets"
	"github.com/belay/belay/model"
)

// Kind is what a [Step] stands for.
type Kind string

// The kinds of step.
const (
	RunStep        Kind = "run"
	NodeStep       Kind = "node"
	ModelStep      Kind = "model"
	ToolStep       Kind = "tool"
	ApprovalStep   Kind = "approval"
	QuestionStep   Kind = "question"
	EffectStep     Kind = "effect"
	InputStep      Kind = "input"
	CompactionStep Kind = "compaction"
	CompletionStep Kind = "completion"
	WarningStep    Kind = "warning"
)

// State is how a [Step] went.
type State string

// The states of a step.
const (
	OK      State = "ok"
	Failed  State = "failed"
	Skipped State = "skipped"
	Running State = "running"
	// Unfinished is the state of a step whose run ended before it did.
	Unfinished State = "unfinished"
)

// Step is one thing that happened. A whole trace is a step of the kind [RunStep].
type Step struct {
	Kind Kind `json:"kind"`
	// ID is the ID of the run, node, call, request or input.
	ID string `json:"id,omitempty"`
	// Seq is the number of the step's first event.
	Seq int64 `json:"seq"`
	// Name is the harness, node, model, tool or signal.
	Name    string `json:"name,omitempty"`
	Summary string `json:"summary,omitempty"`

	State State `json:"state"`
	// Outcome says how the step ended, in the terms of its kind: a run's status, a
	// model's stop reason, the kind of a tool's error, a person's decision or a
	// verdict.
	Outcome string `json:"outcome,omitempty"`
	Reason  string `json:"reason,omitempty"`
	Error   string `json:"error,omitempty"`
	// By is who answered a request.
	By string `json:"by,omitempty"`

	Start time.Time `json:"start"`
	// DurationMS is the step's duration in milliseconds. For a [Running] step, it is
	// the time so far.
	DurationMS float64 `json:"duration_ms"`
	// Text is the start of an answer, a reply or a tool's output.
	Text string `json:"text,omitempty"`
	// Partial is set if an event was too large for the log and its artifact could not
	// be read.
	Partial bool `json:"partial,omitempty"`

	Run        *Run        `json:"run,omitempty"`
	Model      *Model      `json:"model,omitempty"`
	Tool       *Tool       `json:"tool,omitempty"`
	Compaction *Compaction `json:"compaction,omitempty"`

	Steps []*Step `json:"steps,omitempty"`

	// callID is the ID of a tool node's call.
	callID string
}

// Run holds the details of a [RunStep]. Its totals include the run's children.
type Run struct {
	Task      string `json:"task"`
	Session   string `json:"session,omitempty"`
	Workspace string `json:"workspace,omitempty"`
	ForkOf    string `json:"fork_of,omitempty"`

	ModelCalls int           `json:"model_calls"`
	ToolCalls  int           `json:"tool_calls"`
	Usage      model.Usage   `json:"usage"`
	Cost       budgets.Money `json:"cost"`
	// CachedShare is the part of all input tokens that the providers read from
	// their prompt caches, from 0 to 1.
	CachedShare float64 `json:"cached_share"`
}

// Model holds the details of a [ModelStep]. One step covers all the attempts at a
// call.
type Model struct {
	Provider string        `json:"provider"`
	Model    string        `json:"model"`
	Role     string        `json:"role"`
	Purpose  model.Purpose `json:"purpose"`
	Usage    model.Usage   `json:"usage"`
	// CachedShare is the part of the input tokens that the provider read from its
	// prompt cache, from 0 to 1.
	CachedShare float64 `json:"cached_share"`
	// Estimated says that the provider reported no usage.
	Estimated bool          `json:"estimated,omitempty"`
	Cost      budgets.Money `json:"cost"`
	// Retries holds the error of each attempt that was retried.
	Retries []string `json:"retries,omitempty"`
}

// Tool holds the details of a [ToolStep].
type Tool struct {
	Arguments json.RawMessage `json:"arguments,omitempty"`
	// Permission is "allow", "ask" or "deny", and is empty if the call ended
	// before a policy saw it. The step's Reason explains it.
	Permission  string `json:"permission,omitempty"`
	ExitCode    *int   `json:"exit_code,omitempty"`
	OutputBytes int    `json:"output_bytes"`
}

// Compaction holds the details of a [CompactionStep].
type Compaction struct {
	TokensBefore int `json:"tokens_before"`
	TokensAfter  int `json:"tokens_after"`
	Messages     int `json:"messages"`
}

func cachedShare(usage model.Usage) float64 {
	if usage.InputTokens <= 0 {
		return 0
	}
	return min(float64(usage.CacheReadTokens)/float64(usage.InputTokens), 1)
}

func (s *Step) duration() time.Duration {
	return time.Duration(s.DurationMS * float64(time.Millisecond))
}

func (s *Step) end(at time.Time, state State) {
	s.State, s.DurationMS = state, float64(max(at.Sub(s.Start), 0).Microseconds())/1000
}

// all returns s and the steps under it, parents first, each with its depth.
func (s *Step) all() iter.Seq2[*Step, int] {
	return func(yield func(*Step, int) bool) { s.walk(0, yield) }
}

func (s *Step) walk(depth int, yield func(*Step, int) bool) bool {
	if !yield(s, depth) {
		return false
	}
	for _, child := range s.Steps {
		if !child.walk(depth+1, yield) {
			return false
		}
	}
	return true
}
