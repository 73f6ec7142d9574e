package chaos

import (
	"context"
	"fmt"
	"io"
	"net/http/httptest"
	"path/filepath"
	"strconv"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.uber.org/zap"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/telemetry/logging"
	"github.com/belay/belay/internal/testkit/fakellm"
	"github.com/belay/belay/internal/testkit/storetest"
	"github.com/belay/belay/internal/testkit/temporaltest"
	"github.com/belay/belay/internal/testkit/testenv"
	"github.com/belay/belay/test/chaos/outside"
)

const (
	workers            = 3
	rightKey, wrongKey = fakellm.Key, "sk-wrong-0123456789"
	maxFleetPause      = 60 * time.Millisecond
)

// startCluster starts the servers and the workers, and connects the client. The new
// processes inherit no environment variables.
func (t *trial) startCluster(program string) {
	t.postgres = storetest.StartPair(t)
	database := t.postgres.Database(t)
	address := t.startTemporal()
	var err error
	t.client, err = belay.Connect(t.ctx, belay.Config{Database: t.proxyStore(database, nil), Temporal: t.temporal})
	require.NoError(t, err)
	t.Cleanup(func() { _ = t.client.Close() })
	t.injector.maxPause = maxFleetPause
	require.True(t, await(t.ctx, t.injector.server.up), "the Temporal server did not start")

	for i := range workers {
		worker := &process{settings: workerSettings(0, rightKey)}
		t.injector.workers = append(t.injector.workers, worker)
		env := append(t.startFakes(worker), "TEMPORAL_ADDRESS="+address, "BELAY_DATABASE_URL="+t.proxyStore(database, worker))
		t.supervise(worker, fmt.Sprint("worker-", i), env, []string{program}, printsLine)
	}
	require.True(t, await(t.ctx, func() bool { return t.injector.healthy() == workers }), "the workers did not start")
}

// startFakes starts the providers and the outside world for one worker, and returns the variables
// that lead to them. Each worker has its own, so that a server knows which worker is calling it
// and can inject a fault into that worker.
func (t *trial) startFakes(worker *process) (env []string) {
	llm := fakellm.Start(t, fakellm.Options{Forget: true, AllowViolations: true},
		func(req fakellm.Request) fakellm.Reply { return t.provider.answer(worker, req) })
	t.models = append(t.models, llm)
	world := httptest.NewServer(t.world.Handler(outside.Hooks{
		AfterEffect:   func() { t.injector.reach(worker, AfterEffect) },
		AfterDigest:   func() { t.injector.reach(worker, AfterDigest) },
		AfterNotice:   func() { t.injector.reach(worker, AfterNotice) },
		RefusesNotice: func() bool { return t.injector.reach(worker, AtNotice) == Answer429 },
	}))
	t.Cleanup(world.Close)

	env = append(llm.Env(), "CHAOS_MODELS="+llm.URL, "CHAOS_OUTSIDE="+world.URL, "GMAIL_BASE_URL="+t.mailbox.URL)
	for _, w := range watches {
		env = append(env, w.ID+"="+world.URL+"/digests/"+w.ID)
	}
	for _, route := range routes {
		env = append(env, route.ID+"="+world.URL+"/notices/"+route.ID)
	}
	return env
}

// startTemporal starts a server that keeps its state in a file.
func (t *trial) startTemporal() (address string) {
	port := strconv.Itoa(testenv.FreePort(t))
	address = "127.0.0.1:" + port
	args := append([]string{
		testenv.Program(t, "temporal"), "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", port,
		"--db-filename", filepath.Join(t.dir, "temporal.db"), "--log-level", "error",
		// Only the process is killed, not the machine, so writes need not be synced to
		// disk.
		"--sqlite-pragma", "journal_mode=wal", "--sqlite-pragma", "synchronous=off",
		"--dynamic-config-value", `history.defaultWorkflowTaskTimeout="3s"`,
	}, temporaltest.ServerFlags()...)

	options := client.Options{HostPort: address, Logger: logging.Temporal(zap.NewNop())}
	var err error
	t.temporal, err = client.NewLazyClient(options)
	require.NoError(t, err)
	t.Cleanup(t.temporal.Close)
	t.injector.server = &process{}
	t.supervise(t.injector.server, "temporal", nil, args, func(ctx context.Context, _ io.Reader) bool {
		return await(ctx, func() bool { return serves(ctx, options) })
	})
	return address
}

// serves reports whether Temporal answers. It dials a new connection each time, because
// a connection that has failed waits before it tries again.
func serves(ctx context.Context, options client.Options) bool {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	c, err := client.DialContext(ctx, options)
	if err != nil {
		return false
	}
	defer c.Close()
	_, err = c.CountWorkflow(ctx, &workflowservice.CountWorkflowExecutionsRequest{})
	return err == nil
}

// closed reports whether the workflows of all runs have closed, and those that start them.
func (t *trial) closed() bool {
	open, err := t.temporal.CountWorkflow(t.ctx, &workflowservice.CountWorkflowExecutionsRequest{
		Query: `WorkflowType IN ("belay.Run", "belay.Execute", "belay.Scheduled", "belay.Files") AND ExecutionStatus = "Running"`,
	})
	return err == nil && open.GetCount() == 0
}
