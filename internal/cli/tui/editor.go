package tui

import (
	"fmt"
	"strings"

	"charm.land/bubbles/v2/key"
	"charm.land/bubbles/v2/textarea"
	tea "charm.land/bubbletea/v2"
	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/belay/belay/internal/cli/terminal"
)

// Text that is inserted at once and exceeds either limit shows as a placeholder.
const (
	maxShownBytes = 2000
	maxShownLines = 12
)

// editor is where the user writes a message.
type editor struct {
	area textarea.Model
	// placeholders maps each placeholder in the area to the text that it stands for.
	placeholders map[string]string
	// forRequest is the request that the text in the area could answer; see [draft].
	forRequest string
	history    history
}

// draft is a text that the user has written.
type draft struct {
	text string
	// forRequest is the ID of the request whose prompt was on the screen when the user began the
	// text. It is empty if there was none.
	forRequest string
	// picked is set if the text is an option of that prompt, and so is never a command.
	picked bool
}

func newEditor() editor {
	area := textarea.New()
	area.ShowLineNumbers, area.DynamicHeight, area.MinHeight = false, true, 1
	area.MaxWidth, area.MaxContentHeight = 0, 10_000
	area.SetPromptFunc(2, func(line textarea.PromptInfo) string {
		if line.LineNumber == 0 {
			return "> "
		}
		return "  "
	})
	state := textarea.StyleState{Prompt: accent, Placeholder: dim, Selection: plain.Reverse(true)}
	area.SetStyles(textarea.Styles{Focused: state, Blurred: state, Cursor: textarea.CursorStyle{Blink: true}})
	area.SetVirtualCursor(false)
	area.KeyMap.InsertNewline = key.NewBinding(key.WithKeys("ctrl+j", "shift+enter", "alt+enter"))
	// These would run other programs to reach the clipboard. The terminal has its own keys for that.
	area.KeyMap.Paste.Unbind()
	area.KeyMap.CopySelection.Unbind()
	area.Focus()
	return editor{area: area, placeholders: map[string]string{}}
}

func (e *editor) isEmpty() bool { return e.area.Length() == 0 && e.area.LineCount() == 1 }

// noteBeginning records the request that a draft could answer, if the draft begins now.
func (e *editor) noteBeginning(requestID string) {
	if e.isEmpty() {
		e.forRequest = requestID
	}
}

// text returns the draft, with the text of each placeholder.
func (e *editor) text() string {
	var pairs []string
	for placeholder, text := range e.placeholders {
		pairs = append(pairs, placeholder, text)
	}
	return strings.NewReplacer(pairs...).Replace(e.area.Value())
}

// take empties the editor, and returns the draft. The history keeps it.
func (e *editor) take() draft {
	taken := draft{text: e.text(), forRequest: e.forRequest}
	e.history.add(taken.text)
	e.replace("")
	return taken
}

func (e *editor) replace(text string) {
	e.area.Reset()
	clear(e.placeholders)
	e.insert(text)
}

// restore puts messages that were not sent in front of the draft. They answer no request.
func (e *editor) restore(texts ...string) {
	if len(texts) > 0 {
		e.replace(strings.TrimRight(strings.Join(append(texts, e.text()), "\n"), "\n"))
		e.forRequest = ""
	}
}

var newlines = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// insert adds text at the cursor. No character in it acts as a key.
func (e *editor) insert(text string) {
	text = terminal.Clean(newlines.Replace(strings.ToValidUTF8(text, "\uFFFD")))
	lines := strings.Count(strings.TrimSuffix(text, "\n"), "\n") + 1
	// The text area would turn tabs into spaces.
	if len(text) > maxShownBytes || lines > maxShownLines || strings.Contains(text, "\t") {
		placeholder := fmt.Sprintf("[text %d: %s, %s]", len(e.placeholders)+1, english.Plural(lines, "line", ""), humanize.IBytes(uint64(len(text))))
		e.placeholders[placeholder] = text
		text = placeholder
	}
	e.area.InsertString(text)
	e.area, _ = e.area.Update(nil) // This scrolls to the cursor.
}

// beforeCursor returns the text from the start of the cursor's line to the cursor.
func (e *editor) beforeCursor() string {
	line := []rune(strings.Split(e.area.Value(), "\n")[e.area.Line()])
	return string(line[:min(len(line), e.area.Column())])
}

// deleteBefore deletes a text that ends at the cursor.
func (e *editor) deleteBefore(text string) {
	for range text {
		e.area, _ = e.area.Update(tea.KeyPressMsg{Code: tea.KeyBackspace})
	}
}

func (e *editor) press(msg tea.KeyPressMsg) {
	row := e.area.LineInfo()
	switch key := msg.String(); {
	case (key == "up" || key == "ctrl+p") && e.area.Line() == 0 && row.RowOffset == 0:
		e.recall(1)
	case (key == "down" || key == "ctrl+n") && e.area.Line() == e.area.LineCount()-1 && row.RowOffset == row.Height-1:
		e.recall(-1)
	case key == "backspace" && e.placeholderAtCursor() != "":
		e.deleteBefore(e.placeholderAtCursor())
	default:
		e.area, _ = e.area.Update(msg) // Its commands only blink a cursor of its own.
	}
}

// placeholderAtCursor returns the placeholder that ends at the cursor, or "".
func (e *editor) placeholderAtCursor() string {
	for placeholder := range e.placeholders {
		if strings.HasSuffix(e.beforeCursor(), placeholder) {
			return placeholder
		}
	}
	return ""
}

func (e *editor) recall(steps int) {
	if text, moved := e.history.move(steps, e.text()); moved {
		e.replace(text)
	}
}
