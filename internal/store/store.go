package store

import (
	"context"
	"database/sql"
	"fmt"
	"io/fs"
	"sync/atomic"

	"github.com/belay/belay/internal/suspend"
)

// ErrNotFound means that the database answered and has no such row. A failure to
// reach the database never matches it.
//
// It wraps [fs.ErrNotExist], which programs outside Belay may test for.
var ErrNotFound = fmt.Errorf("not found in the store: %w", fs.ErrNotExist)

const maxConnections = 16

// Store is a database at the current format version. It is safe for concurrent
// use, also by many processes.
type Store struct {
	Reader
	db *sql.DB
	// writer makes this process's transactions wait their turn. Without it, each would
	// sleep and poll for SQLite's lock. It is nil for PostgreSQL.
	writer chan struct{}
	// statements caches compiled queries. It is nil for PostgreSQL, whose driver has its
	// own cache.
	statements *statements
	// preparesStatements is set only for PostgreSQL.
	preparesStatements bool

	closed atomic.Bool
	// id caches the result of [Store.ID].
	id atomic.Pointer[string]

	readers  readers
	observer atomic.Pointer[Observer]
}

// Open opens a postgres:// URL or the path of a SQLite file, and migrates it.
func Open(ctx context.Context, location string) (*Store, error) {
	open := openSQLite
	if IsPostgres(location) {
		open = openPostgres
	}
	s, err := open(ctx, location)
	if err != nil {
		return nil, fmt.Errorf("open the store: %w", err)
	}
	return s, nil
}

// Ping returns an error unless the database answers, and accepts writes.
func (s *Store) Ping(ctx context.Context) error {
	if s.IsShared() {
		return s.checkWritable(ctx)
	}
	return s.db.PingContext(ctx)
}

// Close closes the database.
func (s *Store) Close() error {
	s.closed.Store(true)
	return s.db.Close()
}

// Closed reports whether Close has been called. A caller that retries while the
// database is down uses it to know when to stop.
func (s *Store) Closed() bool { return s.closed.Load() }

// IsShared reports whether the store is a server that several machines can use.
func (s *Store) IsShared() bool { return s.writer == nil }

// Tx is a transaction. Only a transaction can write.
type Tx struct {
	Reader
	committed []func()
}

// OnCommit registers f to be called after the transaction commits. After a rollback, f
// is not called.
func (tx *Tx) OnCommit(f func()) { tx.committed = append(tx.committed, f) }

// Update runs f in a transaction, and commits it if f returns nil. To change a
// run, use [Store.UpdateRun].
func (s *Store) Update(ctx context.Context, f func(*Tx) error) error {
	if s.writer != nil {
		select {
		case s.writer <- struct{}{}:
			defer func() { <-s.writer }()
		case <-ctx.Done():
			return ctx.Err()
		}
		defer suspend.Postpone()() // Every other process needs SQLite's one write lock.
	}
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return connectionError(err)
	}
	defer tx.Rollback() //nolint:errcheck // It fails only after a commit or a lost connection.
	open := &Tx{Reader: Reader{tx}}
	if s.statements != nil {
		open.Reader = Reader{prepared{s.statements, tx}}
	} else if err := open.exec(ctx, limitIdleTransaction); err != nil {
		return err
	}
	if err := f(open); err != nil {
		return withPoolerAdvice(err)
	}
	if err := tx.Commit(); err != nil {
		return err
	}
	for _, f := range open.committed {
		f()
	}
	return nil
}
