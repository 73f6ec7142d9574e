package e2e

import (
	"fmt"
	"testing"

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
