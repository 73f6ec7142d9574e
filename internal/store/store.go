package store

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"
	_ "modernc.org/sqlite" // the "sqlite" driver

	"github.com/belay/belay/internal/suspend"
)

// ErrNotFound means that the database answered and has no such row. A failure to
// reach the database never matches it.
//
// It wraps [fs.ErrNotExist], which programs outside Belay may test for.
var ErrNotFound = fmt.Errorf("not found in the store: %w", fs.ErrNotExist)

const (
	maxConnections = 16
	// maxSQLitePath is SQLite's limit of 512 bytes, less the suffix of a journal.
	maxSQLitePath = 504
)

//go:embed migrations/*.sql
var migrations embed.FS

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
	closed     atomic.Bool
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

// IsPostgres reports whether [Open] takes location for a PostgreSQL URL.
func IsPostgres(location string) bool {
	return strings.HasPrefix(location, "postgres://") || strings.HasPrefix(location, "postgresql://")
}

func openPostgres(ctx context.Context, location string) (*Store, error) {
	config, err := pgx.ParseConfig(location)
	if err != nil {
		// The parser's own message may quote the password.
		return nil, errors.New("the PostgreSQL URL is malformed: write it as postgres://USER:PASSWORD@HOST:PORT/DATABASE")
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = 10 * time.Second
	}
	// A worker that freezes in a transaction must not hold its run's lock for ever.
	config.RuntimeParams["idle_in_transaction_session_timeout"] = "30s"
	locker, err := lock.NewPostgresSessionLocker(lock.WithLockTimeout(1, 300))
	if err != nil {
		return nil, err
	}
	return migrated(ctx, stdlib.OpenDB(*config), goose.DialectPostgres, goose.WithSessionLocker(locker))
}

func openSQLite(ctx context.Context, path string) (*Store, error) {
	if strings.Contains(path, "://") {
		return nil, errors.New("the database URL must start with postgres://")
	}
	// SQLite would report this only as "unable to open database file".
	if absolute, _ := filepath.Abs(path); len(absolute) > maxSQLitePath {
		return nil, fmt.Errorf("%s: the path is too long for SQLite, which takes %d bytes: use a shorter one", path, maxSQLitePath)
	}

	// With less than synchronous=full, a power cut could lose the record of an
	// effect that has begun.
	options := url.Values{
		"_txlock": {"immediate"},
		"_pragma": {"busy_timeout(30000)", "journal_mode(wal)", "synchronous(full)", "foreign_keys(on)"},
	}
	db, err := sql.Open("sqlite", "file:"+(&url.URL{Path: path}).EscapedPath()+"?"+options.Encode())
	if err != nil {
		return nil, err
	}
	// Two processes that open a new file at once must not both set it up. A file that is
	// already set up is opened without the lock, so a suspended holder delays nobody.
	if !isSetUp(ctx, db, path) {
		defer suspend.Postpone()()
		setup := flock.New(path + ".lock")
		defer setup.Close()
		if _, err := setup.TryLockContext(ctx, 10*time.Millisecond); err != nil {
			return nil, errors.Join(err, db.Close())
		}
	}
	s, err := migrated(ctx, db, goose.DialectSQLite3)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	s.writer, s.statements = make(chan struct{}, 1), &statements{db: db}
	s.Reader = Reader{prepared{statements: s.statements}}
	return s, nil
}

// isSetUp reports whether a SQLite file needs no migration.
func isSetUp(ctx context.Context, db *sql.DB, path string) bool {
	if info, err := os.Stat(path); err != nil || info.Size() == 0 {
		return false // Even connecting to a new file writes to it.
	}
	scripts, err := migrations.ReadDir("migrations")
	return err == nil && formatVersion(ctx, db) >= int64(len(scripts)) // The scripts are numbered from 1.
}

// formatVersion returns the number of the last migration, or zero for a new database.
func formatVersion(ctx context.Context, db *sql.DB) (version int64) {
	_ = db.QueryRowContext(ctx, `SELECT MAX(version_id) FROM `+versionTable).Scan(&version) // It fails on a new database.
	return version
}

func migrated(ctx context.Context, db *sql.DB, dialect goose.Dialect, options ...goose.ProviderOption) (*Store, error) {
	db.SetMaxOpenConns(maxConnections)
	db.SetMaxIdleConns(maxConnections)
	if err := migrate(ctx, db, dialect, options); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &Store{Reader: Reader{db}, db: db}, nil
}

const versionTable = "belay_versions"

func migrate(ctx context.Context, db *sql.DB, dialect goose.Dialect, options []goose.ProviderOption) error {
	if err := db.PingContext(ctx); err != nil {
		return err
	}
	scripts, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(dialect, db, scripts,
		append(options, goose.WithTableName(versionTable), goose.WithDisableGlobalRegistry(true))...)
	if err != nil {
		return err
	}
	sources := provider.ListSources()
	latest := sources[len(sources)-1].Version

	version := formatVersion(ctx, db)
	if version > latest {
		return fmt.Errorf("it has format version %d and this Belay knows only %d: upgrade Belay", version, latest)
	}
	if version < latest {
		// GetDBVersion creates the version table under the migration lock. Up alone would
		// look for the table before it takes the lock.
		if _, err = provider.GetDBVersion(ctx); err == nil {
			_, err = provider.Up(ctx)
		}
	}
	return err
}

// Ping reports whether the database answers.
func (s *Store) Ping(ctx context.Context) error { return s.db.PingContext(ctx) }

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
	}
	if err := f(open); err != nil {
		return err
	}
	if err := tx.Commit(); err != nil {
		return err
	}
	for _, f := range open.committed {
		f()
	}
	return nil
}
