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

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/server/common/config"
	"go.temporal.io/server/common/headers"
	sqliteplugin "go.temporal.io/server/common/persistence/sql/sqlplugin/sqlite"
	sqliteschema "go.temporal.io/server/schema/sqlite"
	"go.uber.org/zap"
	"google.golang.org/protobuf/types/known/durationpb"
	_ "modernc.org/sqlite" // the "sqlite" driver

	"github.com/belay/belay/internal/localhost"
	"github.com/belay/belay/internal/wire"
)

const (
	databaseFile = "temporal.db"
	draftPrefix  = databaseFile + ".draft-"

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

// prepareDatabase creates Temporal's database if home has none, or upgrades it if it is
// from an earlier release. It returns the configuration for opening the database.
func prepareDatabase(ctx context.Context, home string, log *zap.Logger) (*config.SQL, error) {
	path := filepath.Join(home, databaseFile)
	if err := removeDrafts(home); err != nil {
		return nil, err
	}
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		if err := createDatabase(ctx, path); err != nil {
			return nil, fmt.Errorf("create %s: %w", path, err)
		}
	}
	if err := upgradeDatabase(ctx, path, log); err != nil {
		return nil, err
	}
	// A write that Temporal has acknowledged must survive a power cut, or an
	// effect could run twice. On macOS, only fullfsync makes a sync empty the drive's cache.
	return sqliteConfig(path, map[string]string{"journal_mode": "wal", "synchronous": "full", "fullfsync": "on", "busy_timeout": "10000"}), nil
}

func sqliteConfig(path string, pragmas map[string]string) *config.SQL {
	return &config.SQL{PluginName: sqliteplugin.PluginName, DatabaseName: uriPath(path), ConnectAttributes: pragmas}
}

// uriPath escapes a path for SQLite's file: URIs.
func uriPath(path string) string { return (&url.URL{Path: path}).EscapedPath() }

func createDatabase(ctx context.Context, path string) error {
	return writeDraft(path, func(draft string) error {
		cfg := sqliteConfig(draft, map[string]string{"journal_mode": "memory", "synchronous": "off"})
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
		return recordVersion(ctx, draft, headers.ServerVersion)
	})
}

// writeDraft has write build a database under a temporary name, and then renames it to
// path. A crash therefore cannot leave a half-built database at path.
func writeDraft(path string, write func(draft string) error) error {
	// The server caches connections by file name for the life of the process, so the
	// name must be new.
	home := filepath.Dir(path)
	file, err := os.CreateTemp(home, draftPrefix)
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	if err := write(file.Name()); err != nil {
		return err
	}
	if err := file.Sync(); err != nil {
		return err
	}
	// SQLite would apply the write-ahead log of a deleted database to the new one.
	for _, suffix := range []string{"-wal", "-shm"} {
		if err := os.Remove(path + suffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	folder, err := os.Open(home)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

// removeDrafts removes the half-built databases that crashes have left in home.
func removeDrafts(home string) error {
	entries, err := os.ReadDir(home)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), draftPrefix) {
			if err := os.Remove(filepath.Join(home, entry.Name())); err != nil {
				return err
			}
		}
	}
	return nil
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
