package integration

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/telemetry/logging"
	"github.com/belay/belay/internal/testkit/fakellm"
	"github.com/belay/belay/internal/testkit/temporaltest"
)

func TestAReplyStreamsOnThroughAHeartbeatThatGetsNoAnswer(t *testing.T) {
	t.Parallel()
	for _, want := range []harness.Status{harness.Completed, harness.Cancelled} {
		t.Run(string(want), func(t *testing.T) {
			t.Parallel()
			rest := make(chan struct{})
			llm := fakellm.Start(t, fakellm.Options{}, fakellm.ByRound(fakellm.Reply{Text: []string{"Done."}, Stall: rest}))
			r := temporaltest.New(t, offer(llm, harness.Definition{}))
			r.Worker.Stop()

			var beats atomic.Int64
			dropFirst := func(ctx context.Context, method string, in, out any, conn *grpc.ClientConn, call grpc.UnaryInvoker, options ...grpc.CallOption) error {
				if strings.HasSuffix(method, "/RecordActivityTaskHeartbeat") && len(llm.Requests()) > 0 && beats.Add(1) == 1 {
					<-ctx.Done()
					return status.FromContextError(ctx.Err()).Err()
				}
				return call(ctx, method, in, out, conn, options...)
			}
			temporal, err := client.Dial(client.Options{
				HostPort: temporaltest.Server(t).FrontendHostPort(), Logger: logging.Temporal(zap.NewNop()),
				ConnectionOptions: client.ConnectionOptions{DialOptions: []grpc.DialOption{grpc.WithChainUnaryInterceptor(dropFirst)}},
			})
			require.NoError(t, err)
			t.Cleanup(temporal.Close)
			r.Config.Temporal, r.Options.HeartbeatTimeout = temporal, time.Minute
			c, err := belay.Connect(r.Ctx, r.Config)
			require.NoError(t, err)
			t.Cleanup(func() { _ = c.Close() })
			r.Client = c.AsTenant(r.Tenant)
			r.StartWorker()

			run := r.Begin(request(fakellm.OpenAI))
			eventually(t, "heartbeats after the lost one", func() bool { return beats.Load() > 3 })
			if want == harness.Cancelled {
				require.NoError(t, run.Cancel(r.Ctx))
			} else {
				close(rest)
			}
			require.Equal(t, want, r.Result(run).Status)
			require.Len(t, llm.Requests(), 1)
		})
	}
}
