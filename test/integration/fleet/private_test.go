package fleet_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"go.temporal.io/api/common/v1"
	"google.golang.org/grpc"

	"github.com/belay/belay"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/storetest"
	"github.com/belay/belay/internal/testkit/temporaltest"
	"github.com/belay/belay/internal/testkit/testenv"
	"github.com/belay/belay/model"
	"github.com/belay/belay/model/script"
	"github.com/belay/belay/presets"
	"github.com/belay/belay/workflows"
)

// traces is an OpenTelemetry collector.
type traces struct {
	collector.UnimplementedTraceServiceServer
	mu   sync.Mutex
	text strings.Builder
}

func (c *traces) Export(_ context.Context, request *collector.ExportTraceServiceRequest) (*collector.ExportTraceServiceResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.text.WriteString(request.String())
	return &collector.ExportTraceServiceResponse{}, nil
}

func collect(t *testing.T) (endpoint string, collected func() string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server, c := grpc.NewServer(), &traces{}
	collector.RegisterTraceServiceServer(server, c)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return "http://" + listener.Addr().String(), func() string {
		c.mu.Lock()
		defer c.mu.Unlock()
		return c.text.String()
	}
}

// sayEverywhere puts a word into all that users, models and tools can say.
func sayEverywhere(t *testing.T, w *process, client *belay.Client, word string) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	s := script.Script{Replies: []script.Reply{
		shell("echo " + word + " | tee " + word), shell("rm " + word), call("read_file", "path", word+"2"), call(word, word, word),
		call("request_input", "question", word), call("task", "prompt", "child "+word), {Text: word}, {Text: word},
	}, Conversations: []script.Conversation{
		{When: "child", Replies: []script.Reply{{Text: word, Error: &script.Failure{Message: word}}}},
		{When: "flaky", Replies: []script.Reply{{Error: &script.Failure{Kind: model.Transient, Message: word}}}},
	}}
	for _, c := range []struct {
		input  string
		status harness.Status
	}{{word, harness.Completed}, {"child " + word, harness.Failed}, {"flaky " + word, harness.Cancelled}} {
		run, err := client.Start(ctx, belay.Request{Input: c.input, Model: w.model(s), Workspace: w.workspace("default", "w")})
		require.NoError(t, err)
		retries := 0
		for event, err := range run.Events(ctx, 0) {
			require.NoError(t, err)
			switch {
			case event.Type == harness.ApprovalRequested && strings.Contains(string(event.Data), "tee"):
				require.NoError(t, run.Steer(ctx, word))
				require.NoError(t, run.FollowUp(ctx, word))
				require.NoError(t, run.Approve(ctx, "", belay.WithReason(word)))
			case event.Type == harness.ApprovalRequested:
				require.Error(t, run.Resolve(ctx, "eff-1", harness.Resolution(word)))
				require.NoError(t, run.Deny(ctx, "", word))
			case event.Type == harness.InputRequested:
				require.NoError(t, run.Reply(ctx, "", word))
			case event.Type == harness.ModelRetrying && c.status == harness.Cancelled:
				if retries++; retries == 2 {
					require.NoError(t, run.Cancel(ctx))
				}
			}
		}
		result := info(t, run).Result
		require.Equal(t, c.status, result.Status, result.Error)
		events(t, w.temporal.Client(), run)
	}
}

// sayInAGraph puts a word into all of a graph and its plan but their IDs.
func sayInAGraph(t *testing.T, w *process, client *belay.Client, word string) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	g, err := graph.Parse("g.yaml", []byte(strings.ReplaceAll(`
name: WORD
state: {WORD: WORD}
nodes:
  - {id: tool, tool: shell, args: {command: "echo ${state.WORD} > WORD; cat WORD"}}
  - {id: agent, inputs_from: [tool], agent: {prompt: "${state.tool.text}", instructions: WORD}}
  - {id: loop, repeat: {while: "state.WORD == 'WORD'", max_iterations: 1, nodes: [{id: set, set: {WORD: "'WORD'"}}]}}
  - {id: faulty, set: {k: state.absentWORD}}
  - {id: plan, plan: {goal: WORD, approve: true, catalog: [{tool: shell, description: WORD}]}}
`, "WORD", word)))
	require.NoError(t, err)
	plan := func(use string) string {
		return fmt.Sprintf(`{"steps": [{"id": "step", "use": %q, "args": {"command": "echo %s"}}]}`, use, word)
	}
	run, err := client.Start(ctx, belay.Request{Graph: &g, Workspace: w.workspace("default", "w"), Model: w.model(script.Script{
		Replies: []script.Reply{{Text: word}}, Control: []script.Reply{{When: "was refused", Text: plan("shell@1")}, {Text: plan(word)}},
	})})
	require.NoError(t, err)
	for event, err := range run.Events(ctx, 0) {
		require.NoError(t, err)
		if event.Type == harness.ApprovalRequested {
			require.NoError(t, run.Approve(ctx, temporaltest.Data[harness.Request](t, event).ID))
		}
	}
	var statuses []harness.NodeStatus
	for _, node := range info(t, run).Result.Nodes {
		statuses = append(statuses, node.Status)
	}
	require.Equal(t, "[completed completed failed failed completed]", fmt.Sprint(statuses))
	events(t, w.temporal.Client(), run)
}

func TestPrivateModeKeepsContentFromTemporalAndNoModeLogsOrTracesIt(t *testing.T) {
	testenv.Long(t)
	t.Parallel()
	server := startConsoleServer(t)
	c := newCluster(t, server.DevServer)
	client := c.connect()
	endpoint, spans := collect(t)

	for _, private := range []bool{true, false} {
		word := fmt.Sprint(marker, private)
		w := c.newWorker(fmt.Sprint("private: ", private), "BELAY_LOG_LEVEL=debug", "OTEL_EXPORTER_OTLP_ENDPOINT="+endpoint)
		w.start().awaitReadiness(http.StatusOK)
		sayEverywhere(t, w, client, word)
		sayInAGraph(t, w, client, word)
		_, metrics := w.get("/metrics")
		require.NoError(t, w.end(syscall.SIGTERM))

		files, err := filepath.Glob(server.database + "*")
		require.NoError(t, err)
		stored := slices.ContainsFunc(files, func(file string) bool { return strings.Contains(read(file), word) })
		assert.Equal(t, !private, stored, "the server's database holds the word, with private: %v", private)
		for sign, text := range map[string]string{"belay.Retry": w.log(), "execute_tool shell": spans(), "belay_tool_duration": metrics} {
			assert.Contains(t, text, sign)
			assert.NotContains(t, text, word)
		}
	}
}

func TestPrivateModeLetsADriverReadOnlyItsOptions(t *testing.T) {
	t.Parallel()
	def := presets.Base()
	def.Driver = harness.Driver{Name: "reader", Options: []byte(`{"n": 1}`)}
	r := temporaltest.New(t, belay.WorkerOptions{
		Private: true, Providers: temporaltest.Script(replies()), Harnesses: []harness.Definition{def},
		Drivers: []workflows.Driver{{Name: "reader", Drive: func(run *workflows.Run) (workflows.Text, error) {
			var options struct{ N int }
			if run.Options(&options) != nil || options.N != 1 {
				return workflows.Text{}, workflows.Stop("no_options", "")
			}
			task, err := run.Read(run.Task())
			return workflows.Literal(task), err
		}}},
	})
	run := r.Begin(belay.Request{Harness: "base", Input: marker})
	assert.Contains(t, r.Result(run).Error, "private mode forbids")
	assert.NotContains(t, fmt.Sprint(events(t, r.Temporal, run)), marker)
}

// inverter is a codec that flips every bit, and lets others' payloads through.
type inverter struct{}

func (inverter) Encode(payloads []*common.Payload) (encoded []*common.Payload, err error) {
	for _, payload := range payloads {
		data, err := payload.Marshal()
		if err != nil {
			return nil, err
		}
		encoded = append(encoded, &common.Payload{Metadata: map[string][]byte{"encoding": []byte("inverted")}, Data: invert(data)})
	}
	return encoded, nil
}

func (inverter) Decode(payloads []*common.Payload) ([]*common.Payload, error) {
	decoded := slices.Clone(payloads)
	for i, payload := range payloads {
		if string(payload.GetMetadata()["encoding"]) == "inverted" {
			decoded[i] = &common.Payload{}
			if err := decoded[i].Unmarshal(invert(payload.GetData())); err != nil {
				return nil, err
			}
		}
	}
	return decoded, nil
}

func invert(data []byte) (inverted []byte) {
	for _, b := range data {
		inverted = append(inverted, ^b)
	}
	return inverted
}

func TestCodecCoversPayloadsSummariesAndErrors(t *testing.T) {
	server := temporaltest.Server(t)
	t.Setenv("TEMPORAL_CONFIG_FILE", write(t, filepath.Join(t.TempDir(), "temporal.toml"), ""))
	t.Setenv("TEMPORAL_ADDRESS", server.FrontendHostPort())
	client, err := belay.Connect(t.Context(), belay.Config{Database: storetest.SQLite(t), TaskQueue: t.Name(), Codec: inverter{}})
	require.NoError(t, err)
	defer client.Close()
	worker, err := belay.NewWorker(client, belay.WorkerOptions{StateDir: t.TempDir(), Providers: temporaltest.Script(script.Script{Replies: []script.Reply{
		shell("touch " + marker), {Error: &script.Failure{Kind: model.Transient, Message: marker}},
	}})})
	require.NoError(t, err)
	require.NoError(t, worker.Start())
	defer worker.Stop()
	run, err := client.Start(t.Context(), belay.Request{Input: marker, Model: temporaltest.Scripted, Workspace: t.TempDir()})
	require.NoError(t, err)

	// The UI sends its signals past the codec.
	eventually(t, "a request is pending", func() bool { return len(info(t, run).Pending) > 0 })
	pending := info(t, run)
	require.NoError(t, server.Client().SignalWorkflow(t.Context(), pending.WorkflowID, "", "approval",
		map[string]any{"request_id": pending.Pending[0].ID, "approved": true}))
	eventually(t, "the model has failed", func() bool {
		described, err := server.Client().DescribeWorkflowExecution(t.Context(), pending.WorkflowID, "")
		require.NoError(t, err)
		require.NotContains(t, described.String(), marker)
		return len(described.GetPendingActivities()) > 0 && described.GetPendingActivities()[0].GetLastFailure() != nil
	})
	require.NoError(t, run.Cancel(t.Context()))
	assert.NotContains(t, fmt.Sprint(events(t, server.Client(), run)), marker)
}
