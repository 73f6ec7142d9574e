package tui

import (
	"slices"
	"strings"
)

// history holds the user's earlier messages.
type history struct {
	// messages is oldest first.
	messages []string
	// back is how many messages back the editor is. At zero, it holds a new draft.
	back int
	// unsent is that new draft, while the editor holds an earlier message.
	unsent string
}

func (h *history) add(text string) {
	h.back = 0
	if strings.TrimSpace(text) != "" {
		h.messages = slices.Compact(append(h.messages, text))
	}
}

func (h *history) addOlder(messages []string) {
	h.messages = slices.Compact(append(messages, h.messages...))
}

// forget removes the newest message, if it is this text.
func (h *history) forget(text string) {
	if last := len(h.messages) - 1; last >= 0 && h.messages[last] == text {
		h.messages, h.back = h.messages[:last], 0
	}
}

// move goes back by a number of messages, which may be negative, and returns the text there.
func (h *history) move(steps int, current string) (text string, moved bool) {
	to := h.back + steps
	if to < 0 || to > len(h.messages) {
		return "", false
	}
	if h.back == 0 {
		h.unsent = current
	}
	h.back = to
	return h.current(), true
}

// current returns the text at the editor's place in the history.
func (h *history) current() string {
	if h.back == 0 {
		return h.unsent
	}
	return h.messages[len(h.messages)-h.back]
}
