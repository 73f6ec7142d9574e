package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
)

// conclude prints a finished run's answer and its last line, and returns the
// command's error.
func (f *follower) conclude(ctx context.Context) error {
	info, err := f.run.Info(ctx)
	if err != nil {
		return err
	}
	if info.Result == nil {
		return fmt.Errorf("the events of run %s ended before the run did", info.ID)
	}
	result, s := *info.Result, f.screen
	if !f.options.json {
		if err := f.printResult(ctx, result); err != nil {
			return err
		}
	}
	for _, input := range result.Unapplied {
		f.undelivered = append(f.undelivered, input.Text)
	}
	if !f.options.conversation || result.Status != harness.Completed {
		for _, text := range f.undelivered {
			s.warn("the run ended before it read %q", shorten(text, 200))
		}
		f.undelivered = nil
	}
	if result.Status == harness.Failed {
		s.print(s.paint(red, "belay: ") + oneLine(result.Error))
	} else if result.Status != harness.Completed && result.Reason != harness.ReasonCancelled {
		s.print(s.paint(yellow, "belay: ") + oneLine(result.Error))
	}
	if canContinue(info) && !f.options.conversation {
		s.print(f.app.continueHint(info))
	}
	if !f.options.json {
		s.print(s.lastLine(info))
	}
	return outcome(result)
}

// canContinue reports whether "belay continue" has work to take up.
func canContinue(info belay.Info) bool {
	worked := info.Status == harness.Stopped || info.Status == harness.Failed && info.Budget.ModelCalls.Used > 0
	return worked && len(info.Result.Nodes) == 0 && !strings.Contains(info.ID, "/")
}

func (a *app) continueHint(info belay.Info) string {
	if info.Result.Reason == harness.ReasonBudgetExhausted && info.Budget.ModelCalls.Used == 0 {
		return "The budget did not cover one call. To go on, add a higher limit to: " + a.command("continue", info.ID)
	}
	return "To go on, with a fresh budget: " + a.command("continue", info.ID)
}

// printResult prints the answer of a finished run. If the run was started with
// an output schema, standard output gets JSON that fits the schema or nothing.
func (f *follower) printResult(ctx context.Context, result harness.Result) error {
	// A reviewer cannot read the settings, and a child run has none.
	if settings, err := f.run.Settings(ctx); err != nil || settings.OutputSchema == nil {
		return f.app.printAnswer(result)
	}
	if result.Status == harness.Completed {
		return f.app.printJSON(result.Output)
	}
	if text := strings.TrimSpace(clean(result.Text)); text != "" {
		f.screen.print(text)
	}
	return nil
}

// printAnswer writes a run's text to standard output, or failing that its
// structured output.
func (a *app) printAnswer(result harness.Result) error {
	text := strings.TrimRight(clean(result.Text), "\n")
	switch {
	case text == "" && len(result.Output) > 0:
		return a.printJSON(result.Output)
	case text == "":
		return nil
	case a.keyboard != nil && sameFile(a.stdout, a.screen.out):
		a.screen.print(text) // above the input line
		return nil
	}
	_, err := fmt.Fprintln(a.stdout, text)
	return err
}

func sameFile(a, b io.Writer) bool {
	stat := func(w io.Writer) (info os.FileInfo) {
		if file, ok := w.(*os.File); ok {
			info, _ = file.Stat() // What cannot be examined is not the same.
		}
		return info
	}
	return os.SameFile(stat(a), stat(b))
}

// lastLine says how a run ended and what it took.
func (s *screen) lastLine(info belay.Info) string {
	result, look := info.Result, yellow
	ending := string(result.Status)
	switch result.Status {
	case harness.Completed:
		look = green
	case harness.Failed:
		look = red
	}
	if result.Status != harness.Completed && result.Reason != ending {
		ending += " (" + oneLine(result.Reason) + ")"
	}
	tokens := fmt.Sprintf("%s (%s in, %s out)", english.Plural(result.Usage.Total(), "token", ""), humanize.Comma(int64(result.Usage.InputTokens)), humanize.Comma(int64(result.Usage.OutputTokens)))
	if result.Budget.UnknownUsageCalls > 0 {
		tokens = "about " + tokens
	}
	var cost string
	if result.Budget.Cost.Used > 0 {
		cost = dollars(result.Budget.Cost.Used)
	}
	return s.paint(look, ending) + s.paint(dim, " · "+joinParts(
		english.Plural(result.Budget.ModelCalls.Used, "model call", ""), tokens, cost, duration(info.FinishedAt.Sub(info.CreatedAt))))
}
