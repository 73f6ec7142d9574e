package temporaltest

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/storetest"
	"github.com/belay/belay/model"
	"github.com/belay/belay/model/script"
)

// testTimeout limits a whole test. It is long enough for a heavily loaded machine.
const testTimeout = 4 * time.Minute

// Rig is what one test needs to execute runs: a client and a worker, with their own
// store, tenant and task queue.
type Rig struct {
	*belay.Client
	// Ctx is cancelled when the test ends, or after testTimeout.
	Ctx      context.Context
	Temporal client.Client
	Config   belay.Config
	Tenant   string
	Options  belay.WorkerOptions
	Worker   *belay.Worker

	t testing.TB
}

// New returns a [Rig] that uses SQLite, with its worker started. The only models
// available are scripts and the providers in options.
func New(t testing.TB, options belay.WorkerOptions) *Rig {
	t.Helper()
	return NewOn(t, storetest.SQLite(t), options)
}

// NewOn is [New] on a given database.
func NewOn(t testing.TB, database string, options belay.WorkerOptions) *Rig {
	t.Helper()
	r := &Rig{Temporal: Server(t).Client(), Tenant: "t" + rand.Text()[:10], Options: options, t: t}
	var cancel context.CancelFunc
	r.Ctx, cancel = context.WithTimeout(t.Context(), testTimeout)
	t.Cleanup(cancel)

	r.Config = belay.Config{Database: database, Temporal: r.Temporal, TaskQueue: r.Tenant}
	c, err := belay.Connect(r.Ctx, r.Config)
	require.NoError(t, err)
	t.Cleanup(func() { _ = c.Close() })
	r.Client = c.AsTenant(r.Tenant)

	r.Options.Providers = map[string]model.Provider{"ollama": nil, "openai": nil, "responses": nil, "anthropic": nil}
	maps.Copy(r.Options.Providers, options.Providers)
	r.Options.StateDir = cmp.Or(options.StateDir, t.TempDir())
	r.Options.HeartbeatTimeout = cmp.Or(options.HeartbeatTimeout, 10*time.Second)
	r.StartWorker()
	return r
}

// StartWorker starts another worker with r.Options, and makes it r.Worker.
func (r *Rig) StartWorker() {
	r.t.Helper()
	w, err := belay.NewWorker(r.Client, r.Options)
	require.NoError(r.t, err)
	require.NoError(r.t, w.Start())
	r.t.Cleanup(w.Stop)
	r.Worker = w
}

// Scripted is the name of the model that [Script] provides.
const Scripted = "scripted/model"

// Script returns providers for a worker, in which the model [Scripted] replies from s.
func Script(s script.Script) map[string]model.Provider {
	return map[string]model.Provider{"scripted": script.New(script.Options{Script: &s})}
}

// Begin starts a run. The model defaults to [Scripted], and the input to a few words.
func (r *Rig) Begin(req belay.Request) *belay.Run {
	r.t.Helper()
	req.Model, req.Input = cmp.Or(req.Model, Scripted), cmp.Or(req.Input, "Do the task.")
	run, err := r.Start(r.Ctx, req)
	require.NoError(r.t, err)
	return run
}

// Result waits for a run to end.
func (r *Rig) Result(run *belay.Run) harness.Result {
	r.t.Helper()
	result, err := run.Result(r.Ctx)
	require.NoError(r.t, err)
	return result
}

// Events waits for a run to end and returns its events, which must have no gap.
func (r *Rig) Events(run *belay.Run) []harness.Event {
	r.t.Helper()
	var events []harness.Event
	for event, err := range run.Events(r.Ctx, 0) {
		require.NoError(r.t, err)
		events = append(events, event)
		require.EqualValues(r.t, len(events), event.Seq)
	}
	return events
}

// Await waits for a run's nth event of a type, counted from 1.
func (r *Rig) Await(run *belay.Run, kind harness.EventType, nth int) harness.Event {
	r.t.Helper()
	var last harness.Event
	for event, err := range run.Events(r.Ctx, 0) {
		require.NoError(r.t, err)
		last = event
		if event.Type == kind {
			nth--
			if nth == 0 {
				return event
			}
		}
	}
	r.t.Fatalf("the run ended without enough %s events: %s", kind, last.Data)
	return last
}

// Data decodes an event's data.
func Data[T any](t testing.TB, event harness.Event) T {
	t.Helper()
	var data T
	require.NoError(t, event.Decode(&data))
	return data
}

// All decodes the data of the events of one type.
func All[T any](t testing.TB, events []harness.Event, kind harness.EventType) []T {
	t.Helper()
	var all []T
	for _, event := range events {
		if event.Type == kind {
			all = append(all, Data[T](t, event))
		}
	}
	return all
}
