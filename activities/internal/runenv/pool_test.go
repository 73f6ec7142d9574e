package runenv

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
)

type resource struct{ closed atomic.Bool }

func (r *resource) Close() error {
	r.closed.Store(true)
	return nil
}

func TestAResourceIsClosedOnlyOnceItHasBeenIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared, release, err := newPool[string, *resource](zap.NewNop()).get("key", func() (*resource, error) { return &resource{}, nil })
		require.NoError(t, err)
		time.Sleep(2 * idleLife)
		release()
		time.Sleep(idleLife - time.Second)
		assert.False(t, shared.closed.Load())
		time.Sleep(2 * time.Second)
		assert.True(t, shared.closed.Load())
	})
}
