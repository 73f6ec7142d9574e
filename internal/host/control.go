package host

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"
)

// The requests that a host takes on its control port, over mutual TLS. Clients
// and hosts of different versions meet here, so they must not change.
const (
	askUse     = "/use"     // put off the idle exit
	askReplace = "/replace" // stop, unless an activity is executing
	askStop    = "/stop"
)

var (
	errBusy     = errors.New("an activity is executing")
	errNoAnswer = errors.New("no answer")
)

// ask returns errNoAnswer if the host is dying, stopping or stuck.
func ask(ctx context.Context, r record, cred *Credential, request string) error {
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

// controlHandler is the host's side of [ask].
func (c *Claim) controlHandler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST "+askUse, func(w http.ResponseWriter, _ *http.Request) {
		if !c.Gate.Use() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	mux.HandleFunc("POST "+askReplace, func(w http.ResponseWriter, _ *http.Request) {
		if !c.Gate.ShutIfIdle(0) {
			w.WriteHeader(http.StatusConflict)
		}
	})
	mux.HandleFunc("POST "+askStop, func(http.ResponseWriter, *http.Request) { c.Gate.Shut() })
	return mux
}
