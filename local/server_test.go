package local

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/server/common/primitives"
	"go.uber.org/zap"

	"github.com/belay/belay/internal/localhost"
)

func TestDamagedDatabaseIsReportedAndKept(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	path := filepath.Join(home, databaseFile)
	require.NoError(t, os.WriteFile(path, []byte("not a database"), 0o600))

	_, err := Start(t.Context(), Options{Home: home})
	assert.ErrorContains(t, err, "cannot read "+path)
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, "not a database", string(data))
}

func TestPortTakenAtTheLastMomentIsNotFatal(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	claim, err := localhost.NewClaim(t.Context(), home, false)
	require.NoError(t, err)
	defer claim.Release()
	database, err := prepareDatabase(t.Context(), home, zap.NewNop())
	require.NoError(t, err)
	ports, err := freePorts(0)
	require.NoError(t, err)
	taken, err := listen()
	require.NoError(t, err)
	defer taken.Close()
	ports[primitives.FrontendService] = portOf(taken.Addr().String())

	_, err = newServer(database, claim.Credential, ports, zap.NewNop())
	require.ErrorIs(t, err, errPortTaken)

	s, err := startServer(database, claim.Credential, ports[primitives.FrontendService], zap.NewNop())
	require.NoError(t, err)
	assert.NoError(t, s.stop())
}
