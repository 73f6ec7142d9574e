package fleet_test

import (
	"context"
	"io"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/abilities/agent"
	"github.com/belay/belay/abilities/memory"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/storetest"
	"github.com/belay/belay/internal/testkit/temporaltest"
)

// connection is an ability that opens one resource for each session, and counts the open ones.
type connection struct{ open *atomic.Int32 }

func (connection) Describe() (harness.Description, error) {
	return harness.Description{ID: "connection"}, nil
}

func (c connection) Bind(_ context.Context, env *harness.Env) (harness.Binding, error) {
	_, err := env.Resources.Session("c", func() (io.Closer, error) { c.open.Add(1); return c, nil })
	return harness.Binding{}, err
}

func (c connection) Close() error { c.open.Add(-1); return nil }

func TestClosingASessionReleasesItsResourcesOnceNoRunHoldsIt(t *testing.T) {
	t.Parallel()
	var open atomic.Int32
	r := temporaltest.New(t, belay.WorkerOptions{
		Harnesses: []harness.Definition{{ID: "h", Abilities: []harness.Ability{connection{&open}, agent.RequestInput{}}}},
		Providers: temporaltest.Script(belaytest.Script(belaytest.Call("request_input", `{"question": "Well?"}`), belaytest.Say("Done."))),
	})
	run, other := r.Begin(belay.Request{Harness: "h", Session: "s"}), r.Begin(belay.Request{Harness: "h"})
	r.Await(run, harness.InputRequested, 1)
	r.Await(other, harness.InputRequested, 1)
	require.ErrorIs(t, r.CloseSession(r.Ctx, "s"), belay.ErrSessionConflict)
	_, err := r.DeleteSession(r.Ctx, "s")
	require.ErrorIs(t, err, belay.ErrSessionConflict)
	require.ErrorIs(t, r.As(r.Tenant, "bob").CloseSession(r.Ctx, "s"), belay.ErrNotFound)

	require.NoError(t, run.Reply(r.Ctx, "", "Yes."))
	r.Result(run)
	require.EqualValues(t, 2, open.Load())
	require.NoError(t, r.CloseSession(r.Ctx, "s"))
	require.Eventually(t, func() bool { return open.Load() == 1 }, time.Minute, 50*time.Millisecond)
}

func TestDeletingASessionRemovesAllOfItAndNothingElse(t *testing.T) {
	t.Parallel()
	storetest.Each(t, func(t *testing.T, newDatabase func(testing.TB) string) {
		database := newDatabase(t)
		r := temporaltest.NewOn(t, database, belay.WorkerOptions{
			Harnesses: []harness.Definition{{ID: "h", Abilities: []harness.Ability{memory.Files{}, memory.Notes{}}}},
			Providers: temporaltest.Script(belaytest.Script(
				belaytest.Call("write_virtual_file", `{"name": "a", "text": "x"}`), belaytest.Call("save_note", `{"name": "n", "text": "x"}`),
				belaytest.Say("Done."), belaytest.Say("Again."))),
		})
		finish := func(session string) *belay.Run {
			run := r.Begin(belay.Request{Harness: "h", Session: session, Approve: approvals.AllowAll})
			r.Result(run)
			return run
		}
		// The session has the name of the space in which notes are kept.
		first, kept := finish("notes"), finish("other-notes")
		finish("notes")
		_, err := r.Upload(r.Ctx, "notes", "a.txt", "text/plain", []byte("secret"))
		require.NoError(t, err)
		fork, err := first.Fork(r.Ctx, int64(len(r.Events(first))), belay.Request{ID: "fork", Input: "More."})
		require.NoError(t, err)
		r.Result(fork)

		_, err = r.DeleteSession(r.Ctx, "notes")
		require.ErrorContains(t, err, "run fork goes on from session notes")
		_, err = r.DeleteSession(r.Ctx, "fork")
		require.NoError(t, err)
		pruned, err := r.DeleteSession(r.Ctx, "notes")
		require.NoError(t, err)
		require.Equal(t, [3]int{2, 1, 1}, [3]int{pruned.Runs, pruned.Sessions, pruned.Artifacts})
		_, err = r.DeleteSession(r.Ctx, "notes")
		require.ErrorIs(t, err, belay.ErrNotFound)
		_, err = kept.Info(r.Ctx)
		require.NoError(t, err)

		documents := storetest.Open(t, database).Documents(harness.Identity{Tenant: r.Tenant, User: "default"})
		for space, want := range map[string]int{`files/"virtual_files"/notes`: 0, `files/"virtual_files"/other-notes`: 1, "notes/notes": 1} {
			names, err := documents.List(r.Ctx, space)
			require.NoError(t, err)
			require.Len(t, names, want, space)
		}
	})
}
