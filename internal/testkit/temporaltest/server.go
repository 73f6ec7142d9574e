// Package temporaltest runs Belay on a real Temporal server for tests. It starts the
// server with Temporal's command-line tool, so a test binary need not link the server.
package temporaltest

import (
	"context"
	"io"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/testsuite"
	"go.uber.org/zap"

	"github.com/belay/belay/internal/telemetry/logging"
	"github.com/belay/belay/internal/testkit/leakcheck"
	"github.com/belay/belay/internal/testkit/testenv"
)

// Temporal's default rate limits are meant for a shared cluster, and would make each
// round take 200 ms.
var settings = []string{
	"history.transferProcessorMaxPollRPS=1000",
	"history.timerProcessorMaxPollRPS=1000",
	"history.timerProcessorMaxTimeShift=\"50ms\"",
	"matching.numTaskqueueReadPartitions=1",
	"matching.numTaskqueueWritePartitions=1",
	"frontend.namespaceRPS.visibility=1000",
	"system.enableActivityEagerExecution=true",
}

// ServerFlags returns the flags that tests pass to "temporal server start-dev".
func ServerFlags() []string {
	flags := []string{"--disable-config-env", "--disable-config-file", "--dynamic-config-value", "frontend.enableServerVersionCheck=false"}
	for _, setting := range settings {
		flags = append(flags, "--dynamic-config-value", setting)
	}
	return flags
}

var shared struct {
	once   sync.Once
	server *testsuite.DevServer
	err    error
}

// Main is the TestMain of a package that uses [Rig] or [Server]. It stops the server
// when the tests have run.
func Main(m *testing.M) {
	code := m.Run()
	if shared.server != nil {
		shared.server.Client().Close()
		_ = shared.server.Stop()
	}
	leakcheck.Exit(code)
}

// Server returns the package's Temporal server, starting it at first use.
func Server(t testing.TB) *testsuite.DevServer {
	t.Helper()
	options := testsuite.DevServerOptions{
		ExistingPath:  testenv.Program(t, "temporal"),
		ClientOptions: &client.Options{Logger: logging.Temporal(zap.NewNop())},
		LogLevel:      "never", Stdout: io.Discard,
		ExtraArgs: ServerFlags(),
	}
	shared.once.Do(func() {
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
		defer cancel()
		shared.server, shared.err = testsuite.StartDevServer(ctx, options)
	})
	require.NoError(t, shared.err)
	return shared.server
}
