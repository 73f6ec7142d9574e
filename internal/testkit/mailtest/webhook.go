package mailtest

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/belay/belay/watch/webhook"
)

// HookSecret is part of the path of a [Hook]'s URL, like the token in a Slack webhook's
// URL.
const HookSecret = "hook-secret-T0KEN"

// Hook is a webhook receiver. It keeps duplicates.
type Hook struct {
	URL string

	mu       sync.Mutex
	payloads []webhook.Payload
	script   []int
}

// NewHook starts a receiver.
func NewHook(t testing.TB) *Hook {
	h := &Hook{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var payload webhook.Payload
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&payload))
		assert.Equal(t, []string{http.MethodPost, "/services/" + HookSecret, "application/json"}, []string{r.Method, r.URL.Path, r.Header.Get("Content-Type")})
		if isNotice := payload.Events == nil; !isNotice {
			assert.Equal(t, payload.DigestID, r.Header.Get("Idempotency-Key"))
		}
		h.mu.Lock()
		defer h.mu.Unlock()
		code := next(&h.script)
		if code > 0 {
			w.Header().Set("Location", "/elsewhere")
			w.Header().Set("Retry-After", "120")
			http.Error(w, "cannot POST "+r.URL.Path, code)
			return
		}
		h.payloads = append(h.payloads, payload)
		if code == LoseReply {
			panic(http.ErrAbortHandler)
		}
	}))
	t.Cleanup(server.Close)
	h.URL = server.URL + "/services/" + HookSecret
	return h
}

// Script sets the statuses with which the next requests are refused.
func (h *Hook) Script(codes ...int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.script = codes
}

// Payloads returns the payloads that the receiver has accepted.
func (h *Hook) Payloads() []webhook.Payload {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.payloads)
}

// Subjects returns the subject of every event in the accepted payloads, in order.
func (h *Hook) Subjects() (subjects []string) {
	for _, payload := range h.Payloads() {
		for _, event := range payload.Events {
			subjects = append(subjects, event.Subject)
		}
	}
	return subjects
}
