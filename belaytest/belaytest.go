// Package belaytest tests harnesses, tools and drivers without a Temporal server or a
// real model. It runs Belay's real workflow, activities and store, using Temporal's
// test environment and a temporary SQLite file. A script supplies the model's replies.
// Start with [New]:
//
//	env := belaytest.New(t, belay.WorkerOptions{Harnesses: []harness.Definition{support}},
//		belaytest.Script(belaytest.Call("refund", `{"order": "42"}`), belaytest.Say("Refunded.")))
//	run := env.Start(belay.Request{Input: "Refund order 42."})
//	run.Await(harness.ApprovalRequested)
//	err := run.Approve(t.Context(), "")
//	result := run.Result()
//
// Besides your own assertions, a test fails if a driver panics, if a driver takes
// different steps when it is replayed at the end of the test, or if a model is sent a
// conversation in which a tool call has no result.
package belaytest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest/internal/cluster"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/model"
	"github.com/belay/belay/model/script"
)

// waitTimeout limits each wait. It is long enough for a heavily loaded machine.
const waitTimeout = 2 * time.Minute

// Env is a worker, a client and a store that belong to one test.
type Env struct {
	// Client starts and finds runs, as it would in a real program. Its methods for
	// watches do not work, because they need a real Temporal server.
	Client *belay.Client

	t         testing.TB
	harnesses []harness.Definition
	cluster   *cluster.Cluster
	store     *store.Store
	// ctx is cancelled when the test ends. abort cancels it earlier, with an error that
	// says why the test cannot continue.
	ctx   context.Context
	abort context.CancelCauseFunc
	// close stops the workflows and replays them. It fails the test if ctx was aborted
	// or the replay differs, unless reported shows that the test has already been
	// failed.
	close    func()
	reported bool

	mu       sync.Mutex
	gates    map[runid.Key]*stepGate
	requests []model.Request
}

// New returns an environment whose worker has the given options.
//
// The script replaces every built-in model provider, so you can test a harness that
// names real models without changing it, and no request leaves the machine. Providers
// that you set in options are used as they are.
//
// A run that would pause (see [harness.Pause]) fails at once instead, with the reason that
// it would have at the end of its pause. To test pauses, set MaxPause in the options or in
// a request. The run's clock then jumps to each next try, as it always jumps to the end of a
// call to the wait tool.
func New(t testing.TB, options belay.WorkerOptions, replies script.Script) *Env {
	t.Helper()
	e := &Env{t: t, harnesses: options.Harnesses, gates: map[runid.Key]*stepGate{}}
	e.ctx, e.abort = context.WithCancelCause(context.Background())
	e.cluster = cluster.New(e.ctx, e.abort)

	options.StateDir = cmp.Or(options.StateDir, t.TempDir())
	database := filepath.Join(t.TempDir(), "belay.db")
	var err error
	e.store, err = store.Open(e.ctx, database)
	e.must(err)
	t.Cleanup(func() { _ = e.store.Close() })
	e.Client, err = belay.Connect(e.ctx, belay.Config{Database: database, Home: options.StateDir, Temporal: e.cluster})
	e.must(err)
	t.Cleanup(func() { _ = e.Client.Close() })

	options.Providers = e.providers(replies, options.Providers)
	options.MaxPause = cmp.Or(options.MaxPause, -1)
	worker, err := belay.NewWorker(e.Client, options)
	e.must(err)
	e.cluster.Register, e.cluster.Gate = worker.Register, e.waitAtGate

	e.close = sync.OnceFunc(func() {
		e.abort(nil)
		e.cluster.Wait()
		worker.Stop()
		err := context.Cause(e.ctx)
		if errors.Is(err, context.Canceled) {
			err = e.cluster.Replay()
		}
		if err != nil && !e.reported {
			t.Errorf("belaytest: %v", err)
		}
	})
	t.Cleanup(e.close)
	return e
}

// Start starts a run, and pauses it before its first step. Call [Run.Await] or
// [Run.Result] to let it continue.
//
// If the request names no harness, the first one in the worker's options is used. If
// neither the request nor the harness names a model, the script is used.
func (e *Env) Start(req belay.Request) *Run {
	e.t.Helper()
	def := cmp.Or(req.Definition, &harness.Definition{})
	i := slices.IndexFunc(e.harnesses, func(d harness.Definition) bool { return req.Harness == "" || req.Harness == d.ID })
	if i >= 0 && req.Definition == nil {
		def, req.Harness = &e.harnesses[i], e.harnesses[i].ID
	}
	if def.Models[harness.MainRole].Name == "" {
		req.Model = cmp.Or(req.Model, scripted+"/model")
	}
	req.ID = cmp.Or(req.ID, runid.New())

	// Create the gate before the run starts, so that the run cannot take a step
	// unobserved.
	e.gateFor(runid.NewKey("default", req.ID))
	run, err := e.Client.Start(e.ctx, req)
	e.must(err)
	return e.Follow(run)
}

// Follow takes control of a top-level run that was not started by [Env.Start], such as
// a fork. Until Follow is called, such a run proceeds without pausing.
func (e *Env) Follow(run *belay.Run) *Run {
	e.t.Helper()
	info, err := run.Info(e.ctx)
	e.must(err)
	key := runid.Key(info.WorkflowID)
	return &Run{Run: run, env: e, key: key, gate: e.gateFor(key)}
}

// wait calls f and fails the test if f fails or takes longer than waitTimeout. what
// describes the wait in the failure message.
func (e *Env) wait(what string, f func(context.Context) error) {
	e.t.Helper()
	ctx, cancel := context.WithTimeoutCause(e.ctx, waitTimeout, fmt.Errorf("waited %v for %s", waitTimeout, what))
	defer cancel()
	e.must(f(ctx))
}

func (e *Env) must(err error) {
	e.t.Helper()
	if err != nil {
		e.reported = true
		e.t.Fatalf("belaytest: %v", cmp.Or(context.Cause(e.ctx), err))
	}
}
