package store_test

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/store/ledger"
	"github.com/belay/belay/internal/testkit/storetest"
	"github.com/belay/belay/model"
)

// TestConformance holds SQLite and PostgreSQL to the same behaviour.
func TestConformance(t *testing.T) {
	storetest.Each(t, func(t *testing.T, database func(testing.TB) string) {
		t.Run("many processes can set up one database at once", func(t *testing.T) {
			location := database(t)
			together(8, func(int) {
				if s, err := store.Open(t.Context(), location); assert.NoError(t, err) {
					assert.NoError(t, s.Close())
				}
			})
		})
		for name, behaviour := range map[string]func(*fixture){
			"a run's ID is taken once":                           (*fixture).idIsTakenOnce,
			"a session has one writer and passes its history on": (*fixture).sessionHasOneWriter,
			"events have no gaps under concurrent writers":       (*fixture).eventsAreGapless,
			"a page of events is bounded in bytes":               (*fixture).pageIsBounded,
			"only the readers of a changed tree wake":            (*fixture).readersWake,
			"a failed transaction leaves nothing":                (*fixture).failureLeavesNothing,
			"an oversized event becomes an artifact":             (*fixture).oversizedEventSpills,
			"concurrent claims never share a budget":             (*fixture).budgetIsExact,
			"results keep their order, and are written once":     (*fixture).resultsKeepOrder,
			"a fork takes whole rounds":                          (*fixture).forkTakesWholeRounds,
			"one question is pending at a time":                  (*fixture).oneQuestionAtATime,
			"a pause is read back until it ends":                 (*fixture).pauseIsReadBack,
			"any text is stored as it is":                        (*fixture).anyTextIsStored,
			"artifacts and documents stay with their owner":      (*fixture).ownersAreApart,
			"a damaged artifact is refused":                      (*fixture).damageIsNoticed,
			"search takes words literally":                       (*fixture).searchIsLiteral,
			"lists page without gap or repeat":                   (*fixture).listsPage,
			"a session is listed once, by its first message":     (*fixture).sessionsAreListed,
			"a newer format is refused":                          (*fixture).newerFormatIsRefused,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				location := database(t)
				behaviour(&fixture{T: t, Store: storetest.Open(t, location), ctx: t.Context(), location: location})
			})
		}
	})
}

// race returns how many of eight creations succeed. The others must fail as given.
func (f *fixture) race(refusal error, run func(i int) store.NewRun) int64 {
	var won atomic.Int64
	together(8, func(i int) {
		if err := f.Store.CreateRun(f.ctx, run(i)); err == nil {
			won.Add(1)
		} else {
			assert.ErrorIs(f, err, refusal)
		}
	})
	return won.Load()
}

func (f *fixture) pauseIsReadBack() {
	key, pause := f.create("r", ann), harness.Pause{Reason: "outage", Detail: `a "quoted" \ text`}
	f.update(key, func(tx *store.RunTx) error { return tx.PutPause(f.ctx, "2", pause) })
	paused, err := f.Store.PausedSteps(f.ctx, key)
	assert.NoError(f, err)
	assert.Equal(f, []store.PausedStep{{Run: key, Step: "2", Pause: pause}}, paused)

	f.update(key, func(tx *store.RunTx) error { return tx.EndPause(f.ctx, "2") })
	paused, err = f.Store.PausedSteps(f.ctx, key)
	assert.NoError(f, err)
	assert.Empty(f, paused)
}

func (f *fixture) idIsTakenOnce() {
	assert.EqualValues(f, 1, f.race(store.ErrExists, func(int) store.NewRun { return newRun("r", ann) }))
	assert.Len(f, f.events("acme/r"), 1)
	f.create("r", harness.Identity{Tenant: "other", User: ann.User, Session: ann.Session})
}

func (f *fixture) sessionHasOneWriter() {
	for round := range 2 { // a new session, then one that has had a run
		assert.EqualValues(f, 1, f.race(store.ErrSessionConflict, func(i int) store.NewRun { return newRun(fmt.Sprint("r", round, i), ann) }))
		open, err := f.Store.OpenChildren(f.ctx, "")
		require.NoError(f, err)
		require.Len(f, open, 1)
		f.say(open[0].Key, model.User, fmt.Sprint("turn ", round))
		f.end(open[0].Key)
	}
	assert.Equal(f, []string{"turn 0", "turn 1"}, f.conversation(f.create("last", ann)))
}

func (f *fixture) eventsAreGapless() {
	root := f.create("r", ann)
	second := storetest.Open(f, f.location)
	together(8, func(i int) {
		var child runid.Key
		s := []*store.Store{f.Store, second}[i%2]
		assert.NoError(f, s.UpdateRun(f.ctx, root, func(tx *store.RunTx) (err error) {
			child, err = tx.CreateChild(f.ctx, fmt.Sprint("c", i), store.Spec{})
			return err
		}))
		for range 10 {
			assert.NoError(f, s.UpdateRun(f.ctx, child, func(tx *store.RunTx) error { return tx.Warn(f.ctx, "hello") }))
		}
	})
	events := f.events(root)
	require.Len(f, events, 1+8*11)
	for i, event := range events[1:] {
		assert.EqualValues(f, i+2, event.Seq)
		assert.Equal(f, "r", event.ParentRunID)
	}
}

func (f *fixture) failureLeavesNothing() {
	key, failure := f.create("r", ann), errors.New("no")
	require.ErrorIs(f, f.Store.UpdateRun(f.ctx, key, func(tx *store.RunTx) error {
		tx.Ledger.SpendToolCall()
		_, err := tx.Append(f.ctx, store.Entry{Message: model.NewMessage(model.User, "lost")})
		return errors.Join(err, tx.Warn(f.ctx, "lost"), failure)
	}), failure)

	assert.EqualValues(f, 2, f.say(key, model.User, "kept"))
	assert.Equal(f, []string{"kept"}, f.conversation(key))
	ledger, err := f.Store.Ledger(f.ctx, key)
	require.NoError(f, err)
	assert.Zero(f, ledger.ToolCalls)
}

func (f *fixture) oversizedEventSpills() {
	key, long := f.create("r", ann), strings.Repeat("x", 1<<20)
	f.update(key, func(tx *store.RunTx) error {
		return tx.Emit(f.ctx, harness.RunFinished, harness.Result{Status: harness.Completed, Text: long})
	})
	event := f.events(key)[1]
	assert.LessOrEqual(f, len(event.Data), harness.MaxEventBytes)

	var kept struct{ Status, Text, Artifact string }
	require.NoError(f, event.Decode(&kept))
	assert.Equal(f, "completed", kept.Status)
	whole, err := f.Store.Artifact(f.ctx, ann, kept.Artifact)
	require.NoError(f, err)
	require.NoError(f, harness.Event{Data: whole}.Decode(&kept))
	assert.Equal(f, long, kept.Text)
}

func (f *fixture) budgetIsExact() {
	key := f.create("r", ann)
	f.update(key, func(tx *store.RunTx) error { tx.Ledger.Limits.Tokens = new(500); return nil })
	second := storetest.Open(f, f.location)
	var granted atomic.Int64
	together(20, func(i int) {
		err := []*store.Store{f.Store, second}[i%2].UpdateRun(f.ctx, key, func(tx *store.RunTx) error {
			_, err := tx.Ledger.Reserve(fmt.Sprint(i), ledger.Reservation{InputTokens: 60, OutputTokens: 40})
			return err
		})
		if err == nil {
			granted.Add(1)
		} else {
			assert.ErrorIs(f, err, ledger.ErrBusy)
		}
	})
	assert.EqualValues(f, 5, granted.Load())
}

var twoCalls = []model.ToolCall{{ID: "a", Arguments: []byte("{}")}, {ID: "b", Arguments: []byte("{}")}}

func (f *fixture) resultsKeepOrder() {
	key := f.create("r", ann)
	f.say(key, model.Assistant, "calls", twoCalls...)
	f.fill(key, 2, "second")
	f.fill(key, 1, "first")
	require.Error(f, f.Store.UpdateRun(f.ctx, key, func(tx *store.RunTx) error { return tx.Fill(f.ctx, 1, store.Entry{}) }))
	assert.Equal(f, []string{"calls", "first", "second"}, f.conversation(key))
}

func (f *fixture) forkTakesWholeRounds() {
	key := f.create("r", ann)
	asked := f.say(key, model.User, "task")
	called := f.say(key, model.Assistant, "calls", twoCalls...)
	half := f.fill(key, 3, "second")
	whole := f.fill(key, 2, "first")
	f.say(key, model.Assistant, "more")
	f.update(key, func(tx *store.RunTx) error { return tx.Compact(f.ctx, 4, store.Compaction{Summary: "so far"}) })
	open := f.say(key, model.Assistant, "open calls", twoCalls...)

	round := []string{"task", "calls", "first", "second"}
	for _, test := range []struct {
		at           int64
		conversation []string
		replies, cut int
	}{
		{asked, round[:1], 0, 0}, {called, round[:1], 0, 0}, {half, round[:1], 0, 0},
		{whole, round, 1, 0}, {open, append(round[:4:4], "more"), 2, 4},
	} {
		n := newRun(fmt.Sprint("fork", test.at), inSession(fmt.Sprint("fork", test.at)))
		n.ForkOf, n.ForkAt = key, test.at
		require.NoError(f, f.Store.CreateRun(f.ctx, n))
		fork := f.row(n.Key)
		assert.Equal(f, test.conversation, f.conversation(n.Key), "at %d", test.at)
		assert.Equal(f, [2]int{test.replies, test.cut}, [2]int{fork.Round, fork.Cut}, "at %d", test.at)
		compaction, err := store.OrZero(f.Store.Compaction(f.ctx, fork))
		require.NoError(f, err)
		assert.Equal(f, test.cut > 0, compaction.Summary == "so far")
	}
}

func (f *fixture) oneQuestionAtATime() {
	key := f.create("r", ann)
	for _, id := range []string{"q1", "q2"} {
		f.update(key, func(tx *store.RunTx) error {
			return tx.OpenRequest(f.ctx, harness.Request{ID: id, Kind: harness.QuestionRequest, Tenant: "acme", RunID: "r"})
		})
	}
	open, err := f.Store.OpenRequests(f.ctx, key)
	require.NoError(f, err)
	assert.Equal(f, [2]bool{false, true}, [2]bool{open[0].Queued, open[1].Queued})
	assert.Len(f, f.events(key), 2)

	f.update(key, func(tx *store.RunTx) error {
		return errors.Join(tx.Decide(f.ctx, open[0], harness.Decision{Text: "yes"}), tx.NextQuestion(f.ctx))
	})
	open, err = f.Store.OpenRequests(f.ctx, key)
	require.NoError(f, err)
	require.Len(f, open, 1)
	assert.False(f, open[0].Queued)
	assert.Contains(f, string(f.events(key)[2].Data), `"q2"`)
}

func (f *fixture) anyTextIsStored() {
	const text = "nul \x00 quote ' \" $1 ? \\ 日本語 🧗"
	n := newRun("r", ann)
	n.Spec.Input = model.NewMessage(model.User, text).Parts
	require.NoError(f, f.Store.CreateRun(f.ctx, n))
	f.say(n.Key, model.User, text)
	assert.Equal(f, []string{text}, f.conversation(n.Key))

	require.NoError(f, f.Store.Documents(ann).Put(f.ctx, "space", "name", text))
	got, err := f.Store.Documents(ann).Get(f.ctx, "space", "name")
	require.NoError(f, err)
	assert.Equal(f, text, got)
}

func (f *fixture) putArtifact(body string) (artifact store.Artifact) {
	require.NoError(f, f.Store.Update(f.ctx, func(tx *store.Tx) (err error) {
		artifact, err = tx.PutArtifact(f.ctx, ann, []byte(body))
		return err
	}))
	return artifact
}

func (f *fixture) ownersAreApart() {
	artifact := f.putArtifact("secret")
	require.NoError(f, f.Store.Documents(ann).Put(f.ctx, "notes", "n", "secret"))
	for _, other := range []harness.Identity{{Tenant: "other", User: "ann", Session: "s"}, {Tenant: "acme", User: "bob", Session: "s"}} {
		_, err := f.Store.Artifact(f.ctx, other, artifact.ID)
		assert.ErrorIs(f, err, store.ErrNotFound)
		_, err = f.Store.Documents(other).Get(f.ctx, "notes", "n")
		assert.ErrorIs(f, err, fs.ErrNotExist)
		require.NoError(f, f.Store.Documents(other).Delete(f.ctx, "notes", "n"))
	}
	_, err := f.Store.Artifact(f.ctx, inSession("another"), artifact.ID)
	assert.ErrorIs(f, err, store.ErrNotFound)
	names, err := f.Store.Documents(inSession("another")).List(f.ctx, "notes")
	require.NoError(f, err)
	assert.Equal(f, []string{"n"}, names)
}

func (f *fixture) damageIsNoticed() {
	artifact := f.putArtifact("whole")
	f.tamper(`UPDATE artifacts SET body = $1`, []byte("who1e"))
	_, err := f.Store.Artifact(f.ctx, ann, artifact.ID)
	assert.ErrorContains(f, err, "damaged")
}

func (f *fixture) searchIsLiteral() {
	key := f.create("r", ann)
	f.say(key, model.User, "The ÉCLAIR is 100% done")
	f.say(key, model.Assistant, "The éclair is 1000 grams")
	for query, want := range map[string]int{"éclair": 2, "100% Éclair": 1, "1_0": 0, "grams done": 0} {
		found, err := f.Store.Search(f.ctx, inSession("now"), query, 10)
		require.NoError(f, err)
		assert.Len(f, found, want, query)
	}
	found, err := f.Store.Search(f.ctx, ann, "éclair", 10)
	require.NoError(f, err)
	assert.Empty(f, found, "the current session is left out")
}

func (f *fixture) listsPage() {
	var want, got []runid.Key
	for i := range 7 {
		want = append([]runid.Key{f.create(fmt.Sprint("r", i), inSession(fmt.Sprint(i)))}, want...)
	}
	for filter := (store.Filter{Tenant: "acme", Limit: 3}); ; {
		page, err := f.Store.Runs(f.ctx, filter)
		require.NoError(f, err)
		if len(page) == 0 {
			break
		}
		for _, listed := range page {
			got = append(got, listed.Key)
		}
		filter.After = &page[len(page)-1].Run
	}
	assert.Equal(f, want, got)
}

func (f *fixture) sessionsAreListed() {
	for _, run := range []struct{ id, session string }{{"a1", "a"}, {"b1", "b"}, {"a2", "a"}} {
		n := newRun(run.id, inSession(run.session))
		n.Spec.Input = model.NewMessage(model.User, "task "+run.id).Parts
		require.NoError(f, f.Store.CreateRun(f.ctx, n))
		f.end(n.Key)
	}
	f.create("others", harness.Identity{Tenant: ann.Tenant, User: "another", Session: "a"})

	var got []string
	for filter := (store.Filter{Tenant: ann.Tenant, User: ann.User, Limit: 1}); ; {
		page, err := f.Store.Sessions(f.ctx, filter)
		require.NoError(f, err)
		if len(page) == 0 {
			break
		}
		got = append(got, fmt.Sprint(page[0].Title, ", ", page[0].Runs, ", ", page[0].Last.Key.RunID()))
		filter.After = &page[0].Last.Run
	}
	assert.Equal(f, []string{"task a1, 2, a2", "task b1, 1, b1"}, got)
}

func (f *fixture) newerFormatIsRefused() {
	f.tamper(`INSERT INTO belay_versions (version_id, is_applied) VALUES (9999, TRUE)`)
	_, err := store.Open(f.ctx, f.location)
	assert.ErrorContains(f, err, "upgrade Belay")
}

func TestOpenKeepsThePasswordOutOfErrors(t *testing.T) {
	for _, location := range []string{"postgres://ann:hunter2@127.0.0.1:port/db", "mysql://ann:hunter2@127.0.0.1/db"} {
		_, err := store.Open(t.Context(), location)
		require.Error(t, err)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
