package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/stretchr/testify/assert"

	"github.com/belay/belay/internal/testkit/fakellm"
	"github.com/belay/belay/model"
)

func TestDrawing(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	var words []string
	for i := range 400 {
		words = append(words, fmt.Sprintf([]string{"word%d", "漢字%d", "🎉%d"}[i%3], i))
	}
	long := "# Title\n\n" + strings.Join(words, " ") + "\n\n```go\nfunc main() {}\n```\n\nThe **end**."
	// wholeAnswer requires every word of the long answer on the screen, once and in order.
	wholeAnswer := func(t *testing.T, screen string) {
		_, answer, _ := strings.Cut(screen, "Title\n")
		answer, _, _ = strings.Cut(answer, "  func main() {}\n\nThe end.")
		assert.Equal(t, strings.Join(words, ""), strings.Join(strings.Fields(answer), ""))
		assert.NotContains(t, screen, "Asking")
	}
	resized := make(chan struct{})
	m.fakeModel(byTask(map[string][]fakellm.Reply{
		"long":   {fakellm.Say(long)},
		"resize": {{Text: []string{long}, Stall: resized}},
		"busy": {
			{Thinking: "A private thought.", Calls: slices.Concat(
				fakellm.CallTool("update_plan", `{"steps":[{"step":"Count","status":"completed"},{"step":"Look around","status":"in_progress"}]}`).Calls,
				callShell(`seq 1 50; printf '\033]0;owned\007\033[2J'`).Calls,
				fakellm.CallTool("shell", `{"command":"sleep 600","background":true}`).Calls)},
			fakellm.CallTool("task", `{"prompt":"Survey the code"}`),
		},
		"Survey":  {{Text: []string{"Looking"}, Stall: make(chan struct{})}},
		"unlucky": {{Status: 429, Error: "slow down", RetryAfter: time.Hour}},
	}))

	for _, width := range []int{60, 200} {
		m.part(t, fmt.Sprint("a long answer in ", width, " columns"), func(t *testing.T, m *machine) {
			term := m.openTerminalOfSize(width, 12, m.command(binary, "run", "long"))
			wholeAnswer(t, term.exits(0))
			assert.Contains(t, term.output.String(), "\x1b[35mfunc", "the code is highlighted")
			assert.NotContains(t, term.output.String(), ansi.SetModeAltScreenSaveCursor)
		})
	}
	m.part(t, "a resize during a stream", func(t *testing.T, m *machine) {
		term := m.openTerminal()
		term.enter("resize")
		term.see("The end.")
		for _, width := range []int{60, 140} {
			before := term.screen()
			term.resize(width, 40)
			m.await("the answer at its new width", func() bool {
				widest := 0
				_, answer, _ := strings.Cut(term.screen(), "> resize")
				for row := range strings.Lines(answer) {
					widest = max(widest, ansi.StringWidth(strings.TrimSpace(row)))
				}
				return term.screen() != before && strings.Contains(answer, "word399") && min(width, 120)-8 < widest && widest < width
			})
		}
		close(resized)
		term.see(idle)
		wholeAnswer(t, term.screen())
	})
	m.part(t, "the plan, subagents, background processes and folded output", func(t *testing.T, m *machine) {
		term := m.openTerminal("--approve", "all", "--model", "anthropic/fake")
		term.enter("busy")
		term.see("  step 2 of 2: Look around\n  subagent: Survey the code\n  background: sleep 600\n")
		term.see("● Plan\n  ✓ Count\n  ▸ Look around")
		term.see("… 42 earlier lines · /output 2\n  43\n")
		assert.NotContains(t, term.screen(), "private thought")
		term.press("\x0f")
		term.see("  1\n  2\n  3\n")
		term.press("/output 1\r")
		term.see("A private thought.")
		assert.NotContains(t, term.output.String(), "\x1b]0;")
		term.press("/quit\r")
		assert.Contains(t, term.exits(0), "\ncancelled")
	})
	m.part(t, "the status line says why a run is paused", func(t *testing.T, m *machine) {
		term := m.openTerminal()
		term.enter("unlucky")
		term.see("  paused (" + string(model.RateLimited) + ") · openai/fake")
		term.press("\x1b")
		term.see("\ncancelled")
	})
}

func TestTheViewOutlastsAHostThatIsKilledInMidAnswer(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.fakeModel(fakellm.InOrder(fakellm.Reply{Text: []string{"Half an ans"}, Stall: make(chan struct{})}, fakellm.Say("A whole answer.")))
	term := m.openTerminal()
	term.enter("task")
	term.see("Half an ans")
	term.press("a draft")
	m.killHost()
	term.see("A whole answer.\n\ncompleted")
	term.see("> a draft")
	assert.Contains(t, term.screen(), "has been restarted")
	assert.NotContains(t, term.screen(), "Half an ans")
}
