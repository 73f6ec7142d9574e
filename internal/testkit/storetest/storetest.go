// Package storetest gives tests real databases.
package storetest

import (
	"context"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/store"
)

// SQLite returns the location of a new SQLite database.
func SQLite(t testing.TB) string { return filepath.Join(t.TempDir(), "store.db") }

// Open opens a store for the length of a test.
func Open(t testing.TB, location string) *store.Store {
	t.Helper()
	s, err := store.Open(context.Background(), location)
	require.NoError(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

// Each runs a suite once on SQLite and once on PostgreSQL. Each call of database
// returns the location of a new, empty database.
func Each(t *testing.T, suite func(t *testing.T, database func(testing.TB) string)) {
	t.Run("sqlite", func(t *testing.T) {
		t.Parallel()
		suite(t, SQLite)
	})
	t.Run("postgres", func(t *testing.T) {
		t.Parallel()
		suite(t, StartPostgres(t).Database)
	})
}
