package local

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/uuid"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/server/common/config"
	"go.temporal.io/server/common/headers"
	sqliteplugin "go.temporal.io/server/common/persistence/sql/sqlplugin/sqlite"
	sqliteschema "go.temporal.io/server/schema/sqlite"
	"google.golang.org/protobuf/types/known/durationpb"
	_ "modernc.org/sqlite" // the "sqlite" driver

	"github.com/belay/belay/internal/localhost"
	"github.com/belay/belay/internal/wire"
)

const (
	databaseFile = "temporal.db"
	tempPrefix   = databaseFile + ".draft-"

	// retention is how long Temporal keeps a closed workflow's history. Belay's
	// store keeps the run itself.
	retention = 7 * 24 * time.Hour
)

var searchAttributes = map[string]enums.IndexedValueType{
	wire.HarnessAttribute: enums.INDEXED_VALUE_TYPE_KEYWORD,
	wire.TenantAttribute:  enums.INDEXED_VALUE_TYPE_KEYWORD,
	wire.SessionAttribute: enums.INDEXED_VALUE_TYPE_KEYWORD,
	wire.StateAttribute:   enums.INDEXED_VALUE_TYPE_KEYWORD,
}

// prepareDatabase creates Temporal's database if home has none, and returns the
// configuration for opening it.
func prepareDatabase(ctx context.Context, home string) (*config.SQL, error) {
	path := filepath.Join(home, databaseFile)
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		if err := createDatabase(ctx, path); err != nil {
			return nil, fmt.Errorf("create %s: %w", path, err)
		}
	}
	if err := checkVersion(ctx, path); err != nil {
		return nil, err
	}
	// A write that Temporal has acknowledged must survive a power cut, or an
	// effect could run twice.
	return sqliteConfig(path, map[string]string{"journal_mode": "wal", "synchronous": "full", "busy_timeout": "10000"}), nil
}

func sqliteConfig(path string, pragmas map[string]string) *config.SQL {
	return &config.SQL{PluginName: sqliteplugin.PluginName, DatabaseName: uriPath(path), ConnectAttributes: pragmas}
}

// uriPath escapes a path for SQLite's file: URIs.
func uriPath(path string) string { return (&url.URL{Path: path}).EscapedPath() }

// createDatabase builds the database under a temporary name and then renames it, so
// that a crash cannot leave a half-built database at path.
func createDatabase(ctx context.Context, path string) error {
	home := filepath.Dir(path)
	entries, err := os.ReadDir(home)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		// Remove half-built databases that earlier crashes left. Also remove the
		// write-ahead log of a deleted database, because SQLite would apply it to the
		// new one.
		if name := entry.Name(); strings.HasPrefix(name, tempPrefix) || name == databaseFile+"-wal" || name == databaseFile+"-shm" {
			if err := os.Remove(filepath.Join(home, name)); err != nil {
				return err
			}
		}
	}

	// The server caches connections by file name for the life of the process,
	// so the name must be new.
	temp := filepath.Join(home, tempPrefix+uuid.NewString())
	file, err := os.OpenFile(temp, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	cfg := sqliteConfig(temp, map[string]string{"journal_mode": "memory", "synchronous": "off"})
	if err := sqliteschema.SetupSchema(cfg); err != nil {
		return err
	}
	namespace, err := sqliteschema.NewNamespaceConfig(clusterName, localhost.Namespace, false, searchAttributes)
	if err != nil {
		return err
	}
	namespace.Detail.Config.Retention = durationpb.New(retention)
	if err := sqliteschema.CreateNamespaces(cfg, namespace); err != nil {
		return err
	}
	if err := recordVersion(ctx, temp, headers.ServerVersion); err != nil {
		return err
	}
	if err := file.Sync(); err != nil {
		return err
	}
	return os.Rename(temp, path)
}

func recordVersion(ctx context.Context, path, version string) error {
	db, err := sql.Open("sqlite", "file:"+uriPath(path))
	if err != nil {
		return err
	}
	defer db.Close()
	_, err = db.ExecContext(ctx, `CREATE TABLE belay_origin AS SELECT ? AS server_version`, version)
	return err
}

// checkVersion refuses a database that was created by a different minor release of the
// Temporal server. Temporal changes its tables between minor releases, and does not
// have a complete set of migrations for SQLite.
func checkVersion(ctx context.Context, path string) error {
	const startAfresh = "move the file away to start afresh, which abandons open runs and Schedules"
	db, err := sql.Open("sqlite", "file:"+uriPath(path)+"?_pragma=busy_timeout(10000)")
	if err != nil {
		return err
	}
	defer db.Close()
	var version string
	if err := db.QueryRowContext(ctx, `SELECT server_version FROM belay_origin`).Scan(&version); err != nil {
		return fmt.Errorf("cannot read %s (%w): if it is damaged, %s", path, err, startAfresh)
	}
	if minorRelease(version) != minorRelease(headers.ServerVersion) {
		return fmt.Errorf("%s was made by Temporal %s, and this program has %s: go back to the Belay that made it, or %s",
			path, version, headers.ServerVersion, startAfresh)
	}
	return nil
}

func minorRelease(version string) string {
	major, rest, _ := strings.Cut(version, ".")
	minor, _, _ := strings.Cut(rest, ".")
	return major + "." + minor
}
