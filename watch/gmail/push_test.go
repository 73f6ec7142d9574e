package gmail_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/testkit/fakegmail"
	"github.com/belay/belay/watch/gmail"
)

func TestOnlyGooglesPushForThisSubscriptionWakes(t *testing.T) {
	newFake(t)
	var woken []string
	var failure error
	handler, err := gmail.PushHandler(gmail.PushOptions{Audience: fakegmail.Audience, ServiceAccount: fakegmail.ServiceAccount},
		func(_ context.Context, mailbox string) error { woken = append(woken, mailbox); return failure })
	require.NoError(t, err)
	serve := func(request *http.Request) int {
		recorder := httptest.NewRecorder()
		handler.ServeHTTP(recorder, request)
		return recorder.Code
	}
	push := func(claims map[string]any) *http.Request { return fakegmail.Push(t, "/", "Me@example.com", claims) }

	for claim, value := range map[string]any{"iss": "https://example.org", "aud": "https://example.org", "email": "other@test.iam.gserviceaccount.com",
		"email_verified": false, "exp": time.Now().Add(-time.Minute).Unix()} {
		assert.Equal(t, http.StatusUnauthorized, serve(push(map[string]any{claim: value})), claim)
	}
	good, other := strings.Split(push(nil).Header.Get("Authorization"), "."), strings.Split(push(map[string]any{"sub": "x"}).Header.Get("Authorization"), ".")
	for _, header := range []string{"", "Bearer x", good[0] + "." + good[1] + "." + other[2], "Bearer eyJhbGciOiJub25lIn0." + good[1] + "."} {
		request := push(nil)
		request.Header.Set("Authorization", header)
		assert.Equal(t, http.StatusUnauthorized, serve(request), header)
	}
	assert.Equal(t, http.StatusBadRequest, serve(fakegmail.Push(t, "/", "", nil)))
	assert.Empty(t, woken)

	assert.Equal(t, http.StatusNoContent, serve(push(nil)))
	failure = errors.New("Temporal is down")
	assert.Equal(t, http.StatusServiceUnavailable, serve(push(map[string]any{"iss": "accounts.google.com"})))
	assert.Equal(t, []string{"me@example.com", "me@example.com"}, woken)

	_, err = gmail.PushHandler(gmail.PushOptions{ServiceAccount: fakegmail.ServiceAccount}, nil)
	assert.ErrorContains(t, err, "audience")
}
