package activities

import (
	"context"
	"fmt"
	"io"
	"slices"
	"sync"

	"go.uber.org/zap"

	"github.com/belay/belay/abilities/sources"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/assembly"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// maxRebinds limits the attempts to bind a run that has already begun. Such a run is
// worth retrying, because whatever failed, such as an MCP server, worked before.
const maxRebinds = 8

// bound is a run's abilities and settings as one activity sees them. Its tools do
// not change during the activity.
type bound struct {
	*assembly.Assembly
	*runCache
}

// runCache is what the activities of one run share in a worker's memory. All of it
// can be rebuilt from the store.
type runCache struct {
	setup
	resident resident
	graph    keptBoard

	mu           sync.Mutex
	capabilities map[string]model.Capabilities
	releases     []func()
}

// bindingKey identifies a run in the worker's pool. It includes the creation time
// because an ID can be reused after its run is removed, and the new run must not get
// the old run's workspace and grants.
type bindingKey struct {
	run     wire.Key
	created int64
}

func bindingOf(run store.Run) bindingKey { return bindingKey{run.Key, run.CreatedAt.UnixMicro()} }

// bind sets o.bound. It binds the run's abilities unless this worker already has,
// and picks up any change to their tools.
func (o *op) bind(ctx context.Context) error {
	if o.bound != nil {
		return nil
	}
	pooled, err := o.bindings.get(bindingOf(o.run), func() (*bound, error) { return o.newBound(ctx) }, &o.release)
	if err != nil {
		return err
	}
	refreshed, warnings := pooled.Refreshed(ctx)
	for _, warning := range warnings {
		o.config.Logger.Warn("a problem with a run's changed tools", zap.String("run", string(o.run.Key)), zap.String("problem", warning))
	}
	o.bound = &bound{Assembly: refreshed, runCache: pooled.runCache}
	return nil
}

func (o *op) newBound(ctx context.Context) (_ *bound, err error) {
	b := &bound{runCache: &runCache{capabilities: map[string]model.Capabilities{}}}
	if b.setup, err = o.setUp(ctx, o.run.Key); err != nil {
		return nil, err
	}
	if !o.run.Begun {
		if err := o.check(ctx, b.setup); err != nil {
			return nil, err
		}
	}
	for i, entry := range b.spec.Sources {
		b.def.Abilities = append(slices.Clip(b.def.Abilities), sources.Text{ID: fmt.Sprint("supplied-", i), Origin: entry.Origin, Text: entry.Text})
	}
	services := services{o.Activities, o.run, b}
	env := &harness.Env{
		Identity: o.run.Identity, RunID: o.run.Key.RunID(), Depth: o.run.Key.Depth(), Root: b.pin.Root,
		Workspace: b.spec.Workspace, StateDir: o.config.StateDir, SecretVariables: o.config.SecretVariables,
		Documents: o.store.Documents(o.run.Identity), Artifacts: o.store.Artifacts(o.run), History: services, Resources: services,
	}
	o.confine(env, b.spec)
	b.Assembly, err = assembly.Bind(ctx, b.def, env, b.grants)
	if err == nil {
		return b, nil
	}
	b.releaseShared()
	switch {
	case !o.run.Begun:
		return nil, invalid("%v", err)
	case o.ticket.Attempt < maxRebinds:
		return nil, o.retryLater(err, 0)
	}
	return nil, fail(harness.ReasonHostError, "%v", err)
}

// Close implements [io.Closer].
func (b *bound) Close() error {
	defer b.releaseShared()
	return b.Assembly.Close()
}

// releaseShared releases the session's resources that this run has used.
func (b *bound) releaseShared() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, release := range b.releases {
		release()
	}
}

// services implements the services of a [harness.Env]. Each reaches only the data of
// the run's own identity.
type services struct {
	*Activities
	run   store.Run
	bound *bound
}

func (s services) Search(ctx context.Context, query string, limit int) ([]harness.Passage, error) {
	return s.store.Search(ctx, s.run.Identity, query, limit)
}

type sessionKey struct {
	harness.Identity
	name string
}

func (s services) Session(name string, open func() (io.Closer, error)) (io.Closer, error) {
	var release func()
	defer func() {
		s.bound.mu.Lock()
		defer s.bound.mu.Unlock()
		s.bound.releases = append(s.bound.releases, release)
	}()
	return s.shared.get(sessionKey{s.run.Identity, name}, open, &release)
}
