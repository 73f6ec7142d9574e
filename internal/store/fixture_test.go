package store_test

import (
	"context"
	"database/sql"
	"errors"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/model"
)

type fixture struct {
	*testing.T
	Store    *store.Store
	ctx      context.Context
	location string
}

var ann = harness.Identity{Tenant: "acme", User: "ann", Session: "s"}

func together(n int, f func(i int)) {
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() { f(i) })
	}
	all.Wait()
}

func newRun(id string, who harness.Identity) store.NewRun {
	return store.NewRun{
		Key: runid.NewKey(who.Tenant, id), Identity: who,
		Spec: store.Spec{Harness: "base", Input: model.NewMessage(model.User, "task").Parts},
	}
}

func inSession(session string) harness.Identity {
	return harness.Identity{Tenant: ann.Tenant, User: ann.User, Session: session}
}

func (f *fixture) create(id string, who harness.Identity) runid.Key {
	n := newRun(id, who)
	require.NoError(f, f.Store.CreateRun(f.ctx, n))
	return n.Key
}

func (f *fixture) update(key runid.Key, change func(*store.RunTx) error) {
	f.Helper()
	require.NoError(f, f.Store.UpdateRun(f.ctx, key, change))
}

// say appends a message after an event of its own, and returns that event's number.
func (f *fixture) say(key runid.Key, role model.Role, text string, calls ...model.ToolCall) int64 {
	message := model.NewMessage(role, text)
	message.Calls = calls
	return f.announced(key, func(tx *store.RunTx) error {
		_, err := tx.Append(f.ctx, store.Entry{Message: message})
		return err
	})
}

func (f *fixture) fill(key runid.Key, position int, text string) int64 {
	return f.announced(key, func(tx *store.RunTx) error {
		return tx.Fill(f.ctx, position, store.Entry{Message: model.NewMessage(model.Tool, text)})
	})
}

func (f *fixture) announced(key runid.Key, write func(*store.RunTx) error) int64 {
	f.update(key, func(tx *store.RunTx) error { return errors.Join(tx.Warn(f.ctx, "written"), write(tx)) })
	seq, err := f.Store.LastSeq(f.ctx, key)
	require.NoError(f, err)
	return seq
}

func (f *fixture) end(key runid.Key) {
	f.update(key, func(tx *store.RunTx) error {
		tx.Run.Status, tx.Run.FinishedAt = harness.Completed, store.Now()
		return nil
	})
}

func (f *fixture) row(key runid.Key) store.Run {
	run, err := f.Store.Run(f.ctx, key)
	require.NoError(f, err)
	return run
}

func (f *fixture) conversation(key runid.Key) (texts []string) {
	run := f.row(key)
	entries, err := f.Store.Entries(f.ctx, run, 0, run.Length)
	require.NoError(f, err)
	for _, entry := range entries {
		texts = append(texts, entry.Text())
	}
	return texts
}

func (f *fixture) events(key runid.Key) []harness.Event {
	events, err := f.Store.Events(f.ctx, key, 0, 1000)
	require.NoError(f, err)
	return events
}

func (f *fixture) tamper(statement string, args ...any) {
	driver := "sqlite"
	if store.IsPostgres(f.location) {
		driver = "pgx"
	}
	db, err := sql.Open(driver, f.location)
	require.NoError(f, err)
	defer db.Close()
	_, err = db.ExecContext(f.ctx, statement, args...)
	require.NoError(f, err)
}
