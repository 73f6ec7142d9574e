package follow

import (
	"context"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/cli/conversation"
	"github.com/belay/belay/internal/cli/terminal"
)

// handleLine acts on a line that was typed during a run. The line is a command, or answers the
// request that is being shown, or else steers the run.
func (f *follower) handleLine(ctx context.Context, typed terminal.Line) (leave bool) {
	if typed.EOF {
		return f.options.CanLeave
	}
	outcome := interpret(ctx, f.app, f.conversation, typed.Text, f.run)
	if outcome.Cancel && f.cancelled == nil {
		f.cancel(ctx)
	}
	f.quitting = f.quitting || outcome.Cancel
	if outcome.Message == "" {
		return outcome.Leave && !outcome.Cancel
	}
	input := conversation.Steering(outcome.Message)
	if _, _, isCommand := conversation.Split(typed.Text); !isCommand && len(f.pending) > 0 && typed.Entered.After(f.shown[f.pending[0].ID]) {
		if answer, ok := conversation.Answer(f.pending[0], outcome.Message); ok {
			input = answer
		}
	}
	f.outbox.Add(input)
	return false
}

// sendNext starts to send the oldest input in the outbox, unless one is being sent.
func (f *follower) sendNext(ctx context.Context) {
	if send := f.outbox.Next(ctx, f.run); send != nil {
		go func() { f.sent <- send() }()
	}
}

func (f *follower) handleSent(sent conversation.Sent) {
	f.outbox.Done()
	if sent.CameTooLate() {
		f.undelivered = append(f.undelivered, sent.Text)
	} else if sent.Err != nil {
		f.app.Screen.Warn("%q was not taken: %v", terminal.Shorten(sent.Text, 60), sent.Err)
	}
}

// drainOutbox waits until a finished run has accepted or refused every queued input.
func (f *follower) drainOutbox(ctx context.Context) {
	for len(f.outbox.Waiting()) > 0 {
		f.sendNext(ctx)
		f.handleSent(<-f.sent)
	}
}

// choices returns the lines that say what can be typed at a request.
func choices(s *terminal.Screen, request harness.Request) []string {
	switch request.Kind {
	case harness.ApprovalRequest:
		rows := []string{s.Paint(terminal.Bold, "Allow? ") + "[y]es, [n]o, or no and a reason"}
		if request.Scope != "" {
			rows = append(rows, "       [a]lways: allow "+terminal.EscapeLine(request.Scope)+" for the session")
		}
		return rows
	case harness.EffectRequest:
		return []string{s.Paint(terminal.Bold, "What now? ") + "it [h]appened, [r]etry it, or [s]kip it"}
	}
	return []string{s.Paint(terminal.Bold, "Type your answer.")}
}
