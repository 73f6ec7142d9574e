package doctor

import (
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"

	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/terminal"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/store/namespace"
	"github.com/belay/belay/internal/testkit/storetest"
	"github.com/belay/belay/internal/testkit/temporaltest"
)

func TestMain(m *testing.M) { temporaltest.Main(m) }

func TestAStoreOfAnotherNamespaceIsAProblem(t *testing.T) {
	server, database := temporaltest.Server(t), storetest.SQLite(t)
	defer server.Client().Close()
	s := storetest.Open(t, database)
	check := func() finding {
		d := &doctor{app: &app.App{Terminal: terminal.New(nil, io.Discard, io.Discard)}}
		load := func() (client.Options, error) { return client.Options{HostPort: server.FrontendHostPort()}, nil }
		d.checkTemporal(t.Context(), load, s, "queue")
		return d.findings[0]
	}
	assert.Equal(t, gradeOK, check().Status, "a new store has no namespace")

	actual, err := (&namespace.Guard{Temporal: server.Client()}).Describe(t.Context())
	require.NoError(t, err)
	require.NoError(t, s.ReplaceNamespace(t.Context(), store.Namespace{}, actual))
	assert.Equal(t, gradeOK, check().Status)

	require.NoError(t, s.ReplaceNamespace(t.Context(), actual, store.Namespace{Name: "production", ID: "other"}))
	found := check()
	assert.Equal(t, gradeProblem, found.Status)
	assert.Contains(t, found.Detail, `belongs to the Temporal namespace "production"`)
	assert.Contains(t, found.Fix, namespace.MoveVariable+"="+actual.ID)
}
