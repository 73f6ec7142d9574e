package integration

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/worker"
	"google.golang.org/protobuf/proto"

	"github.com/belay/belay"
	"github.com/belay/belay/abilities/agent"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/fakellm"
	"github.com/belay/belay/internal/testkit/temporaltest"
	"github.com/belay/belay/watch"
)

const workerVariable = "BELAY_TEST_WORKER"

func TestMain(m *testing.M) {
	if settings := os.Getenv(workerVariable); settings != "" {
		log.Fatal(serve(settings))
	}
	temporaltest.Main(m)
}

// process is a worker in a process of its own, in place of a rig's.
type process struct {
	Database, TaskQueue, Dir string
	// Dies is set by startDyingProcess.
	Dies bool

	t   *testing.T
	env []string
	cmd *exec.Cmd
}

func startProcess(t *testing.T, r *temporaltest.Rig, llm *fakellm.Server) *process {
	p := newProcess(t, r, llm, false)
	p.start()
	t.Cleanup(p.kill)
	return p
}

func newProcess(t *testing.T, r *temporaltest.Rig, llm *fakellm.Server, dies bool) *process {
	r.Worker.Stop()
	p := &process{Database: r.Config.Database, TaskQueue: r.Config.TaskQueue, Dir: t.TempDir(), Dies: dies, t: t}
	settings, err := json.Marshal(p)
	require.NoError(t, err)
	p.env = append(llm.Env(), workerVariable+"="+string(settings), "TEMPORAL_ADDRESS="+temporaltest.Server(t).FrontendHostPort(), "HOME="+p.Dir)
	return p
}

func (p *process) command() *exec.Cmd {
	cmd := exec.CommandContext(p.t.Context(), os.Args[0])
	cmd.Env, cmd.Stderr = p.env, os.Stderr
	return cmd
}

func (p *process) start() {
	p.cmd = p.command()
	require.NoError(p.t, p.cmd.Start())
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	_ = p.cmd.Wait()
}

func (p *process) restart() {
	p.kill()
	p.start()
}

// ledger returns what the worker's append tool has written.
func (p *process) ledger() []string {
	data, _ := os.ReadFile(filepath.Join(p.Dir, "ledger"))
	return strings.Fields(string(data))
}

type appendArgs struct {
	Word string `json:"word"`
	Hang bool   `json:"hang,omitempty"`
}

// serve is the worker process. Its tool can be neither repeated nor reconciled.
func serve(settings string) error {
	var p process
	if err := json.Unmarshal([]byte(settings), &p); err != nil {
		return err
	}
	appendWord := harness.NewTool("append", "Append a word.", harness.Destructive, func(ctx context.Context, in appendArgs) (string, error) {
		ledger, err := os.OpenFile(filepath.Join(p.Dir, "ledger"), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
		if err != nil {
			return "", err
		}
		defer ledger.Close()
		_, err = fmt.Fprintln(ledger, in.Word)
		if in.Hang {
			<-ctx.Done()
		}
		return "appended", err
	})

	ctx := context.Background()
	client, err := belay.Connect(ctx, belay.Config{Database: p.Database, TaskQueue: p.TaskQueue})
	if err != nil {
		return err
	}
	var options worker.Options
	if p.Dies {
		options.Interceptors = []interceptor.WorkerInterceptor{&dieOnce{dir: p.Dir}}
	}
	w, err := belay.NewWorker(client, belay.WorkerOptions{
		Temporal: options, Watches: belay.WatchOptions{Access: watch.Access{All: true}},
		StateDir: filepath.Join(p.Dir, "state"), HeartbeatTimeout: 4 * time.Second,
		Harnesses: []harness.Definition{{
			ID: "test", Abilities: []harness.Ability{appendWord, agent.Subagents{}},
			Models: map[string]harness.Model{harness.MainRole: {MaxOutputTokens: 500}},
		}},
	})
	if err != nil {
		return err
	}
	return w.Run(ctx)
}

// offer returns the options of a worker with the harness "test".
func offer(llm *fakellm.Server, def harness.Definition) belay.WorkerOptions {
	def.ID = "test"
	return belay.WorkerOptions{Harnesses: []harness.Definition{def}, Providers: llm.Providers()}
}

func request(api fakellm.API) belay.Request {
	return belay.Request{Harness: "test", Model: string(api) + "/fake"}
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, 3*time.Minute, 10*time.Millisecond, what)
}

func workflowID(r *temporaltest.Rig, run *belay.Run) string { return r.Tenant + "/" + run.ID() }

// histories returns a finished run's Temporal histories, one for each continue-as-new.
func histories(t *testing.T, r *temporaltest.Rig, run *belay.Run) (all []*historypb.History) {
	id := workflowID(r, run)
	_ = r.Temporal.GetWorkflow(r.Ctx, id, "").Get(r.Ctx, nil) // It closes just after the last event.
	for execution := ""; ; {
		history := &historypb.History{}
		for events := r.Temporal.GetWorkflowHistory(r.Ctx, id, execution, false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
			event, err := events.Next()
			require.NoError(t, err)
			history.Events = append(history.Events, event)
		}
		all = append([]*historypb.History{history}, all...)
		if execution = history.Events[0].GetWorkflowExecutionStartedEventAttributes().GetContinuedExecutionRunId(); execution == "" {
			return all
		}
	}
}

func historyBytes(all []*historypb.History) (size int) {
	for _, history := range all {
		size += proto.Size(history)
	}
	return size
}

// shownText is what a reader displays that drops a call's deltas on a retry.
func shownText(t *testing.T, events []harness.Event) (shown string) {
	for _, event := range events {
		switch event.Type {
		case harness.TextDelta:
			shown += temporaltest.Data[harness.Delta](t, event).Text
		case harness.ModelRetrying:
			shown = ""
		}
	}
	return shown
}
