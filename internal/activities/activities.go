// Package activities does all of a run's I/O: model calls, tool calls and writes
// to the store. A belay.Worker sets it up; programs have no need to import it.
//
// Every activity may run again at any point. Each finds in the store what an
// earlier attempt completed, and returns that.
package activities

import (
	"context"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/worker"
	"go.uber.org/zap"

	"github.com/belay/belay/approvals"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/providers"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/telemetry"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// Config is what a worker gives its activities. belay.WorkerOptions documents
// the fields and supplies their defaults.
type Config struct {
	Store     *store.Store
	Logger    *zap.Logger
	Telemetry *telemetry.Recorder
	TaskQueue string

	Harnesses         map[string]harness.Definition
	Catalog           harness.Catalog
	AllowManifests    bool
	Providers         map[string]model.Provider
	DefaultModel      func(context.Context) (providers.Choice, error)
	Price             func(model string) *budgets.Price
	SecretVariables   []string
	Grants            harness.Grants
	Policies          []approvals.Policy
	Confinement       *Confinement
	RequestsPerMinute map[string]int
	Functions         map[string]graph.Function
	Builders          map[string]graph.Builder

	StateDir         string
	HeartbeatTimeout time.Duration
	MaxHistoryEvents int
	Private          bool
	Retention        time.Duration
}

// Activities is the activities of one worker.
type Activities struct {
	config Config
	store  *store.Store

	bindings *pool[bindingKey, *bound]
	shared   *pool[sessionKey, io.Closer]

	// closing ends when the worker stops.
	closing  context.Context
	stop     context.CancelFunc
	attempts atomic.Int64
	// indexed says that the namespace has Belay's search attributes.
	indexed atomic.Bool
}

// New returns a worker's activities. Close them when the worker has stopped.
func New(config Config) *Activities {
	if config.Confinement != nil {
		config.Policies = append(slices.Clip(config.Policies), config.Confinement)
	}
	a := &Activities{
		config:   config,
		store:    config.Store,
		bindings: newPool[bindingKey, *bound](config.Logger),
		shared:   newPool[sessionKey, io.Closer](config.Logger),
	}
	a.closing, a.stop = context.WithCancel(context.Background())
	return a
}

// Register registers the activities.
func (a *Activities) Register(r worker.ActivityRegistry) {
	register(a, r, wire.Begin, (*op).begin)
	register(a, r, wire.CallModel, (*op).callModel)
	register(a, r, wire.CallTool, (*op).callTool)
	register(a, r, wire.EndTurn, (*op).endTurn)
	register(a, r, wire.JudgeLast, (*op).judgeLastWord)
	register(a, r, wire.Append, (*op).appendNote)
	register(a, r, wire.TakeInput, (*op).takeInput)
	register(a, r, wire.Ask, (*op).askForDriver)
	register(a, r, wire.StartChild, (*op).startChild)
	register(a, r, wire.JoinChild, (*op).joinChild)
	register(a, r, wire.Read, (*op).read)
	register(a, r, wire.Budget, (*op).budget)
	register(a, r, wire.History, (*op).history)
	register(a, r, wire.Receive, (*op).receive)
	register(a, r, wire.Withdraw, (*op).withdrawStep)
	register(a, r, wire.Finish, (*op).finish)
	a.registerGraphs(r)
	r.RegisterActivityWithOptions(a.prune, activity.RegisterOptions{Name: wire.Sweep})
	register(a, r, wire.Ping, (*op).ping)
}

// handoverGrace is how long a stopping worker waits for interrupted attempts to
// record where they stand.
const handoverGrace = 2 * time.Second

// Close hands over the effects that are still running, and closes every binding.
func (a *Activities) Close() {
	a.stop()
	for deadline := time.Now().Add(handoverGrace); a.attempts.Load() > 0 && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
	a.bindings.close()
	a.shared.close()
	a.config.Telemetry.Close()
}
