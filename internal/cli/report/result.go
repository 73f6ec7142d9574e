package report

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/belay/belay"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/terminal"
	"github.com/belay/belay/internal/text/elapsed"
)

// Ending says how to report the end of a run.
type Ending struct {
	// JSON leaves out all that the events on standard output have said.
	JSON bool
	// InConversation is set if the user can send another message.
	InConversation bool
	// Undelivered holds the messages that came too late to be sent to the run.
	Undelivered []string
	// Draw, if set, formats an answer that goes to the screen. A blank line then follows the answer.
	Draw func(answer string) []string
}

// Print prints a finished run's answer and a summary. It returns the run's result, and the
// messages that the run never read. It warns of those unless it is in a conversation.
func (e Ending) Print(ctx context.Context, a *app.App, run *belay.Run) (result harness.Result, unread []string, err error) {
	info, err := run.Info(ctx)
	if err != nil {
		return result, nil, err
	}
	if info.Result == nil {
		return result, nil, fmt.Errorf("the events of run %s ended before the run did", info.ID)
	}
	result, s := *info.Result, a.Screen
	if !e.JSON {
		if err := e.printResult(ctx, a, run, result); err != nil {
			return result, nil, err
		}
	}
	if e.Draw != nil {
		s.Print("")
	}
	for _, input := range result.Unapplied {
		unread = append(unread, input.Text)
	}
	unread = append(unread, e.Undelivered...)
	if !e.InConversation {
		WarnUnread(s, unread)
	}
	if result.Status == harness.Failed {
		s.Print(s.Wrap(s.Paint(terminal.Red, "belay: ") + terminal.OneLine(result.Error)))
	} else if result.Status != harness.Completed && result.Reason != harness.ReasonCancelled {
		s.Print(s.Wrap(s.Paint(terminal.Yellow, "belay: ") + terminal.OneLine(result.Error)))
	}
	if !e.JSON {
		s.Print(Changes(a, info, e.InConversation)...)
	}
	if CanContinue(info) && !e.InConversation {
		s.Print(ContinueHint(a, info))
	}
	if !e.JSON {
		s.Print(s.Wrap(LastLine(s, info)))
	}
	return result, unread, nil
}

// WarnUnread warns of each message that a run ended without reading.
func WarnUnread(s *terminal.Screen, unread []string) {
	for _, text := range unread {
		s.Warn("the run ended before it read %q", terminal.Shorten(text, 200))
	}
}

// LeftGoing says that the run goes on after the command, and how to return to it.
func LeftGoing(a *app.App, run *belay.Run) {
	a.Screen.Print("The run goes on. To follow it: " + a.ShellCommand("attach", run.ID()))
}

// CancelFailed says that a run could not be cancelled, and how to try again.
func CancelFailed(a *app.App, run *belay.Run, err error) {
	a.Screen.Warn("could not cancel the run: %v", err)
	a.Screen.Print("To try again: " + a.ShellCommand("cancel", run.ID()))
}

// ExplainGap adds advice to the error of events that have been pruned. It returns any other
// error unchanged.
func ExplainGap(err error) error {
	if gap, ok := errors.AsType[*belay.GapError](err); ok {
		return fmt.Errorf("%w: pass --after %d", gap, gap.Earliest)
	}
	return err
}

// CanContinue reports whether "belay continue" would be useful for a run.
func CanContinue(info belay.Info) bool {
	if info.Result == nil || info.Status == harness.Completed || strings.Contains(info.ID, "/") || len(info.Result.Attempts) > 0 {
		return false
	}
	hasNodes := len(info.Result.Nodes) > 0 || len(info.Unresolved) > 0 || info.ContinuedAs != ""
	return hasNodes || info.Status == harness.Stopped || info.Status == harness.Failed && info.Budget.ModelCalls.Used > 0
}

// ContinueHint tells the user how to continue a run. It may have several lines.
func ContinueHint(a *app.App, info belay.Info) string {
	command := a.ShellCommand("continue", info.ID)
	switch {
	case info.ContinuedAs != "":
		return "It was continued as run " + info.ContinuedAs + "."
	case len(info.Unresolved) > 0:
		return strings.Join(append(Unresolved(a, info), "Then go on with: "+command), "\n")
	case info.Result.Reason == harness.ReasonQuotaExceeded:
		return "To go on once the quota has been raised: " + command
	case info.Result.Reason == graph.ReasonIterationLimit, info.Result.Reason == graph.ReasonExpansionLimit:
		return "To go on, raise the limit in the graph's file, and add --graph FILE to: " + command
	case len(info.Result.Nodes) > 0:
		return "To go on, keeping the finished nodes: " + command
	case info.Result.Reason == harness.ReasonBudgetExhausted && info.Budget.ModelCalls.Used == 0:
		return "The budget did not cover one call. To go on, add a higher limit to: " + command
	}
	return "To go on, with a fresh budget: " + command
}

// Unresolved returns the lines that list a finished run's unknown effects, each with the
// commands that resolve it.
func Unresolved(a *app.App, info belay.Info) (lines []string) {
	for _, request := range info.Unresolved {
		lines = append(lines, "Did this happen? "+Subject(request))
		lines = append(lines, AnswerCommands(a, info.ID, request)...)
	}
	return lines
}

// printResult prints the answer of a finished run. If the run was started with
// an output schema, standard output gets JSON that fits the schema or nothing.
func (e Ending) printResult(ctx context.Context, a *app.App, run *belay.Run, result harness.Result) error {
	// A reviewer cannot read the settings, and a child run has none.
	request, err := run.Settings(ctx)
	hasSchema := err == nil && request.OutputSchema != nil
	text := strings.TrimSpace(terminal.Clean(result.Text))
	switch {
	case hasSchema && result.Status == harness.Completed:
		return a.PrintJSON(result.Output)
	case hasSchema:
		a.Screen.Print(terminal.Lines(text)...)
	case e.Draw != nil && text != "" && a.AnswersOnScreen():
		a.Screen.Print(e.Draw(result.Text)...)
	default:
		return PrintAnswer(a, result)
	}
	return nil
}

// PrintAnswer writes a run's text to standard output. If there is no text, it writes the
// structured output.
func PrintAnswer(a *app.App, result harness.Result) error {
	text := strings.TrimRight(terminal.Clean(result.Text), "\n")
	switch {
	case text == "" && len(result.Output) > 0:
		return a.PrintJSON(result.Output)
	case text == "":
		return nil
	}
	return a.PrintText(text)
}

// LastLine says how a run ended, and what it used in calls, tokens, money and time.
func LastLine(s *terminal.Screen, info belay.Info) string {
	result, look := info.Result, terminal.Yellow
	ending := string(result.Status)
	switch result.Status {
	case harness.Completed:
		look = terminal.Green
	case harness.Failed:
		look = terminal.Red
	}
	if result.Status != harness.Completed && result.Reason != ending {
		ending += " (" + terminal.OneLine(result.Reason) + ")"
	}
	tokens := fmt.Sprintf("%s (%s in, %s out)", english.Plural(result.Usage.Total(), "token", ""), terminal.Number(result.Usage.InputTokens), terminal.Number(result.Usage.OutputTokens))
	if result.Budget.UnknownUsageCalls > 0 {
		tokens = "about " + tokens
	}
	var cost string
	if result.Budget.Cost.Used > 0 {
		cost = terminal.Dollars(result.Budget.Cost.Used)
	}
	return s.Paint(look, ending) + s.Paint(terminal.Dim, " · "+terminal.JoinParts(
		english.Plural(result.Budget.ModelCalls.Used, "model call", ""), tokens, cost, elapsed.Format(info.FinishedAt.Sub(info.CreatedAt))))
}
