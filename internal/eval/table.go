package eval

import (
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/belay/belay/budgets"
	"github.com/belay/belay/internal/text/clip"
)

// shownDetailBytes limits how much of a failed check's detail is shown in the terminal.
const shownDetailBytes = 800

// Explain returns lines that say why an attempt did not pass. They include text from
// the model and from commands, so the caller must escape them before printing to a
// terminal.
func (a Attempt) Explain() []string {
	var lines []string
	add := func(indent, text string) {
		for line := range strings.Lines(text) {
			lines = append(lines, indent+strings.TrimRight(line, "\r\n"))
		}
	}
	add("", a.Error)
	for _, failure := range a.failures() {
		add("", "expected: "+failure.Check)
		add("  ", clip.Middle(failure.Detail, shownDetailBytes))
	}
	if a.Workspace != "" {
		add("", "workspace: "+a.Workspace)
	}
	return lines
}

// Table returns a line for each eval, with the means of its attempts.
func (r Report) Table() string {
	var out strings.Builder
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "EVAL\tPASSED\tRATE\tTURNS\tTOKENS\tCOST\tTIME")
	row := func(name string, s Summary) {
		if s.Attempts == 0 {
			fmt.Fprintf(table, "%s\t0/0\t-\t-\t-\t-\t-\n", name)
			return
		}
		took := (time.Duration(s.DurationMS) * time.Millisecond).Round(100 * time.Millisecond)
		fmt.Fprintf(table, "%s\t%d/%d\t%s\t%.1f\t%.0f\t%s\t%s\n", name, s.Passed, s.Attempts, rate(s), s.Turns, s.Tokens, dollars(s.Cost), took)
	}
	for _, result := range r.Evals {
		row(result.Name, result.Summary)
	}
	row("all", r.Summary)
	if n := r.Summary.Errors; n > 0 {
		fmt.Fprintf(table, "\n%d of %d attempts ended in an error, with no verdict. They count as not passed.\n", n, r.Summary.Attempts)
	}
	if r.Interrupted {
		fmt.Fprintln(table, "\nInterrupted: only the attempts that had finished are counted.")
	}
	_ = table.Flush() // Writing to a strings.Builder cannot fail.
	return out.String()
}

// Comparison returns a table of how each eval's results have changed since an earlier
// report. The totals in its last row cover only the evals that both reports attempted.
func (r Report) Comparison(earlier Report) string {
	var out strings.Builder
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "EVAL\tRATE\tTURNS\tTOKENS\tCOST\tCHANGE")
	row := func(name string, was, is Summary) {
		change := "same"
		if is.PassRate > was.PassRate {
			change = "better"
		} else if is.PassRate < was.PassRate {
			change = "worse"
		}
		fmt.Fprintf(table, "%s\t%s → %s\t%.1f → %.1f\t%.0f → %.0f\t%s → %s\t%s\n", name, rate(was), rate(is),
			was.Turns, is.Turns, was.Tokens, is.Tokens, dollars(was.Cost), dollars(is.Cost), change)
	}

	unmatched := map[string]Result{}
	for _, result := range earlier.Evals {
		unmatched[result.Name] = result
	}
	var before, after []Attempt
	for _, result := range r.Evals {
		switch old := unmatched[result.Name]; {
		case len(result.Attempts) == 0:
			continue
		case len(old.Attempts) == 0:
			fmt.Fprintf(table, "%s\t%s\t\t\t\tnew\n", result.Name, rate(result.Summary))
		default:
			row(result.Name, old.Summary, result.Summary)
			before, after = append(before, old.Attempts...), append(after, result.Attempts...)
		}
		delete(unmatched, result.Name)
	}
	for _, old := range earlier.Evals {
		if len(unmatched[old.Name].Attempts) > 0 {
			fmt.Fprintf(table, "%s\t\t\t\t\tnot run\n", old.Name)
		}
	}
	if len(before) > 0 {
		row("all in both", summarise(before), summarise(after))
	}
	_ = table.Flush() // Writing to a strings.Builder cannot fail.
	return out.String()
}

// rate formats the pass rate. It rounds down, so that 100% means that every attempt
// passed.
func rate(s Summary) string { return fmt.Sprintf("%d%%", 100*s.Passed/s.Attempts) }

func dollars(m budgets.Money) string {
	if m == 0 {
		return "-"
	}
	return fmt.Sprintf("$%.4f", float64(m)/float64(budgets.Dollar))
}
