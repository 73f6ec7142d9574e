package upgrade

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/testsuite"
	"go.uber.org/zap"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/telemetry/logging"
	"github.com/belay/belay/internal/testkit/fakellm"
	"github.com/belay/belay/internal/testkit/storetest"
	"github.com/belay/belay/internal/testkit/temporaltest"
	"github.com/belay/belay/internal/testkit/testenv"
)

// All the workers have the same state_dir, so each can attach to a command that another has started.
const workerFile = `
harnesses: [coder, team.yaml]
workspace_roots: [work]
state_dir: state
watches: {folders: [secrets]}
heartbeat_timeout: 10s
drain: 1s
`

// fleet is a site that has its own PostgreSQL and Temporal servers.
type fleet struct {
	*site
	temporal client.Client
}

func newFleet(t *testing.T) fleet {
	s := newSite(t)
	ctx, cancel := context.WithTimeout(t.Context(), *patience)
	defer cancel()
	server, err := testsuite.StartDevServer(ctx, testsuite.DevServerOptions{
		ExistingPath: testenv.Program(t, "temporal"), ExtraArgs: temporaltest.ServerFlags(),
		ClientOptions: &client.Options{Logger: logging.Temporal(zap.NewNop())}, LogLevel: "never", Stdout: io.Discard,
	})
	require.NoError(t, err)
	t.Cleanup(func() { _ = server.Stop() })
	t.Cleanup(server.Client().Close)

	s.teamHarness = "pair"
	s.folder("work")
	s.folder("secrets")
	s.write("worker.yaml", workerFile)
	s.env = append(s.env, "BELAY_DATABASE_URL="+storetest.StartPostgres(t).Database(t), "TEMPORAL_ADDRESS="+server.FrontendHostPort())
	return fleet{s, server.Client()}
}

// worker is a running worker. It has its own model server, which so shows the calls that it made.
type worker struct {
	t       *testing.T
	cmd     *exec.Cmd
	address string
	llm     *fakellm.Server
}

// startWorker starts a worker, and waits until it is ready.
func (f fleet) startWorker(name string, of release) *worker {
	f.t.Helper()
	w := &worker{t: f.t, address: fmt.Sprint("127.0.0.1:", testenv.FreePort(f.t)), llm: fakellm.Start(f.t, fakellm.Options{}, f.model.answer)}
	log, err := os.Create(filepath.Join(f.dir, name+".log"))
	require.NoError(f.t, err)
	defer log.Close()
	f.showOnFailure(name + ".log")

	w.cmd = exec.Command(of.worker, "--config", filepath.Join(f.dir, "worker.yaml"), "--listen", w.address)
	w.cmd.Env, w.cmd.Stderr = slices.Concat(f.env, w.llm.Env()), log
	require.NoError(f.t, w.cmd.Start())
	f.t.Cleanup(func() {
		_ = w.cmd.Process.Kill() // It may have ended.
		_ = w.cmd.Wait()
	})
	f.await("the worker "+name, func() bool { return w.get("/readyz") != "" })
	return w
}

// stop sends SIGTERM, and requires a clean exit.
func (w *worker) stop() {
	w.t.Helper()
	require.NoError(w.t, w.cmd.Process.Signal(syscall.SIGTERM))
	require.NoError(w.t, w.cmd.Wait())
}

// get returns the body of a page, or "" unless its status is 200.
func (w *worker) get(path string) string {
	response, err := (&http.Client{Timeout: *patience}).Get("http://" + w.address + path)
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	if body, err := io.ReadAll(response.Body); err == nil && response.StatusCode == http.StatusOK {
		return string(body)
	}
	return ""
}

// tally counts what a worker has done for runs.
type tally struct{ workflowTasks, modelCalls, toolCalls int }

func (w *worker) tally() tally {
	metrics := w.get("/metrics")
	sum := func(name, label string) (total int) {
		for line := range strings.Lines(metrics) {
			if strings.HasPrefix(line, name) && strings.Contains(line, label) {
				n, _ := strconv.Atoi(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]))
				total += n
			}
		}
		return total
	}
	return tally{
		workflowTasks: sum("temporal_workflow_task_execution_latency_seconds_count", `"belay.Run"`),
		modelCalls:    len(w.llm.Requests()),
		toolCalls:     sum("belay_tool_duration_seconds_count", ""),
	}
}

func (t tally) exceeds(before tally) bool {
	return t.workflowTasks > before.workflowTasks && t.modelCalls > before.modelCalls && t.toolCalls > before.toolCalls
}

// served reports whether the worker has made a model call for a script.
func (w *worker) served(script string) bool {
	return slices.ContainsFunc(w.llm.Requests(), func(req fakellm.Request) bool {
		at, _ := turnOf(req)
		return at.script == script
	})
}

// began reports whether a worker ran the first activity of a run, which saves the run's harness.
func (f fleet) began(w *worker, id string) bool {
	workflowID := query[belay.Info](f.site, "show", id).WorkflowID
	for events := f.temporal.GetWorkflowHistory(f.t.Context(), workflowID, "", false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
		event, err := events.Next()
		require.NoError(f.t, err)
		if started := event.GetActivityTaskStartedEventAttributes(); started != nil {
			return strings.HasPrefix(started.GetIdentity(), fmt.Sprint(w.cmd.Process.Pid, "@"))
		}
	}
	return false
}

// deployFindings returns what the doctor says about the differences between workers.
func (f fleet) deployFindings() (findings []string) {
	var report struct {
		Checks []struct{ Check, Status, Detail string }
	}
	output, err := f.run(f.installed.belay, "doctor", "--json") // It exits with 1 while a watch's digests are refused.
	require.NoError(f.t, json.Unmarshal([]byte(output), &report), err)
	for _, c := range report.Checks {
		if c.Check == "deploy" {
			findings = append(findings, c.Status+": "+c.Detail)
		}
	}
	return findings
}

func TestNewWorkersFinishTheWorkOfThoseThatTheyReplace(t *testing.T) {
	f := newFleet(t)
	old := f.startWorker("old", f.earlier)
	begun := f.beginWork("old")
	old.stop()
	f.installed = f.this
	f.startWorker("new", f.this)
	f.finish(begun)

	_, err := f.run(f.earlier.worker, "--config", "worker.yaml", "--listen", old.address)
	assert.ErrorContains(t, err, "upgrade Belay", "an old worker refuses the migrated store")
	_, err = f.run(f.earlier.belay, "list")
	assert.ErrorContains(t, err, "upgrade Belay", "and so does an old client")
}

func TestAnOldAndANewWorkerServeTheSameRuns(t *testing.T) {
	f := newFleet(t)
	old := f.startWorker("old", f.earlier)
	begun := f.beginWork("old")
	f.installed = f.this
	next := f.startWorker("new", f.this)
	oldBefore := old.tally()

	f.env = append(f.env, fakellm.Start(t, fakellm.Options{}, f.model.answer).Env()...) // The doctor calls the model.
	assert.Regexp(t, fmt.Sprintf(`warning: .*an earlier release, or another database, on %d@`, old.cmd.Process.Pid), f.deployFindings())
	f.finish(begun)

	// Temporal chooses the worker of each step. Runs are added until each worker has had every kind
	// of step, and has served a run that the other began.
	runs, oldServedNew, newServedOld := 0, false, false
	f.await("the workers to serve each other's runs", func() bool {
		runs++
		id := fmt.Sprint("shared-", runs)
		f.start(id, "run", "--approve", "all", f.model.learn(id, shell("echo a >> log"), shell("echo b >> log"), shell("echo c >> log"), fakellm.Say("Done.")))
		f.completed(id)
		assert.Equal(t, []string{"a", "b", "c"}, f.effects(id))
		oldServedNew = oldServedNew || old.served(id) && f.began(next, id)
		newServedOld = newServedOld || next.served(id) && f.began(old, id)
		return oldServedNew && newServedOld && old.tally().exceeds(oldBefore) && next.tally().exceeds(tally{})
	})
	t.Logf("the old worker went from %+v to %+v, and the new one did %+v", oldBefore, old.tally(), next.tally())
	assert.Empty(t, f.model.repeated())
}

func TestAnOldWorkerTakesOverFromANewOneThatStopsDuringTheRoll(t *testing.T) {
	f := newFleet(t)
	old := f.startWorker("old", f.earlier)
	f.installed = f.this
	next := f.startWorker("new", f.this)
	begun := f.beginWork("mixed")
	require.Positive(t, next.tally().workflowTasks)
	next.stop()
	f.finish(begun)

	// A query makes a worker replay a history, here one of which each release has written a part.
	old.stop()
	f.startWorker("restarted", f.this)
	list, err := f.temporal.ListWorkflow(t.Context(), &workflowservice.ListWorkflowExecutionsRequest{Query: `WorkflowType = "belay.Run"`})
	require.NoError(t, err)
	require.NotEmpty(t, list.GetExecutions())
	for _, info := range list.GetExecutions() {
		id := info.GetExecution().GetWorkflowId()
		ctx, cancel := context.WithTimeout(t.Context(), *patience)
		_, err := f.temporal.QueryWorkflow(ctx, id, "", client.QueryTypeStackTrace)
		cancel()
		assert.NoError(t, err, id)
	}
}
