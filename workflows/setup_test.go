package workflows_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/model"
	"github.com/belay/belay/model/script"
	"github.com/belay/belay/workflows"
)

var (
	say  = belaytest.Say
	call = belaytest.Call
	done = say("Done.")
)

// together makes one reply of several calls.
func together(calls ...script.Reply) (reply script.Reply) {
	for _, call := range calls {
		reply.ToolCalls = append(reply.ToolCalls, call.ToolCalls...)
	}
	return reply
}

func times(n int, reply script.Reply) script.Reply {
	reply.Repeat = n
	return reply
}

// runSetup describes a run for a test to start. Its harness has the tools read and write, and any others.
type runSetup struct {
	harness.Definition
	worker  belay.WorkerOptions
	request belay.Request
	script  script.Script
	// model, if set, answers in place of the script.
	model modelFunc
}

// testRun is a started run, with methods that check it.
type testRun struct {
	*belaytest.Run
	*callLog
	t   *testing.T
	env *belaytest.Env
}

func (s runSetup) start(t *testing.T, replies ...script.Reply) *testRun {
	t.Helper()
	d := &callLog{}
	s.ID = "test"
	s.Abilities = append([]harness.Ability{d.tool("read", harness.ReadOnly), d.tool("write", harness.WorkspaceWrite)}, s.Abilities...)
	s.worker.Harnesses = append([]harness.Definition{s.Definition}, s.worker.Harnesses...)
	if s.model != nil {
		s.worker.Providers = map[string]model.Provider{"scripted": s.model}
	}
	s.script.Replies, s.request.Input = replies, cmp.Or(s.request.Input, "Do the task.")
	env := belaytest.New(t, s.worker, s.script)
	return &testRun{Run: env.Start(s.request), callLog: d, t: t, env: env}
}

func with(abilities ...harness.Ability) runSetup {
	return runSetup{Definition: harness.Definition{Abilities: abilities}}
}

func (s runSetup) unattended() runSetup {
	s.request.Approve = approvals.AllowAll
	return s
}

func (s runSetup) driven(drive func(*workflows.Run) (workflows.Text, error), controls ...workflows.Control) runSetup {
	s.Driver.Name, s.worker.Drivers = "own", []workflows.Driver{{Name: "own", Controls: controls, Drive: drive}}
	return s
}

// next returns the testRun for another run in the same environment.
func (s *testRun) next(run *belay.Run, err error) *testRun {
	s.t.Helper()
	require.NoError(s.t, err)
	return &testRun{Run: s.env.Follow(run), callLog: s.callLog, t: s.t, env: s.env}
}

// ends checks how the run ends, and that its last event agrees.
func (s *testRun) ends(status harness.Status, reason string) harness.Result {
	s.t.Helper()
	result := s.Result()
	require.Equal(s.t, fmt.Sprint(status, " ", reason), fmt.Sprint(result.Status, " ", result.Reason), result.Error)
	events := s.Events()
	require.Equal(s.t, len(events)-1, slices.IndexFunc(events, func(e harness.Event) bool {
		return e.Type == harness.RunFinished && e.RunID == s.ID()
	}))
	require.Equal(s.t, result, decode[harness.Result](s.t, events[len(events)-1]))
	require.Zero(s.t, result.Budget.Tokens.Reserved)
	return result
}

func (s *testRun) completes() harness.Result {
	s.t.Helper()
	return s.ends(harness.Completed, harness.ReasonAnswered)
}

func (s *testRun) request(kind harness.EventType) harness.Request {
	s.t.Helper()
	return decode[harness.Request](s.t, s.Await(kind))
}

func (s *testRun) info() belay.Info {
	s.t.Helper()
	info, err := s.Info(s.t.Context())
	require.NoError(s.t, err)
	return info
}

// outcomes gives, for each finished call, "ok" or the kind of its failure.
func (s *testRun) outcomes() (kinds []string) {
	for _, result := range belaytest.Data[harness.ToolResult](s.Run, harness.ToolFinished) {
		kinds = append(kinds, cmp.Or(result.Error, &harness.Failure{Kind: "ok"}).Kind)
	}
	return kinds
}

// sent returns the models' requests for one purpose.
func (s *testRun) sent(purpose model.Purpose) []model.Request {
	return slices.DeleteFunc(s.env.Requests(), func(req model.Request) bool { return req.Purpose != purpose })
}

// lastConversation returns the conversation of the agent's last request, a message a line.
func (s *testRun) lastConversation() []string {
	sent := s.sent(model.ForAgent)
	return lines(sent[len(sent)-1])
}

func lines(req model.Request) (lines []string) {
	for _, m := range req.Messages {
		line := string(m.Role) + ": " + m.Text()
		for _, call := range m.Calls {
			line += call.Name + " "
		}
		lines = append(lines, strings.TrimSpace(line))
	}
	return lines
}

func last[T any](list []T) T { return list[len(list)-1] }

func offered(req model.Request) (names []string) {
	for _, tool := range req.Tools {
		names = append(names, tool.Name)
	}
	return names
}

func decode[T any](t *testing.T, event harness.Event) (data T) {
	t.Helper()
	require.NoError(t, event.Decode(&data))
	return data
}

// refusal returns the reason of a rejection.
func refusal(err error) string {
	if rejection, ok := errors.AsType[*harness.Rejection](err); ok {
		return rejection.Reason
	}
	return fmt.Sprint("not a rejection: ", err)
}

// callLog records what tools and hooks did.
type callLog struct {
	mu      sync.Mutex
	entries []string
}

func (d *callLog) note(entry string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.entries = append(d.entries, entry)
}

func (d *callLog) noted() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.entries)
}

type numbered struct {
	N int `json:"n,omitempty"`
}

func (d *callLog) tool(name string, class approvals.Class) harness.Tool {
	return harness.NewTool(name, "A tool.", class, func(_ context.Context, in numbered) (string, error) {
		d.note(fmt.Sprint(name, " ", in.N))
		return fmt.Sprint(name, " ", in.N), nil
	}, harness.Range("n", 0, 1000))
}

func tool(name string, class approvals.Class, run func(context.Context) (string, error), options ...harness.ToolOption) harness.Tool {
	return harness.NewTool(name, "A tool.", class, func(ctx context.Context, _ numbered) (string, error) { return run(ctx) }, options...)
}

// endless is an effect that lasts until it is interrupted.
var endless = tool("endless", harness.Process, func(ctx context.Context) (string, error) {
	<-ctx.Done()
	return "", ctx.Err()
})

// ability binds as it is given.
type ability struct {
	harness.Description
	harness.Binding
	err error
}

func (a ability) Describe() (harness.Description, error) {
	a.ID = cmp.Or(a.ID, "ability")
	return a.Description, nil
}

func (a ability) Bind(context.Context, *harness.Env) (harness.Binding, error) {
	return a.Binding, a.err
}

// modelFunc is a model that can answer as no script does.
type modelFunc func(model.Request) (model.Reply, error)

func (modelFunc) Capabilities(context.Context, string) (model.Capabilities, error) {
	return model.Capabilities{ContextWindow: 100_000, Tools: true}, nil
}

func (f modelFunc) Generate(_ context.Context, req model.Request, _ func(string)) (model.Reply, error) {
	return f(req)
}

func answer(text string, calls ...model.ToolCall) model.Reply {
	reply := model.Reply{Message: model.NewMessage(model.Assistant, text), Stop: model.Complete, Usage: &model.Usage{InputTokens: 10, OutputTokens: 5}}
	reply.Message.Calls = calls
	return reply
}

func toolCall(name string, n int) model.ToolCall {
	return model.ToolCall{ProviderID: "call_0", Name: name, Arguments: fmt.Appendf(nil, `{"n":%d}`, n)}
}

// each runs a parallel subtest for every case.
func each[T any](t *testing.T, cases map[string]T, test func(*testing.T, T)) {
	t.Parallel()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, c)
		})
	}
}
