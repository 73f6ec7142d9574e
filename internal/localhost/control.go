package localhost

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"
)

// These are the requests that a host accepts on its control port, over mutual TLS. They
// must not change, because a client may talk to a host from another version of Belay.
const (
	controlUse     = "/use"     // reset the idle time
	controlReplace = "/replace" // stop, unless an activity is executing
	controlStop    = "/stop"
)

var (
	errBusy     = errors.New("an activity is executing")
	errNoAnswer = errors.New("no answer")
)

// sendControl sends a request to the host's control port. It returns errBusy if the
// host refuses to be replaced, and errNoAnswer if the host has died, is stopping or is
// stuck.
func sendControl(ctx context.Context, r record, cred *Credential, request string) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+r.ControlAddress+request, nil)
	if err != nil {
		return err
	}
	transport := &http.Transport{TLSClientConfig: cred.ClientTLS(), DisableKeepAlives: true}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return fmt.Errorf("%w: %w", errNoAnswer, err)
	}
	defer resp.Body.Close()
	switch resp.StatusCode {
	case http.StatusOK:
		return nil
	case http.StatusConflict:
		return errBusy
	}
	return fmt.Errorf("%w: %s", errNoAnswer, resp.Status)
}

// controlHandler answers the requests that [sendControl] sends.
func (c *Claim) controlHandler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST "+controlUse, func(w http.ResponseWriter, _ *http.Request) {
		if !c.Gate.Use() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	mux.HandleFunc("POST "+controlReplace, func(w http.ResponseWriter, _ *http.Request) {
		if !c.Gate.ShutIfIdle(0) {
			w.WriteHeader(http.StatusConflict)
		}
	})
	mux.HandleFunc("POST "+controlStop, func(http.ResponseWriter, *http.Request) { c.Gate.Shut() })
	return mux
}
