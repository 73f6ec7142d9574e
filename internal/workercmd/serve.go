package workercmd

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	temporalworker "go.temporal.io/sdk/worker"
	"go.uber.org/zap"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/exec/sandbox"
	"github.com/belay/belay/internal/httpserver"
	"github.com/belay/belay/internal/telemetry"
)

const probeTimeout = 2 * time.Second

// serve runs the worker until ctx is done, and then lets the work in progress finish.
func serve(ctx context.Context, config Config, logger *zap.Logger) error {
	meters, metrics, err := telemetry.Prometheus()
	if err != nil {
		return err
	}
	// ready holds the client while the worker accepts work, and is nil otherwise.
	var ready atomic.Pointer[belay.Client]
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", metrics)
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.Handle("GET /readyz", readiness(ctx, &ready, logger))
	stopListening, err := listen(config.Listen, mux, logger)
	if err != nil {
		return err
	}
	defer stopListening()

	client, err := belay.Connect(ctx, belay.Config{TaskQueue: config.TaskQueue, Logger: logger, Meters: meters})
	if err != nil {
		return err
	}
	defer client.Close()
	options := config.workerOptions()
	if options.Spans, err = telemetry.ExporterFromEnv(ctx, logger); err != nil {
		return err
	}
	if system := sandbox.Probe(); len(config.WorkspaceRoots) > 0 && !system.Complete() {
		logger.Warn("commands are not fully confined", zap.Stringer("sandbox", system), zap.Strings("advice", system.Advice))
	}
	temporalworker.SetStickyWorkflowCacheSize(config.MaxCachedRuns)
	worker, err := belay.NewWorker(client, options)
	if err != nil {
		return err
	}
	defer worker.Stop()
	if err := worker.Start(); err != nil {
		return err
	}
	stopAPI, err := config.serveAPI(client, logger)
	if err != nil {
		return err
	}
	defer stopAPI()
	ready.Store(client)
	logger.Info("the worker is ready", zap.String("task_queue", config.TaskQueue), zap.Strings("workspace_roots", config.WorkspaceRoots))

	err = worker.Wait(ctx)
	ready.Store(nil)
	logger.Info("draining", zap.Stringer("for", config.Drain))
	return err
}

// listen serves HTTP in the background until stop is called.
func listen(address string, handler http.Handler, logger *zap.Logger) (stop func(), err error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w: choose another address", err)
	}
	logger.Info("listening", zap.Stringer("address", listener.Addr()))
	return httpserver.Start(&http.Server{Handler: handler, IdleTimeout: 2 * time.Minute}, listener, 0, logger), nil
}

// readiness handles /readyz. If the store or Temporal does not answer, the cause goes
// only to the log, because it names hosts and accounts and anyone can call /readyz.
func readiness(serving context.Context, ready *atomic.Pointer[belay.Client], logger *zap.Logger) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), probeTimeout)
		defer cancel()
		client := ready.Load()
		if client == nil || serving.Err() != nil {
			http.Error(w, "starting or draining", http.StatusServiceUnavailable)
		} else if err := client.Ping(ctx); err != nil {
			logger.Warn("not ready", zap.Error(err))
			http.Error(w, "the store or Temporal cannot be used", http.StatusServiceUnavailable)
		} else {
			fmt.Fprintln(w, "ok")
		}
	}
}
