package e2e

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/testkit/fakellm"
)

// besideBaseline runs a benchmark with the binary under test. If BELAY_BENCH_BASELINE names
// another build of belay, such as the last release, it runs the benchmark with that one too.
func besideBaseline(b *testing.B, benchmark func(*testing.B)) {
	b.Run("current", benchmark)
	if baseline := os.Getenv("BELAY_BENCH_BASELINE"); baseline != "" {
		defer func(current string) { binary = current }(binary)
		binary = baseline
		b.Run("baseline", benchmark)
	}
}

// BenchmarkHelp measures the whole process of "belay --help", which is nearly all start-up.
// Each iteration runs it 20 times, and each figure is a median.
func BenchmarkHelp(b *testing.B) {
	besideBaseline(b, func(b *testing.B) {
		m := newMachine(b)
		samples := map[string][]float64{}
		for b.Loop() {
			for range 20 {
				cmd, start := m.command(binary, "--help"), time.Now()
				require.NoError(b, cmd.Run())
				elapsed, state := time.Since(start), cmd.ProcessState
				usage := state.SysUsage().(*syscall.Rusage)
				for unit, value := range map[string]float64{
					"ms":     elapsed.Seconds() * 1000,
					"cpu-ms": (state.UserTime() + state.SystemTime()).Seconds() * 1000,
					"faults": float64(usage.Minflt),
				} {
					samples[unit] = append(samples[unit], value)
				}
			}
		}
		b.ReportMetric(0, "ns/op")
		for unit, values := range samples {
			slices.Sort(values)
			b.ReportMetric(values[len(values)/2], unit)
		}
	})
}

// BenchmarkIdleHost reports the resident memory of a host that has done one short run and has
// then been idle for a minute. The private part leaves out the pages of the binary, which the
// host shares with every other belay process and which the system can drop at any time.
func BenchmarkIdleHost(b *testing.B) {
	besideBaseline(b, func(b *testing.B) {
		m := newMachine(b)
		m.ok("run", "--model", m.script("replies: [{text: Done.}]"), "task")
		pid := m.hostPID()
		time.Sleep(time.Minute)
		memory := memoryOf(b, pid)
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(float64(memory.VmRSS)/1e6, "MB")
		b.ReportMetric(float64(memory.RssAnon)/1e6, "private-MB")
	})
}

// BenchmarkLargeReply reports how much memory a host needs, beyond what it had before, for a whole
// run in which the model gives one very large reply. A reply of tool calls is followed by the calls,
// and by a request that sends them all back to the model.
func BenchmarkLargeReply(b *testing.B) {
	for _, api := range fakellm.APIs {
		size := 60_000_000
		if api == fakellm.Responses {
			size /= 3 // This API sends the output three times, and a stream may have 64 MiB.
		}
		measure := func(shape string, reply func() fakellm.Reply) {
			b.Run(string(api)+"/"+shape, func(b *testing.B) {
				added := memoryForReply(b, api, reply())
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(added/1e6, "MB")
				b.ReportMetric(added/float64(size), "x-reply")
			})
		}
		measure("text", func() fakellm.Reply { return largeText(size) })
		// Each of these calls has nearly the most that write_file takes.
		measure("calls", func() fakellm.Reply { return largeCalls(size/6_666_666, 6_666_666) })
		if api != fakellm.Ollama { // Ollama sends a call in one line, and its client reads at most 8 MB.
			measure("call", func() fakellm.Reply { return largeCalls(1, size) })
		}
	}
}

func largeText(size int) (reply fakellm.Reply) {
	for piece := range slices.Chunk(prose(size), 10_000) {
		reply.Text = append(reply.Text, string(piece))
	}
	return reply
}

func largeCalls(count, size int) (reply fakellm.Reply) {
	for i := range count {
		arguments := fmt.Sprintf(`{"path":"%d.txt","content":%q}`, i, prose(size))
		reply.Calls = append(reply.Calls, fakellm.Call{Name: "write_file", Arguments: arguments})
	}
	return reply
}

// prose returns lines of made-up words, from a vocabulary of 100,000 with the frequencies of a real
// language. Each line has a word of inline code.
func prose(size int) []byte {
	words := rand.NewZipf(rand.New(rand.NewPCG(1, 2)), 1.1, 1, 100_000)
	text := make([]byte, 0, size)
	for len(text) < size {
		for range 24 {
			text = append(strconv.AppendUint(text, 50_000+words.Uint64(), 36), ' ')
		}
		text = append(text, "`code`.\n"...)
	}
	return text[:size]
}

// memoryForReply returns by how many bytes a new host's peak memory grows during a run that gets a reply.
func memoryForReply(b *testing.B, api fakellm.API, reply fakellm.Reply) float64 {
	m := newMachine(b)
	llm := m.fakeModel(fakellm.InOrder(fakellm.Say("Ready."), reply, fakellm.Say("Done.")))
	address := withoutLimits(b, llm)
	m.setenv("OLLAMA_HOST="+address, "ANTHROPIC_BASE_URL="+address)
	run := []string{
		"run", "--model", string(api) + "/fake", "--approve", "all",
		"--context-window", "1000000000", "--max-output-tokens", "100000000", "--max-tokens", "unlimited",
	}
	m.ok(append(run, "warm up")...)
	pid := m.hostPID()
	before := memoryOf(b, pid).VmRSS
	m.ok(append(run, "task")...)
	peak := memoryOf(b, pid).VmHWM
	return float64(peak - before)
}

// withoutLimits returns the address of a proxy for llm whose models claim to have no real limit on
// output. Belay would otherwise cut a large reply off at the limit that Ollama or Anthropic reports.
func withoutLimits(b *testing.B, llm *fakellm.Server) string {
	target, err := url.Parse(llm.URL)
	require.NoError(b, err)
	mux := http.NewServeMux()
	mux.Handle("/", httputil.NewSingleHostReverseProxy(target))
	for route, description := range map[string]string{
		"GET /v1/models/fake": `{"id": "fake", "max_input_tokens": 1000000000, "max_tokens": 100000000}`,
		"POST /api/show":      `{"capabilities": ["completion", "tools"], "model_info": {"general.architecture": "llama", "llama.context_length": 1000000000}}`,
	} {
		mux.HandleFunc(route, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(w, description)
		})
	}
	server := httptest.NewServer(mux)
	b.Cleanup(server.Close)
	return server.URL
}

func memoryOf(b *testing.B, pid int) procfs.ProcStatus {
	process, err := procfs.NewProc(pid)
	require.NoError(b, err)
	status, err := process.NewStatus()
	require.NoError(b, err)
	return status
}
