package follow

import (
	"context"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/exit"
	"github.com/belay/belay/internal/cli/terminal"
)

// printOutcome prints a finished run's answer and a summary line. It returns the error
// that the command should end with.
func (f *follower) printOutcome(ctx context.Context) error {
	info, err := f.run.Info(ctx)
	if err != nil {
		return err
	}
	if info.Result == nil {
		return fmt.Errorf("the events of run %s ended before the run did", info.ID)
	}
	result, s := *info.Result, f.screen
	if !f.options.JSON {
		if err := f.printResult(ctx, result); err != nil {
			return err
		}
	}
	for _, input := range result.Unapplied {
		f.undelivered = append(f.undelivered, input.Text)
	}
	if !f.options.conversation || result.Status != harness.Completed {
		for _, text := range f.undelivered {
			s.Warn("the run ended before it read %q", terminal.Shorten(text, 200))
		}
		f.undelivered = nil
	}
	if result.Status == harness.Failed {
		s.Print(s.Paint(terminal.Red, "belay: ") + terminal.OneLine(result.Error))
	} else if result.Status != harness.Completed && result.Reason != harness.ReasonCancelled {
		s.Print(s.Paint(terminal.Yellow, "belay: ") + terminal.OneLine(result.Error))
	}
	if lines := DescribeChanges(f.app, info); len(lines) > 0 && !f.options.JSON {
		s.Print(lines...)
	}
	if CanContinue(info) && !f.options.conversation {
		s.Print(ContinueHint(f.app, info))
	}
	if !f.options.JSON {
		s.Print(lastLine(s, info))
	}
	return exit.ForResult(result)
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
		return strings.Join(append(DescribeUnresolved(a, info), "Then go on with: "+command), "\n")
	case len(info.Result.Nodes) > 0:
		return "To go on, keeping the finished nodes: " + command
	case info.Result.Reason == harness.ReasonBudgetExhausted && info.Budget.ModelCalls.Used == 0:
		return "The budget did not cover one call. To go on, add a higher limit to: " + command
	}
	return "To go on, with a fresh budget: " + command
}

// DescribeUnresolved returns the lines that list a finished run's unknown effects, each with the
// commands that resolve it.
func DescribeUnresolved(a *app.App, info belay.Info) (lines []string) {
	for _, request := range info.Unresolved {
		lines = append(lines, "Did this happen? "+subject(request))
		lines = append(lines, AnswerCommands(a, info.ID, request)...)
	}
	return lines
}

// printResult prints the answer of a finished run. If the run was started with
// an output schema, standard output gets JSON that fits the schema or nothing.
func (f *follower) printResult(ctx context.Context, result harness.Result) error {
	// A reviewer cannot read the settings, and a child run has none.
	if request, err := f.run.Settings(ctx); err != nil || request.OutputSchema == nil {
		return PrintAnswer(f.app, result)
	}
	if result.Status == harness.Completed {
		return f.app.PrintJSON(result.Output)
	}
	if text := strings.TrimSpace(terminal.Clean(result.Text)); text != "" {
		f.screen.Print(text)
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

// lastLine says how a run ended, and what it used in calls, tokens, money and time.
func lastLine(s *terminal.Screen, info belay.Info) string {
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
		english.Plural(result.Budget.ModelCalls.Used, "model call", ""), tokens, cost, terminal.Duration(info.FinishedAt.Sub(info.CreatedAt))))
}
