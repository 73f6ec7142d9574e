package tui

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"
	"github.com/sahilm/fuzzy"

	"github.com/belay/belay/internal/cli/conversation"
	"github.com/belay/belay/internal/cli/terminal"
)

const maxMenuRows = 8

// topic is what a menu completes.
type topic struct {
	kind topicKind
	// command is the command whose argument is being typed.
	command string
}

type topicKind int

const (
	nothing topicKind = iota
	commandName
	commandArgument
	fileName
)

// menu offers completions for what the user is typing.
type menu struct {
	topic topic
	// query is the text before the cursor that a completion replaces.
	query string
	// all holds every choice of the topic, once they have been loaded.
	all []conversation.Choice
	// takesAnyValue is set if what the user has typed may be meant as it is.
	takesAnyValue bool

	matches []conversation.Choice
	// selected is an index into matches, or -1.
	selected int
	// dismissed hides the menu until the query changes.
	dismissed bool
}

func (m *menu) isOpen() bool { return len(m.matches) > 0 && !m.dismissed }

// topicAt says what can be completed in a draft, given the text from its line's start to the cursor.
func topicAt(draft, beforeCursor string) (_ topic, query string) {
	if word := beforeCursor[strings.LastIndex(beforeCursor, " ")+1:]; strings.HasPrefix(word, "@") {
		return topic{kind: fileName}, word[1:]
	}
	name, _, isCommand := conversation.Split(draft)
	if !isCommand || draft != beforeCursor {
		return topic{}, ""
	}
	if _, argument, hasSpace := strings.Cut(draft, " "); hasSpace {
		return topic{kind: commandArgument, command: name}, argument
	}
	return topic{kind: commandName}, draft
}

// refreshMenu fits the menu to the draft, and loads its choices if its topic has changed.
func (m *model) refreshMenu() tea.Cmd {
	current, query := topicAt(m.editor.area.Value(), m.editor.beforeCursor())
	if m.editor.history.back > 0 && m.editor.text() == m.editor.history.current() {
		current, query = topic{}, "" // The arrow keys must go on through the history.
	}
	if current == m.menu.topic {
		if query != m.menu.query {
			m.menu.query, m.menu.dismissed = query, false
			m.menu.filter()
		}
		return nil
	}
	m.menu = menu{topic: current, query: query}
	return inBackground(func() update {
		all, takesAnyValue := loadChoices(m.ctx, m.conversation, current)
		return func() tea.Cmd {
			if m.menu.topic == current {
				m.menu.all, m.menu.takesAnyValue = all, takesAnyValue
				m.menu.filter()
			}
			return nil
		}
	})
}

// loadChoices returns every choice of a topic. If that fails, the user can still type in full.
func loadChoices(ctx context.Context, c *conversation.Conversation, of topic) (all []conversation.Choice, takesAnyValue bool) {
	switch of.kind {
	case commandName:
		for _, command := range c.Commands() {
			all = append(all, conversation.Choice{Value: "/" + command.Name, Detail: command.Summary})
		}
	case commandArgument:
		if command, err := c.Find(of.command); err == nil && command.Choices != nil {
			all, _ = command.Choices(ctx)
			takesAnyValue = command.TakesAnyValue
		}
	case fileName:
		for _, name := range listFiles(ctx, c.Workspace()) {
			all = append(all, conversation.Choice{Value: name})
		}
	}
	return all, takesAnyValue
}

// values lets package fuzzy search choices.
type values []conversation.Choice

func (v values) String(i int) string { return v[i].Value }
func (v values) Len() int            { return len(v) }

// filter finds the choices that match the query. One that equals it comes first.
func (m *menu) filter() {
	m.matches, m.selected = nil, 0
	query := strings.ToLower(strings.TrimSpace(m.query))
	if m.topic.kind == fileName && query != "" {
		for _, match := range fuzzy.FindFrom(query, values(m.all)) {
			m.matches = append(m.matches, m.all[match.Index])
		}
	} else {
		// A command's name starts with a slash, so only its start can match.
		m.matches = slices.DeleteFunc(slices.Clone(m.all), func(choice conversation.Choice) bool {
			return !strings.Contains(strings.ToLower(choice.Value+" "+choice.Title), query)
		})
	}
	if at := slices.IndexFunc(m.matches, func(choice conversation.Choice) bool { return strings.EqualFold(choice.Value, query) }); at > 0 {
		exact := m.matches[at]
		m.matches = slices.Insert(slices.Delete(m.matches, at, at+1), 0, exact)
	}
	if m.takesAnyValue && query != "" {
		m.selected = -1
	}
}

// pressInMenu handles a key for the menu. It reports whether the key has been used up.
func (m *model) pressInMenu(key string) bool {
	menu := &m.menu
	if !menu.isOpen() {
		return false
	}
	switch key {
	case "down", "ctrl+n":
		menu.selected = (menu.selected + 1) % len(menu.matches)
	case "up", "ctrl+p":
		menu.selected = (max(menu.selected, 0) + len(menu.matches) - 1) % len(menu.matches)
	case "esc":
		menu.dismissed = true
	case "tab":
		m.complete(menu.topic.kind != commandArgument)
	case "enter":
		if menu.selected < 0 || menu.matches[menu.selected].Value == menu.query {
			return false
		}
		// Enter runs an argument that the user has picked from a list. Half a word is only completed.
		isPicked := menu.topic.kind == commandArgument && (menu.query == "" || menu.matches[menu.selected].Title != "")
		m.complete(menu.topic.kind == fileName)
		return !isPicked
	default:
		return false
	}
	return true
}

// complete replaces the query with the selected choice.
func (m *model) complete(addSpace bool) {
	value := m.menu.matches[max(m.menu.selected, 0)].Value
	if m.menu.topic.kind == fileName && strings.ContainsFunc(value, func(r rune) bool { return r == ' ' || !strconv.IsPrint(r) }) {
		value = strconv.Quote(value)
	}
	if addSpace {
		value += " "
	}
	m.editor.deleteBefore(m.menu.query)
	m.editor.insert(value)
}

func (m *menu) rows(width, limit int) (rows []string) {
	limit = max(1, min(limit, maxMenuRows))
	first := max(0, m.selected-limit+1)
	shown := m.matches[first:min(len(m.matches), first+limit)]
	// A choice with a title is known by that, and its value is only an ID.
	label := func(choice conversation.Choice) string {
		return terminal.Shorten(cmp.Or(choice.Title, choice.Value), max(width-4-ansi.StringWidth(choice.Detail), width/2))
	}
	column := 0
	for _, choice := range shown {
		column = max(column, ansi.StringWidth(label(choice)))
	}
	for i, choice := range shown {
		mark, style := "  ", plain
		if first+i == m.selected {
			mark, style = "› ", accent
		}
		text := label(choice)
		rows = append(rows, style.Render(mark+text)+strings.Repeat(" ", column-ansi.StringWidth(text)+2)+dim.Render(terminal.OneLine(choice.Detail)))
	}
	if more := len(m.matches) - first - len(shown); more > 0 {
		rows = append(rows, dim.Render(fmt.Sprintf("  and %d more", more)))
	}
	return rows
}
