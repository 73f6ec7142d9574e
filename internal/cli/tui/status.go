package tui

import (
	"cmp"
	"fmt"

	"github.com/charmbracelet/x/ansi"

	"github.com/belay/belay/internal/cli/conversation"
	"github.com/belay/belay/internal/cli/terminal"
	"github.com/belay/belay/internal/providers"
	"github.com/belay/belay/internal/runview"
)

// usage is what the status line says about the session. It outlasts each run.
type usage struct {
	contextTokens, contextWindow int
	costs                        conversation.Costs
}

func newUsage() usage { return usage{costs: conversation.Costs{}} }

// note takes the figures that a run's view has.
func (u *usage) note(view *runview.View) {
	u.contextTokens, u.contextWindow = cmp.Or(view.ContextTokens, u.contextTokens), cmp.Or(view.ContextWindow, u.contextWindow)
	u.costs[view.RunID] = view.Cost
}

func (u *usage) context() string {
	switch {
	case u.contextTokens == 0:
		return ""
	case u.contextWindow == 0:
		return terminal.Number(u.contextTokens) + " tokens"
	}
	return fmt.Sprintf("context %d%%", (100*u.contextTokens+u.contextWindow-1)/u.contextWindow)
}

func (u *usage) cost() string {
	if total := u.costs.Total(); total > 0 {
		return terminal.Dollars(total)
	}
	return ""
}

// statusLine describes the run that is going, or else the next one. Where it does not fit, the
// model's name is shortened.
func (m *model) statusLine() string {
	if m.hint != "" {
		return "  " + caution.Render(m.hint)
	}
	name, mode, paused := m.conversation.Settings().Model, m.conversation.Mode(), ""
	if f := m.run; f != nil {
		name, mode = cmp.Or(f.view.Model, name), cmp.Or(f.mode, mode)
		if pause, isPaused := f.view.OldestPause(); isPaused {
			paused = caution.Render("paused ("+terminal.OneLine(pause.Reason)+")") + dim.Render(" · ")
		}
	}
	figures := terminal.JoinParts("approve "+string(mode), m.usage.context(), m.usage.cost())
	room := m.width - 6 - ansi.StringWidth(paused+figures)
	return "  " + paused + dim.Render(terminal.JoinParts(terminal.Shorten(providers.Label(name), max(room, 0)), figures))
}
