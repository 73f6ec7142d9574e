package fleet_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/belay/belay"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/telemetry/logging"
	"github.com/belay/belay/internal/testkit/temporaltest"
)

// startDistantWorker starts a worker whose reports of failed activities are slow to reach
// Temporal. exit stops it and cuts its connection, as the end of its process would.
func startDistantWorker(t *testing.T, r *temporaltest.Rig) (exit func()) {
	delay := func(ctx context.Context, method string, in, out any, conn *grpc.ClientConn, call grpc.UnaryInvoker, options ...grpc.CallOption) error {
		if strings.HasSuffix(method, "/RespondActivityTaskFailed") {
			time.Sleep(300 * time.Millisecond)
		}
		return call(ctx, method, in, out, conn, options...)
	}
	temporal, err := client.Dial(client.Options{
		HostPort: temporaltest.Server(t).FrontendHostPort(), Logger: logging.Temporal(zap.NewNop()),
		ConnectionOptions: client.ConnectionOptions{DialOptions: []grpc.DialOption{grpc.WithChainUnaryInterceptor(delay)}},
	})
	require.NoError(t, err)
	t.Cleanup(temporal.Close)
	config := r.Config
	config.Temporal = temporal
	c, err := belay.Connect(r.Ctx, config)
	require.NoError(t, err)
	t.Cleanup(func() { _ = c.Close() })
	worker, err := belay.NewWorker(c, r.Options)
	require.NoError(t, err)
	t.Cleanup(worker.Stop)
	require.NoError(t, worker.Start())
	return func() {
		worker.Stop()
		temporal.Close()
	}
}

func TestAStoppingWorkerHandsEveryCallBackBeforeItExits(t *testing.T) {
	t.Parallel()
	const runs = 4
	untilInterrupted := func(ctx, _ context.Context) { <-ctx.Done() }
	for name, c := range map[string]struct {
		class approvals.Class
		block func(call, test context.Context)
	}{
		"reads":                          {harness.ReadOnly, untilInterrupted},
		"effects":                        {harness.Network, untilInterrupted},
		"calls that ignore interruption": {harness.ReadOnly, func(_, test context.Context) { <-test.Done() }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var started atomic.Int32
			work := harness.NewTool("work", "Work.", c.class, func(ctx context.Context, _ struct{}) (string, error) {
				if started.Add(1) <= runs {
					c.block(ctx, t.Context())
				}
				return "worked", ctx.Err()
			}, harness.Repeatable())
			options := offering(harness.Definition{Abilities: []harness.Ability{work}}, replies(call("work")))
			options.HeartbeatTimeout, options.Temporal.WorkerStopTimeout = time.Hour, 100*time.Millisecond
			r := temporaltest.New(t, options)
			r.Worker.Stop()
			exit := startDistantWorker(t, r)
			var open []*belay.Run
			for range runs {
				open = append(open, r.Begin(belay.Request{Harness: "test", Approve: approvals.AllowAll}))
			}
			eventually(t, "every call runs", func() bool { return started.Load() == runs })

			exit()
			for _, run := range open {
				described, err := r.Temporal.DescribeWorkflowExecution(r.Ctx, info(t, run).WorkflowID, "")
				require.NoError(t, err)
				require.Len(t, described.GetPendingActivities(), 1)
				require.Equal(t, enums.PENDING_ACTIVITY_STATE_SCHEDULED, described.GetPendingActivities()[0].GetState())
			}
			r.StartWorker()
			for _, run := range open {
				assert.Equal(t, []string{"ok"}, outcomes(t, r, run, "work"))
			}
		})
	}
}

func TestACallThatFinishesWithinTheDrainIsNotInterrupted(t *testing.T) {
	t.Parallel()
	var started atomic.Int32
	pay := payTool(func(ctx context.Context) error {
		started.Add(1)
		time.Sleep(time.Second)
		return ctx.Err()
	})
	options := offering(harness.Definition{Abilities: []harness.Ability{pay}}, replies(call("pay")))
	options.Temporal.WorkerStopTimeout = time.Minute
	r := temporaltest.New(t, options)
	run := r.Begin(belay.Request{Harness: "test", Approve: approvals.AllowAll})
	eventually(t, "the call runs", func() bool { return started.Load() == 1 })

	redeploy(r, func(*belay.WorkerOptions) {})
	assert.Equal(t, []string{"ok"}, outcomes(t, r, run, "pay"))
}
