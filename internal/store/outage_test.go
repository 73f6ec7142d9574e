package store

import (
	"database/sql"
	"io/fs"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/harness"
)

// PostgreSQL removes its Unix socket while it restarts, so connecting to it fails
// with the system's "no such file or directory".
func TestAMissingSocketIsNotAMissingRow(t *testing.T) {
	db, err := sql.Open("pgx", "postgres://belay@/belay?host="+t.TempDir())
	require.NoError(t, err)
	defer db.Close()
	s, ctx := &Store{Reader: Reader{db}, db: db}, t.Context()
	documents := s.Documents(harness.Identity{})

	for name, query := range map[string]func() error{
		"a run":         func() error { _, err := s.Run(ctx, "acme/run"); return err },
		"an effect":     func() error { _, err := OrZero(s.Effect(ctx, "key")); return err },
		"an artifact":   func() error { _, err := s.Artifacts(Run{}).Read(ctx, "art-1"); return err },
		"a document":    func() error { _, err := documents.Get(ctx, "notes", "a"); return err },
		"a transaction": func() error { return documents.Delete(ctx, "notes", "a") },
	} {
		err := query()
		assert.ErrorContains(t, err, "no such file", name)
		assert.NotErrorIs(t, err, ErrNotFound, name)
		assert.NotErrorIs(t, err, fs.ErrNotExist, name)
	}
}

func TestAbilitiesGetErrNotExistForWhatIsAbsent(t *testing.T) {
	s, err := Open(t.Context(), filepath.Join(t.TempDir(), "store.db"))
	require.NoError(t, err)
	defer s.Close()

	_, err = s.Documents(harness.Identity{}).Get(t.Context(), "notes", "a")
	assert.Equal(t, fs.ErrNotExist, err)
	_, err = s.Artifacts(Run{}).Read(t.Context(), "art-1")
	assert.Equal(t, fs.ErrNotExist, err)
	assert.NotErrorIs(t, fs.ErrNotExist, ErrNotFound, "a missing file is not a missing row")
}
