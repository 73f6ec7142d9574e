package trace

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/belay/belay/approvals"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/providers"
	"github.com/belay/belay/model"
)

// title names a step in a few words.
func (s *Step) title() string {
	switch {
	case s.Model != nil:
		return line(providers.Label(s.Model.Provider + "/" + s.Model.Model))
	case s.Tool != nil:
		return s.Name
	case s.Run != nil:
		return fmt.Sprintf("run %s (%s)", s.ID, s.Name)
	}
	return strings.TrimSpace(string(s.Kind) + " " + s.Name)
}

// facts returns the short details that follow a step's title, such as its tokens and
// its outcome.
func (s *Step) facts() []string {
	var facts []string
	add := func(when bool, format string, args ...any) {
		if when {
			facts = append(facts, fmt.Sprintf(format, args...))
		}
	}
	add(s.State == Running || s.State == Unfinished, "%s", s.State)
	switch {
	case s.Run != nil:
		add(s.Outcome != "", "%s: %s", s.Outcome, s.Reason)
		facts = append(facts, english.Plural(s.Run.ModelCalls, "model call", ""), english.Plural(s.Run.ToolCalls, "tool call", ""))
		facts = append(facts, spending(s.Run.Usage, s.Run.Cost)...)
	case s.Model != nil:
		m := s.Model
		add(m.Role != harness.MainRole, "role %s", m.Role)
		add(m.Purpose != model.ForAgent, "for %s", m.Purpose)
		facts = append(facts, spending(m.Usage, m.Cost)...)
		add(m.Estimated, "estimated")
		add(len(m.Retries) > 0, "%s", english.Plural(len(m.Retries)+1, "attempt", ""))
		add(s.Outcome != "" && s.Outcome != string(model.Complete), "stop: %s", s.Outcome)
	case s.Tool != nil:
		t := s.Tool
		if t.ExitCode != nil {
			add(true, "exit %d", *t.ExitCode)
		}
		add(s.Outcome != "" && s.Outcome != "exit_status", "%s", s.Outcome)
		add(t.Permission == string(approvals.Allow), "allowed")
		add(t.Permission == string(approvals.Ask), "%s", s.Reason)
	case s.Compaction != nil:
		c := s.Compaction
		add(true, "%s → %s tokens", humanize.Comma(int64(c.TokensBefore)), humanize.Comma(int64(c.TokensAfter)))
		add(true, "%s summarised", english.Plural(c.Messages, "message", ""))
	case s.By != "":
		add(true, "%s by %s", s.Outcome, s.By)
	default:
		add(s.Outcome != "", "%s", s.Outcome)
	}
	add(s.Partial, "partly readable")
	return facts
}

func spending(usage model.Usage, cost budgets.Money) (facts []string) {
	if usage.Total() > 0 {
		facts = append(facts, humanize.Comma(int64(usage.InputTokens))+" in", humanize.Comma(int64(usage.OutputTokens))+" out")
	}
	if usage.CacheReadTokens > 0 {
		facts = append(facts, fmt.Sprintf("%s cached (%.0f%%)", humanize.Comma(int64(usage.CacheReadTokens)), 100*cachedShare(usage)))
	}
	if cost > 0 {
		facts = append(facts, "$"+cost.String())
	}
	return facts
}

// span formats a duration with about three significant digits.
func span(d time.Duration) string {
	switch {
	case d == 0:
		return ""
	case d < time.Second:
		return fmt.Sprintf("%dms", max(d.Milliseconds(), 1))
	case d < time.Minute:
		return fmt.Sprintf("%.1fs", d.Seconds())
	case d < time.Hour:
		return d.Truncate(time.Second).String()
	}
	return strings.TrimSuffix(d.Truncate(time.Minute).String(), "0s")
}

var marks = map[State]string{OK: "✓", Failed: "✗", Skipped: "–", Running: "…", Unfinished: "?"}

func (s *Step) mark() string {
	if s.Kind == WarningStep {
		return "!"
	}
	return marks[s.State]
}
