package store_test

import (
	"context"
	"fmt"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/store"
)

func (f *fixture) emitText(key runid.Key, text string) {
	f.update(key, func(tx *store.RunTx) error { return tx.Emit(f.ctx, harness.TextDelta, harness.Delta{Text: text}) })
}

func (f *fixture) pageIsBounded() {
	key := f.create("r", ann)
	for range 10 {
		f.emitText(key, strings.Repeat("x", 1000))
	}
	page, err := f.Store.EventPage(f.ctx, key, 1, 100, 2500)
	require.NoError(f, err)
	assert.Len(f, page, 3)
}

func (f *fixture) readersWake() {
	ctx, cancel := context.WithCancel(f.ctx)
	defer cancel()
	var keys []runid.Key
	woken := make(chan runid.Key)
	for i := range 5 {
		key := f.create(fmt.Sprint("r", i), inSession(fmt.Sprint("s", i)))
		keys = append(keys, key)
		go func() {
			f.Store.AwaitEvents(ctx, key, 1)
			woken <- key
		}()
	}
	for _, key := range keys[:4] {
		f.emitText(key, "more")
		assert.Equal(f, key, <-woken)
	}
	cancel()
	assert.Equal(f, keys[4], <-woken)
}
