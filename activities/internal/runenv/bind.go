package runenv

import (
	"context"
	"fmt"
	"io"
	"reflect"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/belay/belay/abilities/sources"
	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/binding"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/store"
)

// Env is a run's settings and abilities as one activity sees them. Its tools do not
// change during the activity.
type Env struct {
	Worker *Worker
	*Setup
	*binding.Set
	memory *runMemory
}

// runMemory is what the activities of one run share in a worker's memory. All of it
// can be rebuilt from the store.
type runMemory struct {
	// caches holds one value of each type that [Cached] has been asked for.
	caches sync.Map

	mu sync.Mutex
	// releases give back the session's resources that the run's abilities use.
	releases []func()
}

// Cached returns the worker's one value of type T for a run. It starts as the zero
// value, and is lost whenever the worker forgets the run. T must do its own locking.
func Cached[T any](env *Env) *T {
	value, _ := env.memory.caches.LoadOrStore(reflect.TypeFor[T](), new(T))
	return value.(*T)
}

// runKey identifies a run in the worker's pool. It includes the creation time because
// an ID can be reused after its run is removed, and the new run must not get the old
// run's workspace and grants.
type runKey struct {
	run     runid.Key
	owner   harness.Identity
	created int64
	// moves makes the worker bind a run again that has moved to the current harness.
	moves int
}

func keyOf(run store.Run) runKey {
	return runKey{run.Key, run.Identity, run.CreatedAt.UnixMicro(), run.HarnessMoves}
}

// Bind returns the environment of the attempt's run, which stays open until the
// attempt ends. It binds the run's abilities unless this worker already has, and
// picks up any change to their tools.
func (w *Worker) Bind(ctx context.Context, a *step.Attempt) (*Env, error) {
	pooled, release, err := w.runs.get(keyOf(a.Run), func() (*Env, error) { return w.bind(ctx, a) })
	a.OnClose(release)
	if err != nil {
		return nil, w.PauseIfUnable(ctx, a, err)
	}
	env := *pooled
	var warnings []string
	env.Set, warnings = pooled.Refreshed(ctx)
	for _, warning := range warnings {
		w.Logger.Warn("a problem with a run's changed tools", zap.String("run", string(a.Run.Key)), zap.String("problem", warning))
	}
	return &env, nil
}

// Forget closes a run's abilities as soon as no attempt is using them.
func (w *Worker) Forget(run store.Run) { w.runs.drop(keyOf(run)) }

func (w *Worker) bind(ctx context.Context, a *step.Attempt) (*Env, error) {
	run := a.Run
	setup, err := w.resolve(ctx, run.Key)
	if err != nil {
		return nil, err
	}
	if !run.Begun {
		if err := w.check(ctx, run, setup); err != nil {
			return nil, err
		}
		if err := w.createWorktree(ctx, setup.Spec); err != nil {
			return nil, err
		}
	}
	for i, entry := range setup.Spec.Sources {
		supplied := sources.Text{ID: fmt.Sprint("supplied-", i), Origin: entry.Origin, Text: entry.Text}
		setup.Definition.Abilities = append(slices.Clip(setup.Definition.Abilities), supplied)
	}
	return w.bindAbilities(ctx, run, setup)
}

// BindTool returns one tool of the attempt's run, even if another of the run's abilities cannot
// start. It binds the abilities one at a time, and they stay open until the attempt ends.
func (w *Worker) BindTool(ctx context.Context, a *step.Attempt, name string) (binding.Tool, error) {
	setup, err := w.resolve(ctx, a.Run.Key)
	if err != nil {
		return binding.Tool{}, err
	}
	for _, ability := range setup.Definition.Abilities {
		alone := setup
		alone.Definition.Abilities = []harness.Ability{ability}
		env, err := w.bindAbilities(ctx, a.Run, alone)
		if err != nil {
			continue
		}
		a.OnClose(func() { _ = env.Close() }) // The tool has done its work by then.
		if tool, ok := env.Tool(name); ok {
			return tool, nil
		}
	}
	return binding.Tool{}, fmt.Errorf("no ability that can start has the tool %q", name)
}

func (w *Worker) bindAbilities(ctx context.Context, run store.Run, setup Setup) (_ *Env, err error) {
	env := &Env{Worker: w, Setup: &setup, memory: new(runMemory)}
	services := services{w, run, env.memory}
	abilityEnv := &harness.Env{
		Identity: run.Identity, RunID: run.Key.RunID(), Depth: run.Key.Depth(), Root: setup.Snapshot.Root,
		Workspace: w.folder(setup.Spec), StateDir: w.StateDir, SecretVariables: w.SecretVariables,
		Documents: w.Store.Documents(run.Identity), Artifacts: w.Store.Artifacts(run), History: services, Resources: services,
		ProtectGit: setup.Spec.Approve == approvals.AllowAuto,
		Memos:      services, NamesHost: func(host string) bool { return namesHost(setup.Policies, host) },
	}
	w.confine(abilityEnv, run, setup.Spec)
	w.giveVariables(abilityEnv, setup.environment)
	env.Set, err = binding.Bind(ctx, setup.Definition, abilityEnv, setup.Grants)
	if err == nil {
		return env, nil
	}
	env.memory.releaseResources()
	if !run.Begun {
		return nil, &unable{pauseReason: harness.PauseToolUnavailable, ending: step.Invalid("%v", err)}
	}
	return nil, &unable{pauseReason: harness.PauseToolUnavailable, ending: step.Fail(harness.ReasonHostError, "%v", err)}
}

// Close is for the worker's pool, which calls it when it forgets the run.
func (env *Env) Close() error {
	defer env.memory.releaseResources()
	return env.Set.Close()
}

func (m *runMemory) releaseResources() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, release := range m.releases {
		release()
	}
}

// ToolContext returns the context in which a tool's functions serve a call.
func ToolContext(ctx context.Context, run store.Run, call store.Call, note string, progress io.Writer) context.Context {
	return harness.WithCall(ctx, harness.Call{
		Key: step.EffectKey(run, call.ID), Identity: run.Identity, RunID: run.Key.RunID(),
		Note: note, Retries: call.Retries, Progress: progress,
	})
}

// services implements the services of a [harness.Env]. Each reaches only the data of
// the run's own identity.
type services struct {
	worker *Worker
	run    store.Run
	memory *runMemory
}

func (s services) Search(ctx context.Context, query string, limit int) ([]harness.Passage, error) {
	return s.worker.Store.Search(ctx, s.run.Identity, query, limit)
}

func (s services) Get(ctx context.Context, key string) (string, error) {
	return s.worker.Store.Memo(ctx, s.run, key)
}

// resourceKey names a resource that the runs of one session share.
type resourceKey struct {
	harness.Identity
	name string
}

func (s services) Session(name string, open func() (io.Closer, error)) (io.Closer, error) {
	resource, release, err := s.worker.resources.get(resourceKey{s.run.Identity, name}, open)
	s.memory.mu.Lock()
	defer s.memory.mu.Unlock()
	s.memory.releases = append(s.memory.releases, release)
	return resource, err
}

// ReleaseClosedSessions closes the resources of the sessions that have been closed since they were
// opened. It also forgets those sessions' runs, which keep the resources in use.
func (w *Worker) ReleaseClosedSessions(ctx context.Context) error {
	resources := w.resources.keys()
	if len(resources) == 0 {
		return nil
	}
	closings, err := w.Store.Closings(ctx)
	closedAt := map[harness.Identity]time.Time{}
	for _, closing := range closings {
		closedAt[closing.Identity] = closing.At
	}
	for key, created := range w.runs.keys() {
		if created.Before(closedAt[key.owner]) {
			w.runs.drop(key)
		}
	}
	for key, created := range resources {
		if created.Before(closedAt[key.Identity]) {
			w.resources.drop(key)
		}
	}
	return err
}
