package transport

import (
	"strings"
	"unicode"

	"github.com/belay/belay/model"
)

const (
	thinkOpen  = "<think>"
	thinkClose = "</think>"
)

type textState int

const (
	undecided textState = iota // Only white space or the start of a tag has arrived.
	thinking                   // The content is inside a leading <think> element.
	answering                  // The content is the answer, and is passed on as it arrives.
	holding                    // The rest may be a tool call, so it is held until the end.
)

// Text gathers the content of a reply from a model that may write more than its
// answer there: reasoning in a leading <think> element, or tool calls. The pieces
// that it passes to onText add up to exactly the text of the final message.
type Text struct {
	tools  []model.ToolSpec
	onText Listener

	state textState
	// thought is set once a <think> element has begun. White space around the
	// element is dropped, whereas an answer's own leading space is kept.
	thought bool
	space   strings.Builder
	// pending is the end of the content so far, which may be part of a tag.
	pending string
	answer  Pieces
	// reported counts the bytes of the answer that onText has received.
	reported int
	// unreported is the rest of the answer, for as long as the state is answering.
	unreported string
}

// NewText returns a Text for the reply to a request that offered these tools.
func NewText(tools []model.ToolSpec, onText func(string)) *Text {
	return &Text{tools: tools, onText: onText}
}

// Write adds the next piece of content.
func (t *Text) Write(piece string) {
	piece, t.pending = t.pending+piece, ""
	for piece != "" {
		switch t.state {
		case undecided:
			piece = t.decide(piece)
		case thinking:
			_, after, closed := strings.Cut(piece, thinkClose)
			if !closed {
				t.pending = piece[max(len(piece)-len(thinkClose), 0):]
				return
			}
			piece, t.state = after, undecided
		default:
			t.addToAnswer(piece)
			return
		}
	}
}

func (t *Text) addToAnswer(piece string) {
	t.answer.Add(piece)
	if t.state == answering {
		t.unreported += piece
		end := t.endOfProse()
		t.report(t.unreported[:end])
		t.unreported = t.unreported[end:]
	}
}

// decide looks at how the content starts, and returns what is left to read.
func (t *Text) decide(piece string) string {
	rest := strings.TrimLeftFunc(piece, unicode.IsSpace)
	if !t.thought {
		t.space.WriteString(piece[:len(piece)-len(rest)])
	}
	if after, ok := strings.CutPrefix(rest, thinkOpen); ok {
		t.state, t.thought = thinking, true
		t.space.Reset()
		return after
	}
	if strings.HasPrefix(thinkOpen, rest) {
		t.pending = rest
		return ""
	}
	t.state = answering
	if len(t.tools) > 0 && (rest[0] == '{' || rest[0] == '[') {
		t.state = holding
	}
	return t.space.String() + rest
}

// endOfProse returns how much of the unreported text cannot be part of a written call.
func (t *Text) endOfProse() int {
	answer := t.unreported
	if len(t.tools) == 0 {
		return len(answer)
	}
	for i := range len(answer) {
		for _, opening := range callOpenings {
			if strings.HasPrefix(answer[i:], opening) {
				t.state = holding
				return i
			}
			if strings.HasPrefix(opening, answer[i:]) {
				return i
			}
		}
	}
	return len(answer)
}

func (t *Text) report(piece string) {
	t.onText.Send(piece)
	t.reported += len(piece)
}

// Finish returns the message. calls are the ones that arrived in the API's own
// field. If there are none, it looks for calls that were written as text.
func (t *Text) Finish(calls []model.ToolCall, stop model.StopReason) model.Message {
	if t.state == undecided {
		t.answer.Add(t.space.String() + t.pending)
	}
	end := t.answer.Len()
	if len(calls) == 0 {
		calls, end = WrittenCalls(t.answer.String(), t.tools, stop)
	}
	if end > t.reported {
		t.report(t.answer.String()[t.reported:end])
	}
	message := model.NewMessage(model.Assistant, t.answer.String()[:t.reported])
	message.Calls = calls
	return message
}
