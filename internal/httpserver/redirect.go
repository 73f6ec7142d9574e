package httpserver

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"
)

// AwaitRedirect receives the answer to an OAuth login. It calls visit, which sends the
// user to the consent page, and waits until the browser is redirected to listener with
// the given state. It returns the query of that request, and closes the listener.
func AwaitRedirect(ctx context.Context, listener net.Listener, state string, visit func()) (url.Values, error) {
	answers := make(chan url.Values, 1)
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("state") != state {
			http.Error(w, "This is not the answer that Belay is waiting for.", http.StatusBadRequest)
			return
		}
		fmt.Fprintln(w, "Belay has your answer. You can close this page and return to the terminal.")
		select {
		case answers <- r.URL.Query():
		default: // The page was loaded twice.
		}
	})
	stop := Start(&http.Server{Handler: handler}, listener, time.Second, nil) // The grace lets the browser get its page.
	defer stop()

	visit()
	select {
	case <-ctx.Done():
		return nil, fmt.Errorf("no answer came from the browser: %w", context.Cause(ctx))
	case answer := <-answers:
		return answer, nil
	}
}
