// Package runenv works out the environment in which a run's steps execute on a
// worker: its harness definition, grants, policies, models and bound abilities.
//
// [Worker.Bind] is the entry point. It resolves the run's [Setup] from the store,
// binds the abilities, and keeps the result in memory for the run's later steps.
package runenv

import (
	"context"
	"io"
	"sync/atomic"
	"time"

	"go.temporal.io/api/workflowservice/v1"
	"go.uber.org/zap"

	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/config/environ"
	"github.com/belay/belay/internal/providers"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/telemetry"
	"github.com/belay/belay/model"
)

// Config is what a worker gives its activities. belay.WorkerOptions documents the
// fields and supplies their defaults.
type Config struct {
	Store     *store.Store
	Logger    *zap.Logger
	Telemetry *telemetry.Recorder
	TaskQueue string

	Harnesses      map[string]harness.Definition
	Catalog        harness.Catalog
	AllowManifests bool
	Providers      map[string]model.Provider
	DefaultModel   func(context.Context) (providers.Choice, error)
	Price          func(name string) *budgets.Price
	// RunProviders, if set, gives each run providers with the run's own addresses and keys.
	RunProviders *providers.Pool
	Environments environ.Folder

	SecretVariables   []string
	Grants            harness.Grants
	Policies          []approvals.Policy
	Confinement       *Confinement
	RequestsPerMinute map[string]int
	Quotas            budgets.Quotas
	Drivers           []string
	Functions         map[string]graph.Function
	Builders          map[string]graph.Builder

	StateDir          string
	HeartbeatTimeout  time.Duration
	HeartbeatInterval time.Duration
	MaxHistoryEvents  int
	Private           bool
	Retention         time.Duration
	MaxPause          time.Duration
	// InFleet is set if the worker's settings belong to an operator, and other workers
	// may have different ones.
	InFleet bool
	// Self is what the worker tells the store about itself.
	Self store.Worker
}

// Worker is the state that all the activities of one worker share.
type Worker struct {
	Config
	Steps *step.Runner
	// HasSearchAttributes reports whether the Temporal namespace has Belay's search
	// attributes.
	HasSearchAttributes atomic.Bool
	// Temporal holds the worker's connection once it has started. A test environment has none.
	Temporal atomic.Pointer[workflowservice.WorkflowServiceClient]

	runs      *pool[runKey, *Env]
	resources *pool[resourceKey, io.Closer]
}

// NewWorker returns a worker's state. Close it when the worker has stopped.
func NewWorker(config Config) *Worker {
	return &Worker{
		Config: config,
		Steps: step.NewRunner(step.Config{
			Store: config.Store, Logger: config.Logger, HeartbeatTimeout: config.HeartbeatTimeout, Private: config.Private,
			HeartbeatInterval: config.HeartbeatInterval, MaxPause: config.MaxPause,
		}),
		runs:      newPool[runKey, *Env](config.Logger),
		resources: newPool[resourceKey, io.Closer](config.Logger),
	}
}

// AbsenceLimit returns how long a worker may be away for a restart or a deploy. After that,
// runs no longer count on its return.
func (w *Worker) AbsenceLimit() time.Duration { return 20 * w.HeartbeatTimeout }

// Close hands over the effects that are still running, and closes every binding.
func (w *Worker) Close() {
	w.Steps.Interrupt()
	w.runs.close()
	w.resources.close()
	w.Telemetry.Close()
}
