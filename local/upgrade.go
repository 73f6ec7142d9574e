package local

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

	"go.temporal.io/server/common/headers"
	"go.temporal.io/server/schema"
	sqliteschema "go.temporal.io/server/schema/sqlite"
	"go.uber.org/zap"
	"modernc.org/sqlite"
)

// schemaVersions gives the version of the SQLite schema in each minor release of
// Temporal whose database this program can open. When go.mod moves to another release,
// add a line for it.
var schemaVersions = map[string]string{
	"1.29": "0.10",
	"1.30": "0.10",
	"1.31": "0.11",
	"1.32": "0.11",
}

// These are paths in [schema.Assets].
const (
	schemaChanges    = "sqlite/v3/temporal/versioned"
	visibilitySchema = "sqlite/v3/visibility/schema.sql"
)

// upgradeDatabase brings a database from an earlier minor release of Temporal up to this
// program's release. It refuses a database from a later release.
//
// It first copies the database to a backup. It then changes the tables and the recorded
// release in one transaction. After a crash the database is therefore either wholly old
// or wholly new, and the next start upgrades an old one again.
func upgradeDatabase(ctx context.Context, file string, log *zap.Logger) error {
	const startAfresh = "move the file away to start afresh, which abandons open runs and Schedules"
	db, err := sql.Open("sqlite", "file:"+uriPath(file)+"?_txlock=immediate&_pragma=busy_timeout(10000)&_pragma=synchronous(full)")
	if err != nil {
		return err
	}
	defer db.Close()
	var version string
	if err := db.QueryRowContext(ctx, `SELECT server_version FROM belay_origin`).Scan(&version); err != nil {
		return fmt.Errorf("cannot read %s (%w): if it is damaged, %s", file, err, startAfresh)
	}
	release, current := minorRelease(version), minorRelease(headers.ServerVersion)
	switch {
	case release == current:
		return nil
	case compareVersions(release, current) > 0:
		return fmt.Errorf("%s belongs to Temporal %s, which is newer than this program's %s: upgrade Belay, or %s",
			file, version, headers.ServerVersion, startAfresh)
	case schemaVersions[release] == "":
		return fmt.Errorf("%s belongs to Temporal %s, which this program's %s cannot upgrade: go back to the Belay that made it, or %s",
			file, version, headers.ServerVersion, startAfresh)
	}

	backup := backupPath(file, release)
	log.Info("upgrading Temporal's database", zap.String("from", version), zap.String("to", headers.ServerVersion), zap.String("backup", backup))
	if err := backUp(ctx, db, backup); err != nil {
		return fmt.Errorf("back up %s before upgrading it from Temporal %s: %w", file, version, err)
	}
	if err := changeSchema(ctx, db, schema.Assets(), schemaVersions[release]); err != nil {
		return fmt.Errorf("cannot upgrade %s from Temporal %s, so it is unchanged: %w", file, version, err)
	}
	return nil
}

func backupPath(file, release string) string { return file + ".backup-" + release }

func minorRelease(version string) string {
	major, rest, _ := strings.Cut(version, ".")
	minor, _, _ := strings.Cut(rest, ".")
	return major + "." + minor
}

// compareVersions orders versions such as 0.9 and v0.10 by their numbers.
func compareVersions(a, b string) int {
	numbers := func(version string) (parts []int) {
		for part := range strings.SplitSeq(strings.TrimPrefix(version, "v"), ".") {
			n, _ := strconv.Atoi(part) // Anything but a number counts as zero.
			parts = append(parts, n)
		}
		return parts
	}
	return slices.Compare(numbers(a), numbers(b))
}

// backUp copies a database, with whatever is still in its write-ahead log, to the file
// target. That file appears only when it is complete.
func backUp(ctx context.Context, db *sql.DB, target string) error {
	return writeDraft(target, func(draft string) error {
		conn, err := db.Conn(ctx)
		if err != nil {
			return err
		}
		defer conn.Close()
		return conn.Raw(func(driverConn any) error {
			source, ok := driverConn.(interface {
				NewBackup(string) (*sqlite.Backup, error)
			})
			if !ok {
				return errors.New("the SQLite driver cannot make backups")
			}
			backup, err := source.NewBackup("file:" + uriPath(draft))
			if err != nil {
				return err
			}
			const allPages = -1
			_, err = backup.Step(allPages)
			return errors.Join(err, backup.Finish())
		})
	})
}

// changeSchema applies, in one transaction, the changes that came after a version of
// the schema.
func changeSchema(ctx context.Context, db *sql.DB, assets fs.FS, from string) error {
	scripts, err := scriptsAfter(assets, from)
	if err != nil {
		return err
	}
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // It fails only after a commit or a lost connection.
	for _, script := range scripts {
		if err := execScript(ctx, tx, assets, script); err != nil {
			return err
		}
	}
	if err := rebuildVisibility(ctx, tx, assets); err != nil {
		return fmt.Errorf("rebuild the list of workflows: %w", err)
	}
	if _, err := tx.ExecContext(ctx, `UPDATE belay_origin SET server_version = ?`, headers.ServerVersion); err != nil {
		return err
	}
	return tx.Commit()
}

// scriptsAfter returns the paths of Temporal's scripts that lead from a version of the
// schema to the current one, in order.
func scriptsAfter(assets fs.FS, from string) ([]string, error) {
	entries, err := fs.ReadDir(assets, schemaChanges)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return compareVersions(a.Name(), b.Name()) })
	var scripts []string
	for _, entry := range entries {
		version := entry.Name()
		if compareVersions(version, from) <= 0 || compareVersions(version, sqliteschema.Version) > 0 {
			continue
		}
		folder := path.Join(schemaChanges, entry.Name())
		var manifest struct{ SchemaUpdateCqlFiles []string }
		data, err := fs.ReadFile(assets, path.Join(folder, "manifest.json"))
		if err == nil {
			err = json.Unmarshal(data, &manifest)
		}
		if err != nil {
			return nil, fmt.Errorf("read the manifest of schema %s: %w", version, err)
		}
		for _, name := range manifest.SchemaUpdateCqlFiles {
			scripts = append(scripts, path.Join(folder, name))
		}
	}
	return scripts, nil
}

func execScript(ctx context.Context, tx *sql.Tx, assets fs.FS, name string) error {
	script, err := fs.ReadFile(assets, name)
	if err == nil {
		_, err = tx.ExecContext(ctx, string(script))
	}
	if err != nil {
		return fmt.Errorf("apply %s: %w", name, err)
	}
	return nil
}

// rebuildVisibility creates the tables that list and search workflows anew, and copies
// the old rows into them. Temporal changes these tables between releases, but has no
// versioned scripts for them on SQLite.
func rebuildVisibility(ctx context.Context, tx *sql.Tx, assets fs.FS) error {
	// Dropping a table also drops its indexes and triggers. The virtual tables are
	// full-text indexes, which the new triggers fill again.
	var dropIndexes string
	if err := tx.QueryRowContext(ctx, `
		SELECT coalesce(group_concat(format('DROP TABLE "%w";', name), ''), '') FROM pragma_table_list
		WHERE type = 'virtual' AND name GLOB 'executions_visibility_*'`).Scan(&dropIndexes); err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, `
		CREATE TABLE belay_old_visibility AS SELECT * FROM executions_visibility;
		DROP TABLE executions_visibility;`+dropIndexes); err != nil {
		return err
	}
	if err := execScript(ctx, tx, assets, visibilitySchema); err != nil {
		return err
	}
	// pragma_table_info leaves out generated columns, which cannot be written.
	var columns string
	if err := tx.QueryRowContext(ctx, `
		SELECT group_concat(format('"%w"', name)) FROM pragma_table_info('executions_visibility')
		WHERE name IN (SELECT name FROM pragma_table_info('belay_old_visibility'))`).Scan(&columns); err != nil {
		return err
	}
	_, err := tx.ExecContext(ctx, `
		INSERT INTO executions_visibility (`+columns+`) SELECT `+columns+` FROM belay_old_visibility;
		DROP TABLE belay_old_visibility`)
	return err
}
