package trace

import (
	"encoding/json"
	"errors"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/model"
)

// log feeds a builder events that are a second apart.
type log struct {
	t       *testing.T
	builder *builder
	seq     int64
	now     time.Time
}

func newLog(t *testing.T, task string) *log {
	l := &log{t: t, now: time.Date(2026, 3, 1, 9, 0, 0, 0, time.UTC)}
	l.builder = newBuilder("r", func(string) ([]byte, error) { return nil, errors.New("gone") })
	l.emit("r", harness.RunStarted, harness.RunStart{Harness: "coder", Task: task})
	return l
}

func (l *log) emit(run string, kind harness.EventType, data any) {
	body, err := json.Marshal(data)
	require.NoError(l.t, err)
	l.seq, l.now = l.seq+1, l.now.Add(time.Second)
	parent := run[:max(strings.LastIndex(run, "/"), 0)]
	require.NoError(l.t, l.builder.add(harness.Event{Seq: l.seq, Time: l.now, RunID: run, ParentRunID: parent, Type: kind, Data: body}))
}

func (l *log) trace() *Step { return l.builder.finish(l.now.Add(time.Minute)) }

func agentCall(id, name string) harness.ModelCall {
	return harness.ModelCall{CallID: id, Model: name, Role: harness.MainRole, Purpose: model.ForAgent}
}

func TestTheTreeShowsEveryKindOfStep(t *testing.T) {
	l := newLog(t, "Fix\nit.")
	args := json.RawMessage(`{"command":"make"}`)
	l.emit("r", harness.ModelStarted, agentCall("m1", "openai/big"))
	l.emit("r", harness.ModelRetrying, harness.ModelRetry{ModelCall: agentCall("m1", "openai/big"), Error: "overloaded"})
	l.emit("r", harness.ModelStarted, agentCall("m1", "ollama/small"))
	l.emit("r", harness.ModelFinished, harness.ModelReply{
		ModelCall: agentCall("m1", "ollama/small"), Stop: model.Length, Usage: model.Usage{InputTokens: 1200, OutputTokens: 30}, Cost: budgets.Cent,
	})
	l.emit("r", harness.ApprovalRequested, harness.Request{ID: "q1", Kind: harness.ApprovalRequest, Tool: "shell", Arguments: args})
	l.emit("r", harness.InputReceived, harness.Input{ID: "i0", Mode: "approval", RequestID: "q1"})
	l.emit("r", harness.ApprovalDecided, harness.Decision{ID: "q1", Approved: true, By: "owner"})
	l.emit("r", harness.ToolStarted, harness.ToolStart{CallID: "t1", Name: "shell", Arguments: args, Permission: "ask", Reason: "approved by owner"})
	l.emit("r", "from.the.future", []int{1})
	l.emit("r", harness.ToolFinished, harness.ToolResult{CallID: "t1", Name: "shell", ExitCode: new(2), Error: &harness.Failure{Kind: "exit_status", Message: "2"}})
	l.emit("r", harness.InputReceived, harness.Input{ID: "i1", Mode: "steer", Text: "Hurry."})
	l.emit("r", harness.InputApplied, harness.Input{ID: "i1", Mode: "steer"})
	l.emit("r", harness.ContextCompacted, harness.Compaction{TokensBefore: 30000, TokensAfter: 4000, Messages: 40})
	l.emit("r", harness.CompletionDecided, harness.Verdict{Action: harness.Revise, Reason: "tests fail"})
	l.emit("r", harness.Warning, harness.Notice{Message: "no sandbox"})
	l.emit("r", harness.ModelStarted, agentCall("m2", "ollama/small"))
	end := harness.Result{Status: harness.Cancelled, Reason: "deadline_exceeded", Error: "too slow", Usage: model.Usage{InputTokens: 1300, OutputTokens: 30}}
	end.Budget.Cost.Used = 2 * budgets.Cent
	l.emit("r", harness.RunFinished, end)

	assert.Equal(t, `
    1   17.0s  ✗ run r (coder)  Fix it.  cancelled: deadline_exceeded · 1 model call · 1 tool call · 1,300 in · 30 out · $0.02
               │ too slow
    2    3.0s  ├─ ✓ ollama/small  1,200 in · 30 out · $0.01 · 2 attempts · stop: length  [m1]
    6    2.0s  ├─ ✓ approval shell  make  approved by owner  [q1]
    9    2.0s  ├─ ✗ shell  make  exit 2 · approved by owner  [t1]
   12    1.0s  ├─ ✓ input steer  Hurry.  applied  [i1]
   14          ├─ ✓ compaction  30,000 → 4,000 tokens · 40 messages summarised
   15          ├─ ✗ completion  tests fail  revise
   16          ├─ ! warning  no sandbox
   17    1.0s  └─ ? ollama/small  unfinished  [m2]
`, "\n"+Tree(l.trace()))
}

func TestTheShareOfCachedInputIsShownForEachCallAndInTotal(t *testing.T) {
	l := newLog(t, "task")
	l.emit("r", harness.ModelFinished, harness.ModelReply{ModelCall: agentCall("m1", "a/b"), Usage: model.Usage{InputTokens: 1000, CacheWriteTokens: 1000}})
	l.emit("r", harness.ModelFinished, harness.ModelReply{ModelCall: agentCall("m2", "a/b"), Usage: model.Usage{InputTokens: 3000, CacheReadTokens: 1000}})
	l.emit("r", harness.ModelStarted, agentCall("m3", "a/b"))
	root := l.trace()

	var page strings.Builder
	require.NoError(t, WritePage(&page, root))
	for _, text := range []string{Tree(root), page.String()} {
		assert.Contains(t, text, "4,000 in · 0 out · 1,000 cached (25%)")
		assert.Contains(t, text, "3,000 in · 0 out · 1,000 cached (33%)")
	}
	data, err := json.Marshal(root)
	require.NoError(t, err)
	shares := regexp.MustCompile(`"cached_share":[\d.]{1,4}`).FindAllString(string(data), -1)
	assert.Equal(t, []string{`"cached_share":0.25`, `"cached_share":0`, `"cached_share":0.33`, `"cached_share":0`}, shares)
}

func TestANodeHoldsItsRun(t *testing.T) {
	l := newLog(t, "graph")
	l.emit("r", "node.started", map[string]string{"id": "review", "kind": "agent", "status": "running"})
	l.emit("r", "node.finished", map[string]string{"id": "deploy", "kind": "tool", "status": "skipped"})
	l.emit("r/review", harness.RunStarted, harness.RunStart{Harness: "base", Task: "Review."})
	l.emit("r/review", harness.RunFinished, harness.Result{Status: harness.Failed, Reason: "model_error"})
	l.emit("r", "node.finished", map[string]string{"id": "review", "kind": "agent", "status": "failed", "error": "no model"})

	assert.Equal(t, `
    1    1m5s  … run r (coder)  graph  running · 0 model calls · 0 tool calls
    2    4.0s  ├─ ✗ node review  agent  failed
               │  │ no model
    4    1.0s  │  └─ ✗ run r/review (base)  Review.  failed: model_error · 0 model calls · 0 tool calls
    3          └─ – node deploy  tool  skipped
`, "\n"+Tree(l.trace()))
}

func TestAnEventWhoseArtifactIsGoneKeepsWhatFitted(t *testing.T) {
	l := newLog(t, "task")
	l.emit("r", harness.ToolStarted, map[string]string{"call_id": "t1", "name": "write_file", "artifact": "a1"})
	step := l.trace().Steps[0]
	assert.Equal(t, "write_file", step.Name)
	assert.True(t, step.Partial)
}
