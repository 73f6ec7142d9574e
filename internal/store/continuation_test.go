package store_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/store"
)

func TestAnOlderWorkerCannotDecodeTheSpecOfAContinuation(t *testing.T) {
	root := store.Spec{Harness: "base", Continues: "acme/earlier", Settings: store.Settings{TaskQueue: "q"}}
	for _, spec := range []store.Spec{root, root.Inherited(), root.ForFork(store.Spec{})} {
		encoded, err := json.Marshal(spec)
		require.NoError(t, err)
		var decoded store.Spec
		require.NoError(t, json.Unmarshal(encoded, &decoded))
		assert.Equal(t, spec, decoded)

		var older struct{ Harness string }
		assert.Equal(t, spec.Continues != "", json.Unmarshal(encoded, &older) != nil)
	}
	assert.Equal(t, root.Continues, root.Inherited().Continues)
}

func TestAWorkerOfTheFirstReleaseFindsNoManifestInASnapshot(t *testing.T) {
	snapshot := store.HarnessSnapshot{Manifest: []byte("{}"), Instructions: "Be brief."}
	encoded, err := json.Marshal(snapshot)
	require.NoError(t, err)
	var older struct {
		Manifest     []byte
		Instructions string
	}
	require.NoError(t, json.Unmarshal(encoded, &older))
	assert.Nil(t, older.Manifest)
	assert.Equal(t, snapshot.Instructions, older.Instructions)

	for _, stored := range []string{string(encoded), `{"manifest": "e30=", "instructions": "Be brief."}`} {
		var decoded store.HarnessSnapshot
		require.NoError(t, json.Unmarshal([]byte(stored), &decoded))
		assert.Equal(t, snapshot, decoded)
	}
}
