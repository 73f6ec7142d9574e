package chaos

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"go.uber.org/zap"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/localhost"
	"github.com/belay/belay/internal/telemetry/logging"
	"github.com/belay/belay/internal/testkit/testenv"
)

// maxHostPause gives a host that has just come back the time to get some work done.
const maxHostPause = 2 * time.Second

// startHost runs "belay serve", and connects the client to it. The host inherits only PATH.
func (t *trial) startHost(program string) {
	home := filepath.Join(t.dir, "home")
	require.NoError(t, os.Mkdir(home, 0o700))
	notify := "notify:\n"
	for _, route := range routes {
		notify += fmt.Sprintf("  - {type: webhook, url_env: %s, idempotent: %t}\n", route.ID, route.Idempotent)
	}
	require.NoError(t, os.WriteFile(filepath.Join(home, localhost.SettingsFile), []byte(notify), 0o600))
	// A host prefers the ports that it had last time. Without these it would take the usual ones,
	// for which the hosts of other tests compete.
	free := func() string { return fmt.Sprint("127.0.0.1:", testenv.FreePort(t)) }
	last := localhost.State{TemporalAddress: free(), UIURL: "http://" + free() + "/"}
	require.NoError(t, os.WriteFile(filepath.Join(home, "host.json"), []byte(encode(last)), 0o600))

	host := &process{}
	t.injector.server, t.injector.workers, t.injector.maxPause = host, []*process{host}, maxHostPause
	env := append(t.startFakes(host), "BELAY_HOME="+home, "PATH="+os.Getenv("PATH"))
	t.supervise(host, "host", env, []string{program, "serve"}, func(ctx context.Context, _ io.Reader) bool {
		return await(ctx, func() bool { _, err := localhost.Find(home); return err == nil })
	})
	require.True(t, await(t.ctx, host.up), "the host did not start")

	options, err := localhost.ClientOptions(home)
	require.NoError(t, err)
	options.Logger = logging.Temporal(zap.NewNop())
	t.temporal, err = client.NewLazyClient(options)
	require.NoError(t, err)
	t.Cleanup(t.temporal.Close)
	t.client, err = belay.Connect(t.ctx, belay.Config{Home: home})
	require.NoError(t, err)
	t.Cleanup(func() { _ = t.client.Close() })
}
