package follow

import (
	"context"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/conversation"
	"github.com/belay/belay/internal/cli/exit"
	"github.com/belay/belay/internal/cli/report"
	"github.com/belay/belay/internal/cli/terminal"
)

// Converse holds a conversation line by line, until the user leaves. It returns the error that the
// command should end with.
func Converse(ctx context.Context, a *app.App, c *conversation.Conversation) error {
	defer a.Listen()()
	if a.Keyboard == nil {
		return exit.Usagef("the keyboard cannot be read")
	}
	message, err := showLastRun(ctx, a, c)
	for err == nil {
		outcome := conversation.Outcome{Message: message}
		if message == "" {
			line, err := awaitLine(ctx, a)
			if err != nil {
				return err
			}
			outcome = interpret(ctx, a, c, line, nil)
		}
		message, err = act(ctx, a, c, outcome)
	}
	return err
}

// interpret does what a line asks for, and reports any error itself.
func interpret(ctx context.Context, a *app.App, c *conversation.Conversation, line string, going *belay.Run) conversation.Outcome {
	outcome, err := c.Interpret(ctx, line, going)
	if err == nil && outcome.Choose != nil {
		err = c.PrintChoices(ctx, outcome.Choose)
	}
	if err != nil {
		a.Screen.Error(err)
		return conversation.Outcome{}
	}
	return outcome
}

// act carries out an outcome. next is any text that the user typed too late for a run to read.
func act(ctx context.Context, a *app.App, c *conversation.Conversation, outcome conversation.Outcome) (next string, err error) {
	switch {
	case outcome.Leave:
		return "", exit.OK
	case outcome.Switched:
		a.Screen.Note("%s", c.Heading())
		return showLastRun(ctx, a, c)
	case outcome.Started != nil:
		return turn(ctx, a, c, outcome.Started)
	case outcome.Message == "":
		return "", nil
	}
	a.Screen.Print(append([]string{""}, a.Screen.Echo(outcome.Message)...)...)
	run, err := c.Send(ctx, outcome.Message)
	if err != nil {
		a.Screen.Error(err)
		return "", nil
	}
	return turn(ctx, a, c, run)
}

// turn follows one run of a conversation. A run that fails is not an error.
func turn(ctx context.Context, a *app.App, c *conversation.Conversation, run *belay.Run) (next string, err error) {
	f := newFollower(a, c, run, Options{CanLeave: true})
	f.printer.quietStart = true
	if err := f.watch(ctx); err != nil {
		return "", err
	}
	result, unread, err := report.Ending{InConversation: true, Undelivered: f.undelivered}.Print(ctx, a, run)
	if err == nil && f.quitting {
		err = exit.OK
	}
	if err != nil || result.Status != harness.Completed {
		report.WarnUnread(a.Screen, unread)
		return "", err
	}
	return strings.Join(unread, "\n"), nil
}

// showLastRun shows the last message of the session and its answer. If that run is still going,
// it follows the run.
func showLastRun(ctx context.Context, a *app.App, c *conversation.Conversation) (next string, err error) {
	history, err := c.History(ctx, 1)
	if err != nil || len(history.Runs) == 0 {
		return "", err
	}
	last := history.Runs[len(history.Runs)-1]
	a.Screen.Note("The last message was %s:", terminal.Ago(last.Info.CreatedAt, time.Now()))
	a.Screen.Print(a.Screen.Echo(last.Info.Title)...)
	if last.Info.Result == nil {
		return turn(ctx, a, c, last.Run)
	}
	return "", report.PrintAnswer(a, *last.Info.Result)
}

// awaitLine returns the next line that the user types. It returns [exit.OK] if the user leaves.
func awaitLine(ctx context.Context, a *app.App) (string, error) {
	interrupts, restore := a.Signals.Divert()
	defer restore()
	a.Screen.Print("Type a task, or Ctrl-D to leave.")
	for warned := false; ; {
		select {
		case typed, open := <-a.Keyboard.Lines:
			if !open || typed.EOF {
				return "", exit.OK
			}
			if strings.TrimSpace(typed.Text) != "" {
				return typed.Text, nil
			}
		case <-interrupts:
			if warned {
				return "", exit.OK
			}
			warned = true
			a.Screen.Print("Press Ctrl-C again, or Ctrl-D, to leave.")
		case <-ctx.Done():
			return "", context.Cause(ctx)
		}
	}
}
