package runview

import (
	"encoding/json"
	"strings"
	"time"

	"github.com/belay/belay/harness"
)

// Kind says what an [Entry] is.
type Kind int

// The kinds of entry.
const (
	// Task is the request that started the run.
	Task Kind = iota
	// Message is something that a person sent during the run. It is open until the model has it.
	Message
	// Thinking is a model's reasoning.
	Thinking
	// Reply is what a model says to the user, in Markdown.
	Reply
	// Tool is a tool call. Its text is the output that the tool streamed.
	Tool
	// Node is a node of a graph while it runs. A [Note] says how it ended.
	Node
	// Note is one line from Belay itself.
	Note
)

// Tone says what kind of news a [Note] is.
type Tone int

// The tones of a note.
const (
	Neutral Tone = iota
	Good
	Caution
	Bad
)

// Entry is one thing that a person sees of a run. It opens, may grow, and closes. A closed entry
// never changes, so other goroutines may read it.
type Entry struct {
	Kind Kind
	// RunID is the run or the child that the entry belongs to.
	RunID string
	// ID tells the entry from others of the same kind and run. It is empty for a task or a note.
	ID             string
	Opened, Closed time.Time

	// Discarded marks a closed entry that no longer counts: the text of a model call that failed,
	// or a message that the run ended without reading.
	Discarded bool
	// IsAnswer marks the reply whose text is also that of the run's result.
	IsAnswer bool
	// Tone is set for a note.
	Tone Tone
	// IsRefusal marks the note that says that the run has refused an input, which its sender knows already.
	IsRefusal bool
	// Pause is set for the note that says that a run has paused.
	Pause *harness.Pause
	// Call is set for a tool call.
	Call *Call

	text strings.Builder
}

// Text returns the entry's text so far. It is untrusted, and may hold control characters.
func (e *Entry) Text() string { return e.text.String() }

func (e *Entry) setText(text string) {
	e.text.Reset()
	e.text.WriteString(text)
}

// Call describes a tool call.
type Call struct {
	// Name is empty if the call started before the first event of the view, and has not ended.
	Name, Summary string
	// Arguments is nil if the call never started.
	Arguments json.RawMessage
	// Diff is the change that the call makes to a file, if it is known.
	Diff string
	// Result is nil until the call ends. It stays nil if the run ends first.
	Result *harness.ToolResult
}

// Failed reports whether the call has ended without success.
func (c *Call) Failed() bool { return c.Result != nil && !c.Result.OK }

// Step is what has happened to an entry.
type Step int

// The steps of an entry's life. An entry that is complete from the start only closes.
const (
	Opens Step = iota
	Grows
	Closes
)

// Change is one step of one entry.
type Change struct {
	Step  Step
	Entry *Entry
	// Added is the new text, if the entry grows.
	Added string
}
