package belay

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.temporal.io/sdk/worker"

	"github.com/belay/belay/activities"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/config/fielderr"
	"github.com/belay/belay/internal/graphs/drivername"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/telemetry"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
	"github.com/belay/belay/model/endpoint"
	"github.com/belay/belay/presets"
	"github.com/belay/belay/watch"
	"github.com/belay/belay/workflows"
)

// WorkerOptions configures a [Worker]. With the zero value it runs the presets.
type WorkerOptions struct {
	// Harnesses are added to the presets, or replace those with the same IDs.
	Harnesses []harness.Definition
	// Drivers are added to the built-in drivers.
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

	// Grants and Policies apply to every run on this worker, in addition to those of
	// its harness.
	Grants   harness.Grants
	Policies []approvals.Policy

	// Confinement, if set, limits what requests can do with this machine. Without it,
	// a request is trusted as much as the user who started the worker.
	Confinement *Confinement
	// RequestsPerMinute limits the model calls to each named provider. All workers
	// that share the store count towards one limit. A call over the limit waits, and
	// takes no worker slot while it does. Tenants whose calls wait are served in turn.
	RequestsPerMinute map[string]int
	// Quotas limit what tenants and users may spend, in all the runs of the store. Set the same
	// quotas on all the workers that share it.
	Quotas budgets.Quotas

	// AllowManifests lets clients send a [Request.Definition]. Such a definition can
	// use anything in Catalog, which by default includes starting programs.
	AllowManifests bool
	// Catalog lists the abilities and presets that a definition from a client may
	// name. The default is [presets.Catalog].
	Catalog *harness.Catalog

	// Watches says what watches may read and use on this worker.
	Watches WatchOptions

	// Notify lists where to send notices when a run waits for a person, pauses or finishes. Set the
	// same routes on all the workers that share a store.
	Notify []watch.NoticeRoute
	// ConsoleURL, if set, is the address of the console, to which notices link.
	ConsoleURL string
	// Retention, if set, removes the runs of every tenant that finished longer ago
	// than this; see [Client.Prune]. A Temporal Schedule starts the clean-up every
	// hour. Any worker may run it, and uses its own value, so set the same value on
	// all the workers of a task queue. The default keeps runs for ever.
	Retention time.Duration

	// StateDir is where commands that outlive the worker keep their output. The
	// default is BELAY_HOME.
	StateDir string
	// HeartbeatTimeout is how long Temporal waits, after a worker dies, before it
	// gives that worker's activities to another. The default is 5 seconds on the local
	// host, and 30 seconds elsewhere.
	HeartbeatTimeout time.Duration
	// HeartbeatInterval is the time between the heartbeats of a running call, which Temporal Cloud
	// bills. It is kept to at most a third of HeartbeatTimeout. [Run.Cancel] does not wait for it, but
	// a timeout or a cancel from the Temporal UI can. The default is 5 seconds with a PostgreSQL
	// store, and a quarter of a second otherwise.
	HeartbeatInterval time.Duration
	// MaxPause is the default of [Request.MaxPause], and its own default is 24 hours.
	MaxPause time.Duration
	// MaxHistoryEvents is the length of Temporal history at which a run's workflow
	// continues as new. The default is 2,000, which is about 160 rounds.
	MaxHistoryEvents int
	// Private keeps user content out of Temporal's history: previews, summaries and
	// the text of errors. A driver's [workflows.Run.Read] then fails, because it would
	// record a text. Set it on all the workers of a task queue.
	Private bool
	// Spans, if set, gets OpenTelemetry spans, which hold no content. The worker
	// flushes them when it stops, and leaves the exporter open.
	Spans sdktrace.SpanExporter

	// Temporal configures the underlying Temporal worker, such as its concurrency and
	// interceptors. Its WorkerStopTimeout is how long a stopping worker lets calls
	// finish before it leaves them to another worker.
	Temporal worker.Options
}

// activitiesConfig validates a worker's options and applies their defaults.
func activitiesConfig(c *Client, options WorkerOptions) (config activities.Config, err error) {
	heartbeatTimeout := clusterHeartbeatTimeout
	if c.home != "" {
		heartbeatTimeout = localHeartbeatTimeout
	}
	var heartbeatInterval time.Duration // Zero is the shortest interval.
	if c.store.IsShared() {
		heartbeatInterval = clusterHeartbeatInterval
	}
	config = activities.Config{
		Store: c.store, Logger: c.logger, Functions: options.Functions, Builders: options.Builders,
		Catalog: *cmp.Or(options.Catalog, new(presets.Catalog())), AllowManifests: options.AllowManifests,
		Grants: options.Grants, Policies: options.Policies,
		HeartbeatTimeout: cmp.Or(options.HeartbeatTimeout, heartbeatTimeout), HeartbeatInterval: cmp.Or(options.HeartbeatInterval, heartbeatInterval),
		MaxHistoryEvents: cmp.Or(options.MaxHistoryEvents, defaultMaxHistoryEvents), Private: options.Private,
		TaskQueue: c.taskQueue, RequestsPerMinute: maps.Clone(options.RequestsPerMinute), Retention: options.Retention,
		MaxPause: options.MaxPause, InFleet: options.Confinement != nil || c.store.IsShared(), Environments: c.environments,
		Quotas: slices.Clone(options.Quotas),
	}
	if config.HeartbeatTimeout < time.Second {
		return config, errors.New("HeartbeatTimeout must be at least a second")
	}
	if err := config.Quotas.Validate(); err != nil {
		return config, fielderr.At(err, "quotas")
	}
	if config.Retention < 0 {
		return config, fmt.Errorf("the retention is %s: it cannot be negative", config.Retention)
	}
	if err := runid.CheckWorkflowID(wire.ScheduledID(wire.PruneSchedule(c.taskQueue))); err != nil && config.Retention > 0 {
		return config, fmt.Errorf("the task queue's name is too long for the removal of old runs: %w", err)
	}
	for _, driver := range options.Drivers {
		config.Drivers = append(config.Drivers, drivername.WithVersion(driver.Name, driver.Version))
	}
	if err := configureModels(&config, c.home, options); err != nil {
		return config, err
	}
	if config.Harnesses, err = harnessesByID(options, config.Catalog); err != nil {
		return config, err
	}
	config.Self = workerRecord(config, options)
	if config.Confinement, err = options.Confinement.parse(); err != nil {
		return config, err
	}
	if config.StateDir, err = findHome(cmp.Or(options.StateDir, c.home)); err != nil {
		return config, err
	}
	config.Telemetry, err = telemetry.New(options.Spans, c.meters)
	return config, err
}

// harnessesByID returns the harnesses that a worker runs: those in its options and,
// unless it is confined, the catalog's presets.
func harnessesByID(options WorkerOptions, catalog harness.Catalog) (map[string]harness.Definition, error) {
	harnesses := map[string]harness.Definition{}
	for _, def := range options.Harnesses {
		if _, err := def.Describe(); err != nil {
			return nil, err
		}
		if def.Driver.Name == drivername.Graph {
			if _, err := graph.Parse("driver.options of harness "+def.ID, def.Driver.Options); err != nil {
				return nil, err
			}
		}
		if _, taken := harnesses[def.ID]; taken {
			return nil, fmt.Errorf("there are two harnesses with the ID %q", def.ID)
		}
		harnesses[def.ID] = def
	}
	for _, preset := range catalog.Bases {
		if _, replaced := harnesses[preset.ID]; !replaced && options.Confinement == nil {
			harnesses[preset.ID] = preset
		}
	}
	return harnesses, nil
}
