package e2e

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/testkit/fakellm"
)

// BenchmarkColdStart times "belay run" from an empty home to its first event.
func BenchmarkColdStart(b *testing.B) {
	for range b.N {
		b.StopTimer()
		m := newMachine(b)
		model := m.script("replies: [{text: Done.}]")
		b.StartTimer()
		p := m.start("run", "--json", "--model", model, "task")
		p.expect("run.started")
		b.StopTimer()
		p.wait().exits(0)
		m.ok("stop")
	}
}

// BenchmarkRecovery times a followed run from the host's death in a model stream
// to the next attempt's text.
func BenchmarkRecovery(b *testing.B) {
	for range b.N {
		b.StopTimer()
		m := newMachine(b)
		m.fakeModel(fakellm.InOrder(fakellm.Reply{Text: []string{"Before"}, Stall: make(chan struct{})}, fakellm.Say("After")))
		p := m.start("run", "--json", "task")
		p.expect("Before")
		b.StartTimer()
		m.killHost()
		p.expect("After")
		b.StopTimer()
		p.wait().exits(0)
		m.ok("stop")
	}
}

// BenchmarkList times the whole process of "belay list", against a running host
// with 50 runs.
func BenchmarkList(b *testing.B) {
	m := newMachine(b)
	model := m.script("replies: [{text: Done.}]")
	for i := range 50 {
		m.ok("run", "--model", model, fmt.Sprint("task ", i))
	}
	for b.Loop() {
		m.ok("list")
	}
}

// runLong completes the run "long", which has six events for each round.
func (m *machine) runLong(rounds int) {
	model := m.script(`
replies:
  - text: "The file **looks** fine.\n\n- It has one line.\n\n` + "```go\\nfunc main() {}\\n```" + `"
    tool_calls: [{name: shell, arguments: {command: date +%N}}]
    repeat: ` + strconv.Itoa(rounds) + `
  - text: That was the last reply.
`)
	run := m.command(binary, "run", "--id", "long", "--approve", "all", "--model", model, "--context-window", "10000000", "--max-model-calls", "unlimited", "--max-tool-calls", "unlimited", "--max-tokens", "unlimited", "task")
	require.NoError(m.t, run.Run()) // It takes longer than a test may wait.
}

// BenchmarkReopen times "belay --continue", from the start of the process until the editor is
// ready below the end of a session of at least 5,000 events.
func BenchmarkReopen(b *testing.B) {
	m := newMachine(b)
	m.runLong(900)
	events := m.info("long").LastSeq
	require.GreaterOrEqual(b, events, int64(5000))
	for b.Loop() {
		term := m.openTerminal("--continue")
		term.awaitOutput(0, "That was the last reply.", "Type a task")
		b.StopTimer()
		term.press("\x04")
		term.exits(0)
		b.StartTimer()
	}
	b.ReportMetric(float64(events), "events")
}

// BenchmarkKeystroke times how long a typed character takes to reach the terminal, while commands
// write as fast as they can. Each iteration types 100 characters.
func BenchmarkKeystroke(b *testing.B) {
	m := newMachine(b)
	// A command's output is shown live only up to a limit, so one follows another.
	model := m.script(`replies: [{tool_calls: [{name: shell, arguments: {command: "date +%N; seq 1 300000"}}], repeat: 100000}]`)
	term := m.openTerminal("run", "--model", model, "--approve", "all", "--context-window", "100000000",
		"--max-model-calls", "unlimited", "--max-tool-calls", "unlimited", "--max-tokens", "unlimited", "flood")
	term.see("/output 1")
	var delays []time.Duration
	for b.Loop() {
		for i := range 100 {
			key, seen, start := string(rune('一'+len(delays))), term.output.Len(), time.Now()
			term.press(key)
			term.awaitOutput(seen, key)
			delays = append(delays, time.Since(start))
			time.Sleep(time.Duration(20+i%17) * time.Millisecond) // Keys must not keep step with the frames.
		}
		term.press("\x15")
	}
	require.False(b, term.ended(), "the flood has ended")
	slices.Sort(delays)
	b.ReportMetric(0, "ns/op")
	for name, share := range map[string]int{"median-ms": 50, "p99-ms": 99, "max-ms": 100} {
		b.ReportMetric(delays[(len(delays)-1)*share/100].Seconds()*1000, name)
	}
	term.press("\x03")
	term.exits(130)
}

// awaitOutput waits until the program has written some texts after an offset. It looks far more
// often than see can.
func (t *terminal) awaitOutput(offset int, texts ...string) {
	for _, text := range texts {
		for deadline := time.Now().Add(patience); !strings.Contains(ansi.Strip(t.output.From(offset)), text); time.Sleep(time.Millisecond) {
			require.False(t.m.t, time.Now().After(deadline), "gave up waiting for %q", text)
		}
	}
}
