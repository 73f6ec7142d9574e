package httpserver

import (
	"context"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func listen(t *testing.T) (listener net.Listener, url string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	return listener, "http://" + listener.Addr().String()
}

func get(url string) (status int, err error) {
	response, err := http.Get(url)
	if err != nil {
		return 0, err
	}
	return response.StatusCode, response.Body.Close()
}

func TestStopEndsARequestThatOutlastsTheGrace(t *testing.T) {
	listener, url := listen(t)
	arrived, failed := make(chan struct{}), make(chan error)
	stop := Start(&http.Server{Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		close(arrived)
		<-r.Context().Done()
	})}, listener, time.Millisecond, nil)
	go func() {
		_, err := get(url)
		failed <- err
	}()
	<-arrived
	stop()
	require.Error(t, <-failed)
	require.ErrorIs(t, listener.Close(), net.ErrClosed)
}

func TestARedirectCountsOnlyWithTheRightState(t *testing.T) {
	listener, url := listen(t)
	answer, err := AwaitRedirect(t.Context(), listener, "right", func() {
		for query, want := range map[string]int{"state=wrong&code=a": 400, "code=b": 400, "state=right&code=c": 200} {
			status, err := get(url + "?" + query)
			require.NoError(t, err)
			require.Equal(t, want, status, query)
		}
	})
	require.NoError(t, err)
	require.Equal(t, "c", answer.Get("code"))
}

func TestWaitingForARedirectCanBeCancelled(t *testing.T) {
	listener, _ := listen(t)
	ctx, cancel := context.WithCancel(t.Context())
	_, err := AwaitRedirect(ctx, listener, "state", cancel)
	require.ErrorIs(t, err, context.Canceled)
	require.ErrorIs(t, listener.Close(), net.ErrClosed)
}
