package tui

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/belay/belay/internal/cli/conversation"
)

func TestWhatIsCompleted(t *testing.T) {
	for draft, want := range map[string]topic{
		"/mo": {kind: commandName}, "/model gp": {kind: commandArgument, command: "model"}, "read @src/": {kind: fileName}, "/tidy @a": {kind: fileName},
		"me@example.com": {}, "/etc/ho": {}, "@a done": {},
	} {
		got, _ := topicAt(draft, draft)
		assert.Equal(t, want, got, draft)
	}
}

func TestEnterNeverReplacesAValueThatMayBeMeant(t *testing.T) {
	models := menu{topic: topic{kind: commandArgument}, all: []conversation.Choice{{Value: "a/big-2"}, {Value: "a/big"}}, query: "a/big"}
	models.filter()
	assert.Equal(t, "a/big", models.matches[models.selected].Value)

	models.takesAnyValue, models.query = true, "a/bi"
	models.filter()
	assert.Len(t, models.matches, 2)
	assert.Equal(t, -1, models.selected)
}

func TestTheHistoryKeepsTheDraft(t *testing.T) {
	var h history
	h.add("new")
	h.addOlder([]string{"old", "new"})
	var seen []string
	for _, steps := range []int{1, 1, 1, -1, -1, -1} {
		if text, moved := h.move(steps, "draft"); moved {
			seen = append(seen, text)
		}
	}
	assert.Equal(t, []string{"new", "old", "new", "draft"}, seen)
}
