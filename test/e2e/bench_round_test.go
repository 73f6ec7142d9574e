package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/testkit/testenv"
)

// BenchmarkKindsOfRound compares rounds that run a sandboxed command, and passes of a repeat, with
// rounds that read a file. They take turns, so that changes in the machine's speed affect them equally.
func BenchmarkKindsOfRound(b *testing.B) {
	const rounds = 50
	m, workspace := newMachine(b), b.TempDir()
	testenv.Repository(b, workspace)
	require.NoError(b, os.WriteFile(filepath.Join(workspace, "a.txt"), []byte("one\n"), 0o600))
	agent := func(call string) []string {
		var script strings.Builder
		for i := range rounds { // Equal calls would count as a loop.
			fmt.Fprintf(&script, "  - tool_calls: ["+call+"]\n", i+1)
		}
		return []string{"run", "--model", m.script("replies:\n" + script.String() + "  - text: Done.\n"), "--max-model-calls", "unlimited", "task"}
	}
	repeat := func(node string) []string {
		file := filepath.Join(b.TempDir(), "graph.yaml")
		graph := fmt.Sprintf("state: {n: 0}\nnodes: [{id: loop, repeat: {while: state.n < %d, max_iterations: %[1]d, nodes: [%s]}}]", rounds, node)
		require.NoError(b, os.WriteFile(file, []byte(graph), 0o600))
		return []string{"graph", "run", file}
	}
	kinds := []struct {
		name  string
		args  []string
		times []time.Duration
	}{
		{name: "read", args: agent("{name: read_file, arguments: {path: a.txt, limit: %d}}")},
		{name: "shell", args: agent("{name: shell, arguments: {command: echo %d}}")},
		{name: "shell-that-writes", args: agent(`{name: shell, arguments: {command: "echo %d $$ > b.txt"}}`)},
		{name: "pass-with-set", args: repeat("{id: add, set: {n: state.n + 1}}")},
		{name: "pass-with-tool", args: repeat("{id: add, tool: read_file, args: {path: a.txt}, set: {n: state.n + 1}}")},
	}
	m.ok("run", "--model", m.script("replies: [{text: Up.}]"), "start the host")
	for b.Loop() {
		for i := range kinds {
			start := time.Now()
			m.ok(append(kinds[i].args, "--workspace", workspace, "--approve", "all", "--sandbox", "required", "--json")...)
			kinds[i].times = append(kinds[i].times, time.Since(start)/rounds)
		}
	}
	median := func(times []time.Duration) float64 {
		return slices.Sorted(slices.Values(times))[len(times)/2].Seconds()
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(1000*median(kinds[0].times), "read-ms")
	for _, kind := range kinds[1:] {
		b.ReportMetric(median(kind.times)/median(kinds[0].times), kind.name+"/read")
	}
}
