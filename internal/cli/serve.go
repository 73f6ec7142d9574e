package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"
	"go.temporal.io/sdk/client"
	"go.uber.org/zap"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/exit"
	"github.com/belay/belay/internal/cli/hostweb"
	"github.com/belay/belay/internal/cli/settings"
	"github.com/belay/belay/internal/cli/usage"
	"github.com/belay/belay/internal/localhost"
	"github.com/belay/belay/internal/telemetry/logging"
	"github.com/belay/belay/watch"
)

// ServeFunc runs a local host until ctx is done or the host stops.
type ServeFunc func(ctx context.Context, h Host) error

// Host describes the local host that a [ServeFunc] must run.
type Host struct {
	Home       string
	Logger     *zap.Logger
	Background bool
	// Worker starts the host's worker, with the host's client options. It passes mount the handler of
	// the API and the console.
	Worker func(ctx context.Context, options client.Options, mount func(http.Handler)) (stop func(), err error)
}

func serveCommand(a *app.App, serve ServeFunc) *cobra.Command {
	var background bool
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the local host in the foreground",
		Long: `Run the local host in the foreground: Temporal, its UI, a worker and the console.
You seldom need this: the first command that needs a host starts one.`,
		Args: usage.Takes(""),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if !app.UsesLocalHost() {
				return app.ErrNoLocalHost
			}
			home, err := localhost.Home()
			if err != nil {
				return err
			}
			logger, err := logging.New(a.Screen, zap.InfoLevel)
			if err != nil {
				return exit.Usage(err)
			}
			return serve(cmd.Context(), Host{
				Home: home, Logger: logger, Background: background,
				Worker: func(ctx context.Context, options client.Options, mount func(http.Handler)) (func(), error) {
					return startWorker(ctx, home, logger, options, mount)
				},
			})
		},
	}
	cmd.Flags().BoolVar(&background, "background", false, "exit when idle, and let commands replace this host")
	cmd.Flags().Lookup("background").Hidden = true
	return cmd
}

func startWorker(ctx context.Context, home string, logger *zap.Logger, options client.Options, mount func(http.Handler)) (stop func(), err error) {
	file, err := settings.Read(filepath.Join(home, localhost.SettingsFile))
	if err != nil {
		return nil, err
	}
	host, err := localhost.Published(home)
	if err != nil {
		return nil, err
	}
	temporal, err := client.DialContext(ctx, options)
	if err != nil {
		return nil, fmt.Errorf("connect the worker: %w", err)
	}
	c, err := belay.Connect(ctx, belay.Config{Home: home, Temporal: temporal, Logger: logger})
	if err != nil {
		temporal.Close()
		return nil, err
	}
	disconnect := func() error {
		defer temporal.Close()
		return c.Close()
	}
	web, err := hostweb.Handler(c, host, logger)
	if err != nil {
		return nil, errors.Join(err, disconnect())
	}
	// Manifests are safe here: only the home's owner can reach this worker, and they can
	// already run any program.
	worker, err := belay.NewWorker(c, belay.WorkerOptions{
		AllowManifests: true,
		Endpoints:      file.Providers,
		Retention:      time.Duration(file.Retention),
		Watches:        belay.WatchOptions{Access: watch.Access{All: true}, GmailPush: file.Watches.GmailPush, ListenForWebhooks: file.Watches.Webhooks.Listen},
		Notify:         file.Routes,
		Quotas:         file.Quotas,
		ConsoleURL:     host.WebURL() + host.ConsoleBase(),
	})
	if err == nil {
		err = worker.Start()
	}
	if err != nil {
		return nil, errors.Join(err, disconnect())
	}
	mount(web)
	return func() {
		worker.Stop()
		if err := disconnect(); err != nil {
			logger.Warn("could not close the store", zap.Error(err))
		}
	}, nil
}
