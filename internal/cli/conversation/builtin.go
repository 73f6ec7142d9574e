package conversation

import (
	"context"
	"fmt"

	"github.com/dustin/go-humanize/english"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/terminal"
)

// builtins returns Belay's own commands, in the order of /help.
func (c *Conversation) builtins() []Command {
	leave := func(cancel bool) func(context.Context, string, *belay.Run) (Outcome, error) {
		return func(context.Context, string, *belay.Run) (Outcome, error) {
			return Outcome{Leave: true, Cancel: cancel}, nil
		}
	}
	return []Command{
		{Name: "help", Summary: "List the commands", Run: c.help, inSingleRun: true},
		{Name: "model", Argument: "[PROVIDER/NAME]", Summary: "Change the model", Run: c.setModel, Choices: c.models, TakesAnyValue: true},
		{Name: "approve", Argument: "[MODE]", Summary: "Change which calls need your approval", Run: c.setApprove, Choices: c.modes},
		{Name: "diff", Summary: "Show the last changes to files", Run: c.diff, inSingleRun: true},
		{Name: "undo", Argument: "[--force]", Summary: "Revert the last changes to files", Run: c.undo, needsIdle: true},
		{Name: "cost", Summary: "Show the tokens and the money used", Run: c.cost, inSingleRun: true},
		{Name: "compact", Summary: "Replace the conversation with a summary", Run: c.compact, needsIdle: true},
		{Name: "new", Summary: "Start a new session", Run: c.newSession, needsIdle: true},
		{Name: "sessions", Argument: "[ID]", Summary: "Reopen a session of this workspace", Run: c.reopen, Choices: c.sessions, needsIdle: true},
		{Name: "fork", Argument: "[RUN]", Summary: "Branch off a new session, here or after an earlier message", Run: c.fork, Choices: c.forkPoints, needsIdle: true},
		{Name: "detach", Summary: "Leave, and let the run go on", Run: leave(false), inSingleRun: true},
		{Name: "quit", Summary: "Leave, and cancel the run", Run: leave(true), inSingleRun: true},
	}
}

// choose returns the outcome that has the user choose the argument of a command.
func (c *Conversation) choose(name string) (Outcome, error) {
	command, err := c.Find(name)
	return Outcome{Choose: command}, err
}

func (c *Conversation) help(context.Context, string, *belay.Run) (Outcome, error) {
	var rows [][]string
	for _, command := range c.Commands() {
		rows = append(rows, []string{"/" + command.Name + " " + command.Argument, command.Summary})
	}
	c.app.Screen.Print(append(terminal.Table(rows), c.moreHelp...)...)
	return Outcome{}, nil
}

func (c *Conversation) cost(ctx context.Context, _ string, _ *belay.Run) (Outcome, error) {
	usage, err := c.Usage(ctx)
	if err != nil {
		return Outcome{}, err
	}
	cost := terminal.Dollars(usage.Costs.Total())
	if usage.Costs.Total() == 0 && usage.Tokens > 0 {
		cost = "no known cost"
	}
	c.app.Screen.Print(fmt.Sprint("So far: ", terminal.JoinParts(english.Plural(len(usage.Costs), "run", ""),
		english.Plural(usage.ModelCalls, "model call", ""), english.Plural(usage.Tokens, "token", ""), cost)))
	return Outcome{}, nil
}
