package e2e

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/fakellm"
)

func TestAPausedRunSaysWhyOutlastsARestartAndResumes(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	var mended atomic.Bool
	m.fakeModel(func(req fakellm.Request) fakellm.Reply {
		switch {
		case req.Round == 0:
			return callShell("echo x >> log")
		case !mended.Load():
			return fakellm.Reply{Status: 429, Error: "slow \x1b[31mdown", RetryAfter: time.Hour}
		}
		return fakellm.Say("Done.")
	})
	p := m.start("run", "--approve", "all", "--id", "r", "append")
	p.expect("belay resume r")

	assert.Contains(t, m.ok("list"), "paused (rate_limited)")
	shown := m.ok("show", "r")
	assert.Regexp(t, `(?s)HTTP 429.*down.*It tries again in (59m|1h).*belay resume r`, shown)
	assert.NotContains(t, shown, "\x1b")
	var info belay.Info
	m.decode(&info, "show", "r", "--json")
	assert.Equal(t, harness.Running, info.Status)
	require.NotNil(t, info.Paused)
	assert.Equal(t, "rate_limited", info.Paused.Reason)

	m.killHost()
	mended.Store(true)
	m.ok("resume", "r")
	r := p.wait().exits(0)
	assert.Contains(t, r.stderr, "Resumed after")
	assert.NotContains(t, r.stderr, "\x1b")
	assert.Equal(t, "x\n", m.read("log"))
}

func TestMaxPauseBoundsTheWait(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.fakeModel(fakellm.ByRound(callShell("true"), fakellm.Reply{Status: 402, Error: "no credit"}))
	for limit, pauses := range map[string]int{"2s": 1, "0": 0} {
		r := m.run("run", "--approve", "all", "--json", "--max-pause", limit, "go").exits(1)
		assert.Equal(t, harness.ReasonModelError, r.finished().Reason)
		assert.Len(t, r.events(harness.RunPaused), pauses)
	}
	assert.Contains(t, m.run("run", "--max-pause", "-1h", "go").exits(2).stderr, "90s, 5m, 1h30m or 7d")
}
