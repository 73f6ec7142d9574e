package upgrade

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/belay/belay/watch/webhook"
)

// receiver takes a watch's digests, and keeps duplicates. While it is down it refuses them, with no
// Retry-After header, so the watch soon tries again.
type receiver struct {
	url  string
	down atomic.Bool

	mu       sync.Mutex
	subjects []string
}

func newReceiver(t *testing.T) *receiver {
	r := &receiver{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if r.down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		var digest webhook.Payload
		assert.NoError(t, json.NewDecoder(request.Body).Decode(&digest))
		r.mu.Lock()
		defer r.mu.Unlock()
		for _, event := range digest.Events {
			r.subjects = append(r.subjects, event.Subject)
		}
	}))
	t.Cleanup(server.Close)
	r.url = server.URL
	return r
}

// announced returns the subjects of the mail in the digests that were accepted, in order.
func (r *receiver) announced() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.subjects)
}
