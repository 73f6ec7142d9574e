package acp

import (
	"context"
	"strings"
	"sync"

	protocol "github.com/coder/acp-go-sdk"
)

// feed sends a session's updates to the editor. It is safe for concurrent use.
type feed struct {
	ctx     context.Context
	editor  *protocol.AgentSideConnection
	session protocol.SessionId

	mu sync.Mutex
	// inText is set if the last update was text from the agent, which the editor would continue.
	inText bool
	// held holds the notes from before the first prompt. released is set once they have been sent.
	held     []string
	released bool
}

// send sends an update. If that fails, the editor has gone, and the command is about to end.
func (f *feed) send(update protocol.SessionUpdate) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.sendLocked(update)
}

func (f *feed) sendLocked(update protocol.SessionUpdate) {
	_ = f.editor.SessionUpdate(f.ctx, protocol.SessionNotification{SessionId: f.session, Update: update})
	if update.UsageUpdate == nil && update.AvailableCommandsUpdate == nil && update.Plan == nil {
		f.inText = update.AgentMessageChunk != nil
	}
}

// say starts a new paragraph of the agent's text.
func (f *feed) say(text string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.sayLocked(text)
}

func (f *feed) sayLocked(text string) {
	if f.inText {
		text = "\n\n" + text
	}
	f.sendLocked(protocol.UpdateAgentMessageText(text))
}

// Write sends what the session prints on its screen as text from the agent.
func (f *feed) Write(p []byte) (int, error) {
	text := strings.TrimSuffix(string(p), "\n")
	if strings.Contains(text, "\n") {
		text = fenced(text)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.released {
		f.sayLocked(text)
	} else {
		f.held = append(f.held, text)
	}
	return len(p), nil
}

// releaseNotes sends the notes from when the session was opened, and later ones as they come.
func (f *feed) releaseNotes() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, note := range f.held {
		f.sayLocked(note)
	}
	f.held, f.released = nil, true
}

// fenced returns a Markdown code block that shows a text as it is.
func fenced(text string) string {
	longest, run := 2, 0
	for _, r := range text {
		if run++; r != '`' {
			run = 0
		}
		longest = max(longest, run)
	}
	fence := strings.Repeat("`", longest+1)
	return fence + "\n" + strings.TrimSuffix(text, "\n") + "\n" + fence
}
