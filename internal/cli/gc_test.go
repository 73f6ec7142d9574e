package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/localhost"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/testkit/storetest"
)

func TestGCTakesItsAgeFromTheFlagThenTheSettingsAndStaysInItsTenant(t *testing.T) {
	home := t.TempDir()
	t.Setenv("BELAY_HOME", home)
	t.Setenv("BELAY_DATABASE_URL", "")
	s := storetest.Open(t, localhost.StorePath(home))
	for key, days := range map[runid.Key]time.Duration{"default/a": 31, "default/b": 8, "default/c": 2, "other/a": 31} {
		require.NoError(t, s.CreateRun(t.Context(), store.NewRun{Key: key, Identity: harness.Identity{Tenant: key.Tenant(), User: "ada", Session: key.RunID()}}))
		require.NoError(t, s.UpdateRun(t.Context(), key, func(tx *store.RunTx) error {
			tx.Run.Status, tx.Run.FinishedAt = harness.Completed, store.Now().Add(-days*24*time.Hour)
			return nil
		}))
	}
	gc := func(status int, flags string) string {
		t.Helper()
		stdout, _, got := commandLine(t, strings.Fields("gc "+flags)...)
		require.Equal(t, status, got, flags)
		return stdout
	}

	for _, flags := range []string{"--older-than 0s", "--older-than=-1h", "--older-than 7", "--older-than 999999999d", "--all-tenants --tenant other"} {
		assert.Empty(t, gc(2, flags))
	}
	assert.Equal(t, "Would remove 3 runs, 3 sessions, 3 events and 0 artifacts (0 bytes).\n", gc(0, "--dry-run --older-than 1D"))
	assert.JSONEq(t, `{"runs": 1, "kept": 0, "sessions": 1, "events": 1, "artifacts": 0, "artifact_bytes": 0}`, gc(0, "--json"))
	require.NoError(t, os.WriteFile(filepath.Join(home, localhost.SettingsFile), []byte("retention: 7d\n"), 0o600))
	assert.Contains(t, gc(0, "--older-than 240h"), "Removed 0 runs")
	assert.Contains(t, gc(0, "--all-tenants"), "Removed 2 runs")
	_, err := s.Run(t.Context(), "default/c")
	assert.NoError(t, err)
}
