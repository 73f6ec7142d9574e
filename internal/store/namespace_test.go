package store_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/testkit/storetest"
)

func TestTheNamespaceChangesOnlyFromTheOneThatTheCallerSaw(t *testing.T) {
	storetest.Each(t, func(t *testing.T, database func(testing.TB) string) {
		s := storetest.Open(t, database(t))
		none, first, second := store.Namespace{}, store.Namespace{Name: "a", ID: "1"}, store.Namespace{Name: "a", ID: "2"}
		for _, step := range []struct{ old, next, want store.Namespace }{{none, first, first}, {none, second, first}, {first, second, second}} {
			require.NoError(t, s.ReplaceNamespace(t.Context(), step.old, step.next))
			got, err := s.Namespace(t.Context())
			require.NoError(t, err)
			assert.Equal(t, step.want, got)
		}
	})
}
