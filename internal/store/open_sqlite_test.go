package store_test

import (
	"context"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/store"
)

func TestStoreThatIsSetUpOpensWhileAnotherProcessHoldsItsLock(t *testing.T) {
	path := filepath.Join(t.TempDir(), "belay.db")
	s, err := store.Open(t.Context(), path)
	require.NoError(t, err)
	require.NoError(t, s.Close())
	held := flock.New(path + ".lock")
	require.NoError(t, held.Lock())
	defer held.Close()

	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	s, err = store.Open(ctx, path)
	require.NoError(t, err)
	assert.NoError(t, s.Close())
}

func TestPathThatIsTooLongForSQLiteIsNamedAsTheCause(t *testing.T) {
	_, err := store.Open(t.Context(), t.TempDir()+strings.Repeat("/folder", 75)+"/belay.db")
	assert.ErrorContains(t, err, "too long for SQLite")
}
