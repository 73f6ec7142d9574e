package store

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"

	"github.com/pressly/goose/v3"
)

//go:embed migrations/*.sql
var migrations embed.FS

// formatVersion returns the number of the last migration, or zero for a new database.
func formatVersion(ctx context.Context, db *sql.DB) (version int64) {
	_ = db.QueryRowContext(ctx, `SELECT MAX(version_id) FROM `+versionTable).Scan(&version) // It fails on a new database.
	return version
}

// migrationLock keeps other processes from migrating a database until unlock is called.
type migrationLock func(context.Context, *sql.DB) (unlock func(), err error)

// migrated returns the store in a database that it has migrated. lock is nil if the caller holds a lock.
func migrated(ctx context.Context, db *sql.DB, dialect goose.Dialect, lock migrationLock) (*Store, error) {
	db.SetMaxOpenConns(maxConnections)
	db.SetMaxIdleConns(maxConnections)
	if err := migrate(ctx, db, dialect, lock); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &Store{Reader: Reader{db}, db: db}, nil
}

const versionTable = "belay_versions"

func migrate(ctx context.Context, db *sql.DB, dialect goose.Dialect, lock migrationLock) error {
	if err := db.PingContext(ctx); err != nil {
		return err
	}
	scripts, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(dialect, db, scripts, goose.WithTableName(versionTable), goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return err
	}
	sources := provider.ListSources()
	latest := sources[len(sources)-1].Version

	version := formatVersion(ctx, db)
	if version > latest {
		return fmt.Errorf("it has format version %d and this Belay knows only %d: upgrade Belay", version, latest)
	}
	if version == latest {
		return nil
	}
	if lock != nil {
		unlock, err := lock(ctx, db)
		if err != nil {
			return err
		}
		defer unlock()
	}
	_, err = provider.Up(ctx)
	return err
}
