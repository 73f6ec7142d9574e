package runview

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/testkit/storetest"
	"github.com/belay/belay/model"
)

func TestLargeEventsAllArriveInBatchesOfBoundedSize(t *testing.T) {
	const deltas, deltaBytes = 60, 50_000
	ctx, database, key := t.Context(), storetest.SQLite(t), runid.NewKey("acme", "r")
	s := storetest.Open(t, database)
	require.NoError(t, s.CreateRun(ctx, store.NewRun{
		Key: key, Identity: harness.Identity{Tenant: "acme", User: "ada", Session: "s"},
		Spec: store.Spec{Harness: "base", Input: model.NewMessage(model.User, "task").Parts},
	}))
	require.NoError(t, s.UpdateRun(ctx, key, func(tx *store.RunTx) error {
		for range deltas {
			require.NoError(t, tx.Emit(ctx, harness.TextDelta, harness.Delta{Text: strings.Repeat("x", deltaBytes)}))
		}
		tx.Run.Status, tx.Run.FinishedAt = harness.Completed, store.Now()
		return store.ResultRecord.Put(ctx, tx.Tx, key, harness.Result{Status: harness.Completed})
	}))
	client, err := belay.Connect(ctx, belay.Config{Database: database, Home: t.TempDir()})
	require.NoError(t, err)
	defer client.Close()
	run, err := client.As("acme", "ada").Run(ctx, "r")
	require.NoError(t, err)

	seen := 0
	for batch, err := range Watch(ctx, run, 1) {
		require.NoError(t, err)
		assert.LessOrEqual(t, len(batch.Events), maxBatchBytes/deltaBytes+1)
		seen += len(batch.Events)
	}
	assert.Equal(t, deltas, seen)
}
