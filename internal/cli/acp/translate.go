package acp

import (
	"strings"
	"sync"

	protocol "github.com/coder/acp-go-sdk"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/cli/terminal"
	"github.com/belay/belay/internal/runview"
)

// translator turns the changes of a run's view into the protocol's updates.
type translator struct {
	feed      *feed
	view      *runview.View
	workspace string
	// speaking is the last reply of which text has been sent.
	speaking *runview.Entry
	// answered is set once the text of the run's result has been sent.
	answered bool
	// reportedTokens is the size of the context in the last update of usage.
	reportedTokens int

	mu sync.Mutex
	// announced holds the tool calls that the editor knows of.
	announced map[protocol.ToolCallId]bool
}

func newTranslator(feed *feed, view *runview.View, workspace string) *translator {
	return &translator{feed: feed, view: view, workspace: workspace, announced: map[protocol.ToolCallId]bool{}}
}

// apply folds events into the view, and sends what they change.
func (t *translator) apply(events []harness.Event) error {
	// An update replaces all of a call's output, so a batch sends only the last state of each.
	grown := map[*runview.Entry]bool{}
	for _, event := range events {
		changes, err := t.view.Apply(event)
		if err != nil {
			return err
		}
		for _, change := range changes {
			if change.Entry.Kind == runview.Tool && change.Step == runview.Grows {
				grown[change.Entry] = true
			} else {
				t.translate(change)
			}
		}
	}
	for _, entry := range t.view.Open {
		if grown[entry] {
			t.sendCall(entry)
		}
	}
	if result := t.view.Result; result != nil && !t.answered && strings.TrimSpace(result.Text) != "" {
		t.answered = true
		t.feed.say(result.Text)
	}
	if tokens := t.view.ContextTokens; tokens != t.reportedTokens && t.view.ContextWindow > 0 {
		t.reportedTokens = tokens
		t.feed.send(protocol.SessionUpdate{UsageUpdate: &protocol.SessionUsageUpdate{Used: int64(tokens), Size: int64(t.view.ContextWindow)}})
	}
	return nil
}

// replay sends an entry from before the session was loaded, which may still be open.
func (t *translator) replay(entry *runview.Entry) {
	switch entry.Kind {
	case runview.Task, runview.Message:
		if entry.RunID == t.view.RunID && entry.Text() != "" {
			t.feed.send(protocol.UpdateUserMessageText(entry.Text()))
		}
	case runview.Reply, runview.Thinking:
		t.translate(runview.Change{Step: runview.Grows, Entry: entry, Added: entry.Text()})
	default:
		t.translate(runview.Change{Step: runview.Closes, Entry: entry})
	}
}

func (t *translator) translate(change runview.Change) {
	entry := change.Entry
	switch {
	case entry.Kind == runview.Tool:
		t.sendCall(entry)
	case entry.Kind == runview.Note:
		// The editor shows approvals and subagents by itself.
		if entry.Tone != runview.Good && (entry.RunID == t.view.RunID || entry.Tone != runview.Neutral) {
			t.feed.say(terminal.OneLine(entry.Text()))
		}
	case entry.RunID != t.view.RunID:
	case entry.Kind == runview.Thinking && change.Step == runview.Grows:
		t.feed.send(protocol.UpdateAgentThoughtText(change.Added))
	case entry.Kind == runview.Reply:
		t.translateReply(change)
	}
}

func (t *translator) translateReply(change runview.Change) {
	entry := change.Entry
	switch {
	case change.Step == runview.Grows && entry != t.speaking:
		t.speaking = entry
		t.feed.say(change.Added)
	case change.Step == runview.Grows:
		t.feed.send(protocol.UpdateAgentMessageText(change.Added))
	case change.Step == runview.Closes && entry.Discarded && t.view.Result == nil:
		t.feed.say("(The reply above was cut off, and does not count.)") // The protocol cannot take text back.
	}
	t.answered = t.answered || entry.IsAnswer
}
