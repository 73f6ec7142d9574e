package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/pressly/goose/v3"
	_ "modernc.org/sqlite" // the "sqlite" driver

	"github.com/belay/belay/internal/suspend"
)

// maxSQLitePath is SQLite's limit of 512 bytes, less the suffix of a journal.
const maxSQLitePath = 504

func openSQLite(ctx context.Context, path string) (*Store, error) {
	if strings.Contains(path, "://") {
		return nil, errors.New("the database URL must start with postgres://")
	}
	// SQLite would report this only as "unable to open database file".
	if absolute, _ := filepath.Abs(path); len(absolute) > maxSQLitePath {
		return nil, fmt.Errorf("%s: the path is too long for SQLite, which takes %d bytes: use a shorter one", path, maxSQLitePath)
	}

	// With less than synchronous=full, a power cut could lose the record of an
	// effect that has begun. On macOS, only fullfsync makes a sync empty the drive's cache.
	options := url.Values{
		"_txlock": {"immediate"},
		"_pragma": {"busy_timeout(30000)", "journal_mode(wal)", "synchronous(full)", "fullfsync(on)", "foreign_keys(on)"},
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
	s, err := migrated(ctx, db, goose.DialectSQLite3, nil)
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
