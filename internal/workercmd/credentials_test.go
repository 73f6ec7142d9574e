package workercmd

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheWorkersOwnCredentialsAreHiddenFromCommands(t *testing.T) {
	home := t.TempDir()
	profile := filepath.Join(home, "temporal.toml")
	require.NoError(t, os.WriteFile(profile, []byte("[profile.fleet.tls]\nclient_key_path = '/keys/profile.key'\n"), 0o600))
	for name, value := range map[string]string{
		"HOME": home, "TEMPORAL_CONFIG_FILE": profile, "TEMPORAL_PROFILE": "fleet",
		"PGPASSFILE": "/keys/pgpass", "PGSERVICEFILE": "/keys/services", "PGSSLKEY": "",
		"BELAY_DATABASE_URL": "postgres://belay@db.invalid/belay?sslkey=/keys/db.key&passfile=/keys/passwords",
	} {
		t.Setenv(name, value)
	}
	config := defaults()
	hidden := config.confinement().Hidden
	assert.Subset(t, hidden, []string{
		profile, "/keys/profile.key", "/keys/pgpass", "/keys/services", "/keys/db.key", "/keys/passwords", filepath.Join(home, ".postgresql"),
	})
	assert.NotContains(t, hidden, "", "an empty path stands for the working folder")

	t.Setenv("TEMPORAL_TLS_CLIENT_KEY_PATH", "/keys/variable.key")
	assert.Contains(t, config.confinement().Hidden, "/keys/variable.key")
}
