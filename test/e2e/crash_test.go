package e2e

import (
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/fakellm"
)

// rounds lists the round of each request that a model got.
func rounds(llm *fakellm.Server) (rounds []int) {
	for _, request := range llm.Requests() {
		rounds = append(rounds, request.Round)
	}
	return rounds
}

func TestAKillDuringAModelStreamRepeatsOnlyThatCall(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	var stalled atomic.Bool
	llm := m.fakeModel(func(req fakellm.Request) fakellm.Reply {
		switch {
		case req.Round == 0:
			return callShell("echo x >> log")
		case stalled.CompareAndSwap(false, true):
			return fakellm.Reply{Text: []string{"Half a thought"}, Stall: make(chan struct{})}
		}
		return fakellm.Say("Done.")
	})
	p := m.start("run", "--approve", "all", "--json", "append")
	p.expect("Half a thought")
	m.killHost()

	r := p.wait().exits(0)
	assert.Equal(t, "Done.", r.finished().Text)
	assert.Contains(t, r.stderr, "has been restarted")
	assert.NotEmpty(t, r.events(harness.ModelRetrying))
	assert.Equal(t, "x\n", m.read("log"))
	assert.Equal(t, []int{0, 1, 1}, rounds(llm))
	for i, event := range r.events() {
		require.EqualValues(t, i+1, event.Seq)
	}
}

func TestAKillDuringACommandGivesTheModelItsRealOutcome(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ command, output string }{
		"one that succeeds": {"echo x >> log; sleep 3; until [ -e go ]; do sleep 0.1; done", ""},
		"one that fails":    {"echo before; echo x >> log; until [ -e go ]; do sleep 0.1; done; echo after; exit 7", "before\nafter"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := newMachine(t)
			llm := m.fakeModel(fakellm.ByRound(callShell(c.command), fakellm.Say("Done.")))
			p := m.start("run", "--json", "append", "--id", "r")
			p.paste("approve")
			m.await("the command's start", func() bool { return m.read("log") != "" })
			m.killHost()
			m.write("go", "") // The gate keeps a slow test from missing the command.

			r := p.wait().exits(0)
			assert.Equal(t, "x\n", m.read("log"))
			assert.Equal(t, []int{0, 1}, rounds(llm))
			assert.Empty(t, r.events(harness.EffectUnknown))
			assert.Len(t, r.events(harness.ApprovalRequested), 1)
			assert.Contains(t, lastRequest(llm).Last().Text, c.output)
			var end harness.ToolResult
			require.NoError(t, r.events(harness.ToolFinished)[0].Decode(&end))
			if strings.HasSuffix(c.command, "exit 7") {
				assert.Equal(t, new(7), end.ExitCode)
				assert.Regexp(t, `\b7\b`, lastRequest(llm).Last().Text)
			} else {
				assert.Equal(t, new(0), end.ExitCode)
			}
		})
	}
}

func TestAKillWhileAnApprovalIsPendingLosesNothing(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	llm := m.fakeModel(fakellm.ByRound(callShell("echo x >> log"), fakellm.Say("Done.")))
	id := m.ok("run", "--detach", "append")
	request := m.awaitRequest(id)
	m.killHost()
	assert.Contains(t, m.run("list").exits(0).stderr, "the local host is down")

	m.ok("approve", id, request.ID)
	assert.Equal(t, "Done.", m.ok("attach", id))
	assert.Equal(t, "x\n", m.read("log"))
	assert.Equal(t, []int{0, 1}, rounds(llm))
}

func TestACommandWhoseOutcomeIsLostWaitsForResolve(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	// The command's parent is the supervisor that would record its exit status.
	llm := m.fakeModel(fakellm.ByRound(callShell("echo x >> log; kill -9 $PPID"), fakellm.Say("Done.")))
	p := m.start("run", "--id", "lost", "--sandbox", "off", "append")
	p.expect("approve lost req-")
	m.ok("approve", "lost")
	p.expect("resolve lost eff-")

	m.run("resolve", "lost", "--as", "maybe").exits(2)
	m.ok("resolve", "lost", "--as", "happened")
	p.wait().exits(0)
	assert.Equal(t, "x\n", m.read("log"))
	assert.Contains(t, llm.Requests()[1].Last().Text, "confirms that it took effect")
}
