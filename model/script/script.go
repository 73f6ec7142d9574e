// Package script is a model whose replies are written down in advance, for
// tests and demos. A reply depends only on the request, so a retry, another
// worker and a resumed run all get the same one.
package script

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay/internal/config/yamlfile"
	"github.com/belay/belay/model"
)

// Script is what a scripted model says. It is also the form of a script file.
type Script struct {
	// Replies are the agent's replies, in order, unless one of Conversations applies.
	Replies []Reply `json:"replies,omitempty"`
	// Conversations give subagents and graph nodes replies of their own. The
	// earliest user message that matches a conversation selects that conversation.
	Conversations []Conversation `json:"conversations,omitempty"`
	// Control answers critics, planners and routers. They get the first reply whose
	// When appears in the request's instructions or messages.
	Control []Reply `json:"control,omitempty"`
	// Finishing is the final answer of a run that is out of budget. Summary is the
	// reply to a request for compaction. Each defaults to a short sentence.
	Finishing *Reply `json:"finishing,omitempty"`
	Summary   *Reply `json:"summary,omitempty"`
	// ContextWindow defaults to 200,000 tokens.
	ContextWindow int `json:"context_window,omitempty"`
}

// Conversation holds the replies for an agent whose user messages contain the text
// in When.
type Conversation struct {
	When    string  `json:"when"`
	Replies []Reply `json:"replies"`
}

// Reply is one answer. In its text and arguments, {{round}} stands for the
// answer's position in the conversation, counted from 1. An argument that is
// only "{{round}}" becomes a number.
type Reply struct {
	// When selects among [Script.Control]. An empty When matches every request.
	When      string `json:"when,omitempty"`
	Text      string `json:"text,omitempty"`
	ToolCalls []Call `json:"tool_calls,omitempty"`
	// Repeat is how many rounds in a row get this reply. Zero means one.
	Repeat int `json:"repeat,omitempty"`
	// Delay is how long the reply takes. It is spread over the pieces of the text.
	Delay Duration `json:"delay,omitempty"`
	// Usage defaults to an estimate.
	Usage *model.Usage `json:"usage,omitempty"`
	// Error fails the call, on every attempt, after any text has streamed.
	Error *Failure `json:"error,omitempty"`
}

// Duration is a [time.Duration] that a file writes like "500ms".
type Duration time.Duration

// MarshalText implements [encoding.TextMarshaler].
func (d Duration) MarshalText() ([]byte, error) { return yamlfile.Duration(d).MarshalText() }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (d *Duration) UnmarshalText(text []byte) error {
	return (*yamlfile.Duration)(d).UnmarshalText(text)
}

// Call asks for a tool.
type Call struct {
	Name      string         `json:"name"`
	Arguments map[string]any `json:"arguments,omitempty"`
}

// Failure is a scripted error.
type Failure struct {
	// Kind defaults to [model.Permanent].
	Kind    model.ErrorKind `json:"kind,omitempty"`
	Message string          `json:"message"`
}

const (
	defaultContextWindow = 200_000
	defaultFinishing     = "The budget ran out before the work was done."
	defaultSummary       = "Earlier rounds were summarised."
)

// choose returns the reply to a request.
func (s *Script) choose(req model.Request) (Reply, error) {
	switch req.Purpose {
	case model.ForFinishing:
		return orText(s.Finishing, defaultFinishing), nil
	case model.ForSummary:
		return orText(s.Summary, defaultSummary), nil
	case model.ForControl:
		for _, reply := range s.Control {
			said := func(m model.Message) bool { return strings.Contains(m.Text(), reply.When) }
			if strings.Contains(req.Instructions, reply.When) || slices.ContainsFunc(req.Messages, said) {
				return reply, nil
			}
		}
		return Reply{}, errors.New(`nothing answers a critic, planner or router: add a reply under "control"`)
	}
	replies, where := s.repliesTo(req.Messages)
	end := 0
	for _, reply := range replies {
		end += max(reply.Repeat, 1)
		if req.Round < end {
			return reply, nil
		}
	}
	return Reply{}, fmt.Errorf("the run needs reply %d, but there are only %d: add one to %s", req.Round+1, end, where)
}

func (s *Script) repliesTo(messages []model.Message) (replies []Reply, where string) {
	for _, m := range messages {
		if m.Role != model.User {
			continue
		}
		for _, c := range s.Conversations {
			if strings.Contains(m.Text(), c.When) {
				return c.Replies, fmt.Sprintf("the conversation for %q", c.When)
			}
		}
	}
	return s.Replies, `"replies"`
}

func orText(reply *Reply, text string) Reply {
	if reply == nil {
		return Reply{Text: text}
	}
	return *reply
}

func (s *Script) check() error {
	if s.ContextWindow < 0 {
		return errors.New("context_window must not be negative")
	}
	if err := checkReplies("replies", s.Replies, false); err != nil {
		return err
	}
	for i, c := range s.Conversations {
		if c.When == "" {
			return fmt.Errorf(`conversations[%d] needs "when": a piece of that agent's task`, i)
		}
		if err := checkReplies(fmt.Sprintf("conversations[%d].replies", i), c.Replies, false); err != nil {
			return err
		}
	}
	if err := orText(s.Finishing, "").check(false); err != nil {
		return fmt.Errorf("finishing: %w", err)
	}
	if err := orText(s.Summary, "").check(false); err != nil {
		return fmt.Errorf("summary: %w", err)
	}
	return checkReplies("control", s.Control, true)
}

func checkReplies(field string, replies []Reply, control bool) error {
	for i, reply := range replies {
		if err := reply.check(control); err != nil {
			return fmt.Errorf("%s[%d]: %w", field, i, err)
		}
	}
	return nil
}

func (r Reply) check(control bool) error {
	kinds := []model.ErrorKind{model.Transient, model.Unreachable, model.Overflow, model.Mistake, model.Permanent}
	switch {
	case r.When != "" && !control:
		return errors.New(`"when" belongs to a conversation or to a reply under "control"`)
	case r.Repeat < 0 || r.Delay < 0:
		return errors.New("repeat and delay must not be negative")
	case r.Usage != nil && min(r.Usage.InputTokens, r.Usage.OutputTokens, r.Usage.CacheReadTokens, r.Usage.CacheWriteTokens) < 0:
		return errors.New("usage must not be negative")
	case slices.ContainsFunc(r.ToolCalls, func(c Call) bool { return c.Name == "" }):
		return errors.New(`a tool call needs a "name"`)
	case r.Error != nil && r.Error.Kind != "" && !slices.Contains(kinds, r.Error.Kind):
		return fmt.Errorf("error kind %q is not one of %v", r.Error.Kind, kinds)
	}
	return nil
}
