package tui

import (
	"slices"
	"strconv"
	"time"

	tea "charm.land/bubbletea/v2"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/cli/conversation"
	"github.com/belay/belay/internal/cli/report"
	"github.com/belay/belay/internal/cli/terminal"
	"github.com/belay/belay/internal/runview"
)

// No key that was meant for something else may answer a request. Three rules see to that:
//
//  1. A request is printed in full first. Its prompt appears promptDelay later, by when any keys
//     that were on their way have arrived.
//  2. A line answers a request only if the user began the line while that request's prompt was
//     on the screen. Any other line steers the run.
//  3. The prompt's menu starts with nothing selected, so Enter alone does nothing.
const promptDelay = 250 * time.Millisecond

// maxListedChoices is the most choices of a question that the prompt offers as a menu.
const maxListedChoices = 9

// requests is the state of a run's requests.
type requests struct {
	// pending holds the requests that wait for a person, oldest first.
	pending []harness.Request
	// printed holds the requests that are in the transcript.
	printed []harness.Request
	// answered holds the IDs of the requests that this terminal has answered.
	answered []string
	// prompt is for the oldest request without an answer. It is nil if there is none.
	prompt *prompt
}

// prompt offers the answers to one request.
type prompt struct {
	request harness.Request
	heading string
	options []option
	// selected is an index into options, or -1.
	selected int
	visible  bool
}

// option is one answer in a prompt's menu.
type option struct {
	// key is what the user can type instead, and line is the answer itself.
	key, label, line string
	// needsMore puts the line in the editor, for the user to finish.
	needsMore bool
}

func newPrompt(request harness.Request) *prompt {
	p := &prompt{request: request, selected: -1}
	add := func(key, label string) { p.options = append(p.options, option{key: key, label: label, line: key}) }
	switch request.Kind {
	case harness.ApprovalRequest:
		p.heading = "Allow?"
		add("y", "Yes, this once")
		if request.Scope != "" {
			add("a", "Yes, and allow "+terminal.EscapeLine(request.Scope)+" for the session")
		}
		p.options = append(p.options, option{key: "n", label: "No, with a reason if you add one", line: "no ", needsMore: true})
	case harness.EffectRequest:
		p.heading = "What now?"
		add("h", "It happened, so go on")
		add("r", "It did not happen, so retry it")
		add("s", "Skip it")
	default:
		p.heading = "Type your answer."
		if choices := request.Question.Choices; len(choices) <= maxListedChoices {
			for i, choice := range choices {
				key := strconv.Itoa(i + 1)
				if slices.Contains(choices, key) {
					key = " " // Typing the number would give the choice that has it as its text.
				}
				p.options = append(p.options, option{key: key, label: terminal.Shorten(choice, 70), line: choice})
			}
		}
	}
	return p
}

func (r *requests) wasPrinted(id string) bool {
	return slices.ContainsFunc(r.printed, func(request harness.Request) bool { return request.ID == id })
}

// showedCall reports whether a request in the transcript has shown the call of an entry.
func (r *requests) showedCall(entry *runview.Entry) bool {
	return entry.Kind == runview.Tool && slices.ContainsFunc(r.printed, func(request harness.Request) bool {
		return request.RunID == entry.RunID && request.CallID == entry.ID
	})
}

// reopen forgets an answer that the run has refused.
func (r *requests) reopen(id string) {
	r.answered = slices.DeleteFunc(r.answered, func(answered string) bool { return answered == id })
}

// showRequests prints the requests that are new, and brings the prompt up to date. A person at the
// keyboard gets one request at a time.
func (m *model) showRequests(f *following) tea.Cmd {
	r := &f.requests
	if !m.hasKeyboard {
		var bell tea.Cmd
		for _, request := range r.pending {
			if !r.wasPrinted(request.ID) {
				m.printRequest(f, request)
				m.printer.print(append([]string{"The run waits until you answer with:"}, report.AnswerCommands(m.app, f.run.ID(), request)...)...)
				bell = ringBell
			}
		}
		return bell
	}
	at := slices.IndexFunc(r.pending, func(request harness.Request) bool { return !slices.Contains(r.answered, request.ID) })
	if at < 0 {
		r.prompt = nil
	} else if r.prompt == nil || r.prompt.request.ID != r.pending[at].ID {
		p := newPrompt(r.pending[at])
		r.prompt, m.hint = p, ""
		m.printRequest(f, p.request)
		m.printer.then(func() tea.Cmd {
			return after(promptDelay, func() tea.Cmd {
				if p.visible = r.prompt == p; p.visible {
					return ringBell
				}
				return nil
			})
		})
	}
	return nil
}

var ringBell = tea.Raw("\a")

func (m *model) printRequest(f *following, request harness.Request) {
	f.requests.printed = append(f.requests.printed, request)
	m.printer.printLater(func(int) []string {
		lines := []string{""}
		if label := report.ChildLabel(m.app.Screen, f.run.ID(), request.RunID); label != "" {
			lines = append(lines, label)
		}
		return append(lines, report.Request(m.app.Screen, request)...)
	})
}

// prompt returns the prompt that is on the screen, or nil.
func (m *model) prompt() *prompt {
	if f := m.run; f != nil && f.cancelled == nil && f.requests.prompt != nil && f.requests.prompt.visible {
		return f.requests.prompt
	}
	return nil
}

// answerable returns the ID of the request that a line begun now could answer, or "".
func (m *model) answerable() string {
	if p := m.prompt(); p != nil {
		return p.request.ID
	}
	return ""
}

// answer sends a line as the answer to the request on the screen, if it is one.
func (m *model) answer(line draft) (_ tea.Cmd, answered bool) {
	p := m.prompt()
	if p == nil {
		return nil, false
	}
	input, isAnswer := conversation.Answer(p.request, line.text)
	if !isAnswer {
		return nil, false
	}
	if line.forRequest != p.request.ID {
		m.hint = "You began that before the request came, so it only steers."
		return nil, false
	}
	f := m.run
	f.outbox.Add(input)
	f.requests.answered = append(f.requests.answered, p.request.ID)
	m.editor.history.forget(line.text)
	return m.showRequests(f), true
}

// pressInPrompt handles a key for the prompt's menu. It reports whether the key was for the menu.
func (m *model) pressInPrompt(key string) bool {
	p := m.prompt()
	if p == nil || len(p.options) == 0 || !m.editor.isEmpty() {
		return false
	}
	switch {
	case key == "down":
		p.selected = (p.selected + 1) % len(p.options)
	case key == "up":
		p.selected = (max(p.selected, 0) + len(p.options) - 1) % len(p.options)
	case key == "enter" && p.selected >= 0 && p.options[p.selected].needsMore:
		m.editor.replace(p.options[p.selected].line)
	case key == "enter" && p.selected >= 0:
		m.entered = append(m.entered, draft{text: p.options[p.selected].line, forRequest: p.request.ID, picked: true})
	default:
		return false
	}
	return true
}

func (p *prompt) rows(width int, editorIsEmpty bool) []string {
	rows := []string{bold.Render(p.heading)}
	if p.request.Kind != harness.QuestionRequest {
		rows[0] += " " + dim.Render(report.Subject(p.request))
	}
	for i, option := range p.options {
		mark, label := "  ", plain
		if i == p.selected && editorIsEmpty {
			mark, label = accent.Render("› "), accent
		}
		mark += bold.Render(option.key) + "  "
		for _, row := range wrap(option.label, width-6) {
			rows = append(rows, mark+label.Render(row))
			mark = "     "
		}
	}
	return rows
}
