package belay

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.temporal.io/sdk/worker"

	"github.com/belay/belay/activities"
	"github.com/belay/belay/internal/notify"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/workflows"
)

const (
	localHeartbeatTimeout    = 5 * time.Second
	clusterHeartbeatTimeout  = 30 * time.Second
	clusterHeartbeatInterval = 5 * time.Second
	// heartbeatThrottle is the longest time for which the Temporal SDK holds a heartbeat back.
	heartbeatThrottle = 500 * time.Millisecond
	// stickyTimeout is how long a workflow task waits for the worker that last ran its
	// workflow, which may have died, before another worker may take it.
	stickyTimeout           = 2 * time.Second
	defaultMaxHistoryEvents = 2000
)

// Worker executes the runs on its client's task queue. Stopping or killing it loses
// nothing: any other worker on the queue, or the next one to start, continues its
// runs.
type Worker struct {
	client     *Client
	options    WorkerOptions
	activities *activities.Activities
	notifier   *notify.Notifier

	// started is set once a Temporal worker has started the worker's plugin.
	started atomic.Bool
	// stop is set by Start.
	stop func()
	// fatal receives the first fatal error of a Temporal worker.
	fatal chan error
}

// NewWorker validates the options and returns a worker that has not started.
func NewWorker(c *Client, options WorkerOptions) (*Worker, error) {
	if c.home != "" && c.taskQueue == DefaultTaskQueue && len(options.Harnesses)+len(options.Drivers)+len(options.Functions)+len(options.Builders) > 0 {
		return nil, errors.New("the local host's own worker cannot run these harnesses: give them a queue of their own in Config.TaskQueue")
	}
	config, err := activitiesConfig(c, options)
	if err != nil {
		return nil, err
	}
	notifier := &notify.Notifier{Store: c.store, Logger: c.logger, ConsoleURL: options.ConsoleURL, Lease: config.HeartbeatTimeout, Now: store.Now}
	if err := notifier.SetRoutes(options.Notify); err != nil {
		return nil, err
	}
	return &Worker{client: c, options: options, activities: activities.New(config), notifier: notifier, stop: func() {}, fatal: make(chan error, 1)}, nil
}

// Register registers Belay's workflows and activities with a Temporal test environment,
// in place of [Worker.Start]. For a real Temporal worker, use [Worker.Plugin].
func (w *Worker) Register(r worker.Registry) error { return w.register(r, r) }

func (w *Worker) register(forWorkflows worker.WorkflowRegistry, forActivities worker.ActivityRegistry) error {
	w.activities.Register(forActivities)
	w.activities.RegisterWatches(forActivities, w.watchEngine())
	w.registerExecute(forActivities)
	return workflows.Register(forWorkflows, w.options.Drivers...)
}

// Start starts the worker in the background. It can be called once.
func (w *Worker) Start() error {
	options := w.options.Temporal
	options.Plugins = append(slices.Clip(options.Plugins), w.Plugin())
	options.OnFatalError = func(err error) {
		select {
		case w.fatal <- err:
		default:
		}
	}
	temporal := worker.New(w.client.temporal, w.client.taskQueue, options)
	w.stop = sync.OnceFunc(temporal.Stop)
	err := temporal.Start()
	if err != nil {
		w.stop()
	}
	return err
}

// startPolling calls startPollers, and starts the background maintenance that runs until
// ctx is done.
func (w *Worker) startPolling(ctx context.Context, background *sync.WaitGroup, startPollers func() error) error {
	if err := w.client.adoptNamespace(ctx); err != nil {
		return err
	}
	if err := w.client.store.PutQueuePrivacy(ctx, w.client.taskQueue, w.options.Private); err != nil {
		return err
	}
	if len(w.options.Notify) > 0 {
		w.client.store.Observe(w.notifier.Record)
		background.Go(func() { w.notifier.Run(ctx) })
	}
	w.activities.UseTemporal(w.client.temporal)
	w.activities.ProbeSearchAttributes(ctx, w.client.temporal)
	if err := startPollers(); err != nil {
		return err
	}
	background.Go(func() { w.monitorWatches(ctx) })
	// An idle local host should not keep writing to its disk.
	reportPresence := w.client.home == "" || w.options.Confinement != nil
	return w.activities.RunBackground(ctx, w.client.temporal, w.client.namespace, background, reportPresence)
}

// Stop stops the worker. Its runs are not cancelled, and continue when a worker is
// next available. Stop returns once it has handed the unfinished calls back to
// Temporal, or has tried to for six seconds.
func (w *Worker) Stop() {
	w.stop()
	w.activities.Close()
}

// Run starts the worker, and stops it when ctx is done or it has a fatal error.
func (w *Worker) Run(ctx context.Context) error {
	defer w.Stop()
	if err := w.Start(); err != nil {
		return err
	}
	return w.Wait(ctx)
}

// Wait blocks until a started worker has a fatal error, and returns that error. It
// returns nil when ctx is done. It does not stop the worker.
func (w *Worker) Wait(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return nil
	case err := <-w.fatal:
		return err
	}
}
