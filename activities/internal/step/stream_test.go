package step

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/testkit/storetest"
	"github.com/belay/belay/model"
)

func newStreamRun(t *testing.T) (*store.Store, runid.Key) {
	db, key := storetest.Open(t, storetest.SQLite(t)), runid.NewKey("tenant", "run")
	require.NoError(t, db.CreateRun(t.Context(), store.NewRun{
		Key: key, Identity: harness.Identity{Tenant: "tenant", User: "user", Session: "session"},
		Spec: store.Spec{Input: model.NewMessage(model.User, "Talk.").Parts},
	}))
	return db, key
}

func TestABacklogIsStoredInBatchesThatSplitNoCharacter(t *testing.T) {
	ctx := t.Context()
	db, key := newStreamRun(t)
	transact := func(ctx context.Context, f func(*store.RunTx) error) error { return db.UpdateRun(ctx, key, f) }
	shown := func() string {
		events, err := db.Events(ctx, key, 0, 1000)
		require.NoError(t, err)
		var text strings.Builder
		for _, event := range events {
			var delta harness.Delta
			require.NoError(t, event.Decode(&delta))
			text.WriteString(delta.Text)
		}
		return text.String()
	}
	s := NewStream(ctx, harness.TextDelta, "call", math.MaxInt, transact)
	s.Close()
	// The character has three bytes, so neither the pieces nor the batches end with one.
	text := strings.Repeat("漢", maxBatchBytes)
	s.Add(text[:1])
	s.send(ctx, transact)
	require.Empty(t, shown())
	s.Add(text[1:100])
	s.Add(text[100:])
	s.send(ctx, transact)
	require.Equal(t, maxBatchBytes/3*3, len(shown()))

	rolledBack := errors.New("rolled back")
	require.ErrorIs(t, transact(ctx, func(tx *store.RunTx) error { return errors.Join(s.Flush(ctx, tx), rolledBack) }), rolledBack)
	require.NoError(t, transact(ctx, func(tx *store.RunTx) error { return s.Flush(ctx, tx) }))
	require.True(t, shown() == text, "the events do not add up to the text")
}

func TestClosingLeavesAtMostABatchForTheLastTransaction(t *testing.T) {
	db, key := newStreamRun(t)
	s := NewStream(t.Context(), harness.TextDelta, "call", math.MaxInt, func(ctx context.Context, f func(*store.RunTx) error) error {
		return db.UpdateRun(ctx, key, f)
	})
	s.Add(strings.Repeat("x", 3*maxBatchBytes))
	s.Close()
	require.LessOrEqual(t, s.pendingBytes(), maxBatchBytes)
}

func TestTextIsShownOnceWhateverBecameOfACommitThatFailed(t *testing.T) {
	for _, committed := range []bool{false, true} {
		t.Run(fmt.Sprint("committed ", committed), func(t *testing.T) {
			ctx := t.Context()
			db, key := newStreamRun(t)
			lost := errors.New("connection lost")
			works := func(ctx context.Context, f func(*store.RunTx) error) error { return db.UpdateRun(ctx, key, f) }
			fails := func(ctx context.Context, f func(*store.RunTx) error) error {
				_ = works(ctx, func(tx *store.RunTx) error {
					if err := f(tx); err != nil || committed {
						return err
					}
					return lost
				})
				// Another call's event may take the number that the batch would have had.
				require.NoError(t, works(ctx, func(tx *store.RunTx) error {
					return tx.Emit(ctx, harness.TextDelta, harness.Delta{CallID: "other"})
				}))
				return lost
			}

			s := NewStream(ctx, harness.TextDelta, "call", math.MaxInt, works)
			s.Close()
			for i, transact := range []Transactor{fails, works, fails, fails} {
				s.Add(fmt.Sprint(i))
				s.AddAs(harness.ThinkingDelta, "t")
				s.send(ctx, transact)
			}
			s.Add("!")
			require.NoError(t, works(ctx, func(tx *store.RunTx) error { return s.Flush(ctx, tx) }))

			events, err := db.Events(ctx, key, 0, 100)
			require.NoError(t, err)
			shown := ""
			for _, event := range events {
				var delta harness.Delta
				require.NoError(t, event.Decode(&delta))
				if event.Type == harness.ThinkingDelta {
					delta.Text = strings.ToUpper(delta.Text)
				}
				shown += delta.Text
			}
			require.Equal(t, "0T1T2T3T!", shown)
		})
	}
}
