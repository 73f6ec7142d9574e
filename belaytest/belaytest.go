// Package belaytest tests harnesses, tools and drivers with no server and no
// model. The workflow, the activities and the store are the real ones, in
// Temporal's test environment and a temporary SQLite file.
//
//	env := belaytest.New(t, belay.WorkerOptions{Harnesses: []harness.Definition{support}},
//		belaytest.Script(belaytest.Call("refund", `{"order": "42"}`), belaytest.Say("Refunded.")))
//	run := env.Start(belay.Request{Input: "Refund order 42."})
//	run.Await(harness.ApprovalRequested)
//	err := run.Approve(t.Context(), "")
//	result := run.Result()
//
// A test also fails if a driver panics, if it takes another course when it is
// replayed at the test's end, or if a model is sent a call without its result.
package belaytest

import (
	"cmp"
	"context"
	"crypto/rand"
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
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
	"github.com/belay/belay/model/script"
)

// patience bounds each wait, generously enough for a loaded machine.
const patience = 2 * time.Minute

// Env is a worker with a store of its own, for one test.
type Env struct {
	// Client starts and finds runs as in a program. Watches need a real server.
	Client *belay.Client

	t         testing.TB
	harnesses []harness.Definition
	cluster   *cluster.Cluster
	store     *store.Store
	// ctx ends with the test, or with the reason why it cannot go on.
	ctx   context.Context
	abort context.CancelCauseFunc
	// close stops the workflows, and reports any reason not reported yet.
	close    func()
	reported bool

	mu       sync.Mutex
	leashes  map[wire.Key]*leash
	requests []model.Request
}

// New returns an environment whose worker has the given options.
//
// The script answers in place of every shipped provider, so a harness that names
// real models is tested as it is, and nothing leaves the machine. Providers in the
// options answer for themselves.
func New(t testing.TB, options belay.WorkerOptions, replies script.Script) *Env {
	t.Helper()
	e := &Env{t: t, harnesses: options.Harnesses, leashes: map[wire.Key]*leash{}}
	e.ctx, e.abort = context.WithCancelCause(context.Background())
	e.cluster = cluster.New(e.ctx, e.abort)

	database := filepath.Join(t.TempDir(), "belay.db")
	var err error
	e.store, err = store.Open(e.ctx, database)
	e.must(err)
	t.Cleanup(func() { _ = e.store.Close() })
	e.Client, err = belay.Connect(e.ctx, belay.Config{Database: database, Temporal: e.cluster})
	e.must(err)
	t.Cleanup(func() { _ = e.Client.Close() })

	options.Providers = e.providers(replies, options.Providers)
	options.StateDir = cmp.Or(options.StateDir, t.TempDir())
	worker, err := belay.NewWorker(e.Client, options)
	e.must(err)
	e.cluster.Register, e.cluster.Gate = worker.Register, e.gate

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

// Start starts a run, which waits at its first step: see [Run.Await].
//
// The harness defaults to the first in the worker's options, and the model to the
// script if the harness names none.
func (e *Env) Start(req belay.Request) *Run {
	e.t.Helper()
	def := cmp.Or(req.Definition, &harness.Definition{})
	if i := slices.IndexFunc(e.harnesses, func(d harness.Definition) bool {
		return req.Harness == "" || req.Harness == d.ID
	}); i >= 0 && req.Definition == nil {
		def, req.Harness = &e.harnesses[i], e.harnesses[i].ID
	}
	if def.Models[harness.MainRole].Name == "" {
		req.Model = cmp.Or(req.Model, scripted+"/model")
	}
	req.ID = cmp.Or(req.ID, rand.Text()[:12])

	e.leash(wire.NewKey("default", req.ID))
	run, err := e.Client.Start(e.ctx, req)
	e.must(err)
	return e.Follow(run)
}

// Follow takes up a root run that was started some other way, such as by a fork.
// Until then that run has gone on at its own pace.
func (e *Env) Follow(run *belay.Run) *Run {
	e.t.Helper()
	info, err := run.Info(e.ctx)
	e.must(err)
	key := wire.Key(info.WorkflowID)
	return &Run{Run: run, env: e, key: key, leash: e.leash(key)}
}

// wait calls f with a context that ends if the test is stuck.
func (e *Env) wait(what string, f func(context.Context) error) {
	e.t.Helper()
	ctx, cancel := context.WithTimeoutCause(e.ctx, patience, fmt.Errorf("waited %v for %s", patience, what))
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
