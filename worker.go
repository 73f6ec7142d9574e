package belay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.temporal.io/sdk/worker"

	"github.com/belay/belay/activities"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/telemetry"
	"github.com/belay/belay/model"
	"github.com/belay/belay/model/endpoint"
	"github.com/belay/belay/presets"
	"github.com/belay/belay/workflows"
)

const (
	localHeartbeatTimeout = 5 * time.Second
	fleetHeartbeatTimeout = 30 * time.Second
	// heartbeatThrottle is how long a cancellation may take to reach an activity.
	heartbeatThrottle = 500 * time.Millisecond
	// stickyTimeout is how long a workflow task waits for a worker that has died.
	stickyTimeout           = 2 * time.Second
	defaultMaxHistoryEvents = 2000
)

// WorkerOptions configures a [Worker]. With the zero value it runs the presets.
type WorkerOptions struct {
	// Harnesses are added to the presets, or replace those with the same IDs.
	Harnesses []harness.Definition
	// Drivers are added to the shipped ones.
	Drivers []workflows.Driver
	// Functions and Builders are the Go code that graphs can name.
	Functions map[string]graph.Function
	Builders  map[string]graph.Builder
	// Endpoints adds model servers by name, or changes the settings of built-in
	// providers, as "providers" does in a settings file. Other built-in providers
	// read their addresses and keys from the environment.
	Endpoints map[string]endpoint.Config
	// Providers adds providers written in Go, by the names that their models start
	// with. One that has the name of a built-in provider replaces it, and a nil
	// value removes it.
	Providers map[string]model.Provider

	// Grants and Policies bind every run on this worker, whatever its harness says.
	Grants   harness.Grants
	Policies []approvals.Policy

	// Confinement, if set, limits what requests can do with this machine. Without
	// it they are trusted as its own user is.
	Confinement *Confinement
	// RequestsPerMinute limits the calls to each provider named, by all workers on
	// the store together. A call over the limit waits its turn, holding nothing.
	RequestsPerMinute map[string]int

	// AllowManifests lets clients send a [Request.Definition]. That can name
	// whatever Catalog approves, which by default includes starting programs.
	AllowManifests bool
	// Catalog defaults to [presets.Catalog].
	Catalog *harness.Catalog

	// Watches says what watches may read and use on this worker.
	Watches WatchOptions

	// Retention, if set, has an hourly Temporal Schedule remove the runs of every
	// tenant that finished this long ago; see [Client.Prune]. Give all the workers
	// of a task queue the same. The default keeps runs for ever.
	Retention time.Duration

	// StateDir is where commands that outlive the worker keep their output. The
	// default is BELAY_HOME.
	StateDir string
	// HeartbeatTimeout is how long after a worker dies its work is taken up again.
	// The default is 5 seconds on the local host, and otherwise 30.
	HeartbeatTimeout time.Duration
	// MaxHistoryEvents is the length of history at which a run continues as new.
	// The default is 2,000: about 160 rounds.
	MaxHistoryEvents int
	// Private keeps previews, summaries and error text with user content out of
	// Temporal's history, and so refuses a driver's [workflows.Run.Read]. Set it on
	// all the workers of a task queue.
	Private bool
	// Spans, if set, gets OpenTelemetry spans, which hold no content. The worker
	// flushes them when it stops, and leaves the exporter open.
	Spans sdktrace.SpanExporter

	// Temporal tunes the underlying worker: its concurrency, interceptors and so
	// on. Its WorkerStopTimeout is how long a stopping worker lets calls finish
	// before it hands them over.
	Temporal worker.Options
}

// Worker executes the runs on its client's task queue. Stopping or killing it
// loses nothing: any other worker on the queue, or the next one, goes on with them.
type Worker struct {
	client     *Client
	options    WorkerOptions
	activities *activities.Activities

	// stop is set by Start.
	stop func()
	// fatal receives the error of a worker that cannot go on.
	fatal chan error
}

// NewWorker checks the harnesses and returns a worker that has not started.
func NewWorker(c *Client, options WorkerOptions) (*Worker, error) {
	if c.home != "" && c.taskQueue == DefaultTaskQueue && len(options.Harnesses)+len(options.Drivers)+len(options.Functions)+len(options.Builders) > 0 {
		return nil, errors.New("the local host's own worker cannot run these harnesses: give them a queue of their own in Config.TaskQueue")
	}
	config := activities.Config{
		Store: c.store, Logger: c.logger, Harnesses: map[string]harness.Definition{},
		Catalog: *cmp.Or(options.Catalog, new(presets.Catalog())), AllowManifests: options.AllowManifests,
		Grants: options.Grants, Policies: options.Policies,
		HeartbeatTimeout: cmp.Or(options.HeartbeatTimeout, fleetHeartbeatTimeout),
		MaxHistoryEvents: cmp.Or(options.MaxHistoryEvents, defaultMaxHistoryEvents), Private: options.Private,
		TaskQueue: c.taskQueue, RequestsPerMinute: maps.Clone(options.RequestsPerMinute), Retention: options.Retention,
	}
	config.Functions, config.Builders = options.Functions, options.Builders
	if err := configureModels(&config, options); err != nil {
		return nil, err
	}
	if c.home != "" {
		config.HeartbeatTimeout = cmp.Or(options.HeartbeatTimeout, localHeartbeatTimeout)
	}
	if config.HeartbeatTimeout < time.Second {
		return nil, errors.New("HeartbeatTimeout must be at least a second")
	}
	if config.Retention < 0 {
		return nil, fmt.Errorf("the retention is %s: it cannot be negative", config.Retention)
	}

	for _, def := range options.Harnesses {
		if _, err := def.Describe(); err != nil {
			return nil, err
		}
		if _, taken := config.Harnesses[def.ID]; taken {
			return nil, fmt.Errorf("there are two harnesses with the ID %q", def.ID)
		}
		config.Harnesses[def.ID] = def
	}
	for _, preset := range config.Catalog.Bases {
		if _, replaced := config.Harnesses[preset.ID]; !replaced && options.Confinement == nil {
			config.Harnesses[preset.ID] = preset
		}
	}

	for provider, limit := range config.RequestsPerMinute {
		if config.Providers[provider] == nil || limit < 1 {
			return nil, fmt.Errorf("requests per minute of %q: name one of the worker's providers, and a limit of at least 1", provider)
		}
	}

	var err error
	if config.Confinement, err = options.Confinement.settle(); err != nil {
		return nil, err
	}
	if config.StateDir, err = findHome(cmp.Or(options.StateDir, c.home)); err != nil {
		return nil, err
	}
	if config.Telemetry, err = telemetry.New(options.Spans, c.meters); err != nil {
		return nil, err
	}
	return &Worker{client: c, options: options, activities: activities.New(config), stop: func() {}, fatal: make(chan error, 1)}, nil
}

// Register registers Belay's workflows and activities with a Temporal test
// environment, in place of [Worker.Start].
func (w *Worker) Register(r worker.Registry) error {
	w.activities.Register(r)
	w.activities.RegisterWatches(r, w.watchEngine())
	return workflows.Register(r, w.options.Drivers...)
}

// Start starts the worker in the background. It can be called once.
func (w *Worker) Start() error {
	options := w.options.Temporal
	options.MaxHeartbeatThrottleInterval = cmp.Or(options.MaxHeartbeatThrottleInterval, heartbeatThrottle)
	options.StickyScheduleToStartTimeout = cmp.Or(options.StickyScheduleToStartTimeout, stickyTimeout)
	options.Interceptors = append(slices.Clip(options.Interceptors), &onePayload{})
	options.OnFatalError = func(err error) {
		select {
		case w.fatal <- err:
		default:
		}
	}
	temporal := worker.New(w.client.temporal, w.client.taskQueue, options)
	if err := cmp.Or(w.client.reachable(), w.Register(temporal)); err != nil {
		return err
	}
	pollers := []worker.Worker{temporal}
	options.DisableWorkflowWorker = true
	for _, queue := range w.activities.WorkspaceQueues() {
		holder := worker.New(w.client.temporal, queue, options)
		w.activities.Register(holder)
		pollers = append(pollers, holder)
	}
	stopPushes, err := w.servePushes()
	if err != nil {
		return err
	}

	ctx, cancel := context.WithCancel(context.Background())
	var background sync.WaitGroup
	w.stop = sync.OnceFunc(func() {
		cancel()
		stopPushes()
		for _, poller := range pollers {
			background.Go(poller.Stop)
		}
		background.Wait()
	})
	if err := w.poll(ctx, pollers, &background); err != nil {
		w.stop()
		return fmt.Errorf("start the worker: %w", err)
	}
	return nil
}

// poll starts the pollers, and the chores that go on beside them until ctx is done.
func (w *Worker) poll(ctx context.Context, pollers []worker.Worker, background *sync.WaitGroup) error {
	if err := w.client.adoptNamespace(ctx); err != nil {
		return err
	}
	w.activities.ProbeSearchAttributes(ctx, w.client.temporal)
	for _, poller := range pollers {
		if err := poller.Start(); err != nil {
			return err
		}
	}
	// An idle local host should not keep writing to its disk.
	reportPresence := w.client.home == "" || w.options.Confinement != nil
	return w.activities.RunBackground(ctx, w.client.temporal, w.client.namespace, background, reportPresence)
}

// Stop stops the worker. Its runs are interrupted, never cancelled.
func (w *Worker) Stop() {
	w.stop()
	w.activities.Close()
}

// Run starts the worker, and stops it when ctx is done or it cannot go on.
func (w *Worker) Run(ctx context.Context) error {
	defer w.Stop()
	if err := w.Start(); err != nil {
		return err
	}
	return w.Wait(ctx)
}

// Wait returns nil when ctx is done, or the error of a started worker that cannot
// go on. It does not stop the worker.
func (w *Worker) Wait(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return nil
	case err := <-w.fatal:
		return err
	}
}
