package localhost

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"
)

// These are the requests that a host accepts on its control port, over mutual TLS. They
// must not change, because a client may talk to a host from another version of Belay.
const (
	controlUse      = "/use"     // reset the idle time
	controlReplace  = "/replace" // stop, unless an activity is executing
	controlStop     = "/stop"
	controlAddKeys  = "/keys/add" // hold these credentials, and say whether any was new
	controlListKeys = "/keys/list"
)

var (
	errBusy     = errors.New("an activity is executing")
	errNoAnswer = errors.New("no answer")
)

// sendControl sends a request to the host's control port. It returns errBusy if the
// host refuses to be replaced, and errNoAnswer if the host has died, is stopping or is
// stuck.
func sendControl(ctx context.Context, r record, cred *Credential, request string) error {
	return exchangeControl(ctx, r, cred, request, nil, nil)
}

// exchangeControl is [sendControl] for a request that has a JSON body and, unless answer
// is nil, a JSON answer. It returns [ErrOldHost] if the host does not know the request.
func exchangeControl(ctx context.Context, r record, cred *Credential, request string, body, answer any) error {
	encoded, err := json.Marshal(body)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+r.ControlAddress+request, bytes.NewReader(encoded))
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
		if answer == nil {
			return nil
		}
		return json.NewDecoder(resp.Body).Decode(answer)
	case http.StatusNotFound:
		return ErrOldHost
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
	mux.HandleFunc("POST "+controlAddKeys, c.addKeys)
	mux.HandleFunc("POST "+controlListKeys, c.listKeys)
	return mux
}
