// Package transport holds the code that the model adapters share. It bounds an
// HTTP exchange, classifies failures, learns which features a server refuses, and
// converts messages, schemas and replies.
package transport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/belay/belay/model"
)

const (
	// MaxReplyBytes bounds the size of a streamed reply. It is large because each
	// token arrives with a few hundred bytes of framing.
	MaxReplyBytes = 64 << 20
	maxErrorBytes = 64 << 10
	maxRedirects  = 3
)

var (
	// ErrCut reports a stream that ended before its terminal marker.
	ErrCut = errors.New("the reply ended before it was complete")

	errStalled  = errors.New("stalled")
	errTooLarge = errors.New("too large")
	errWrongAPI = errors.New("wrong API")
)

// Endpoint is a provider's server, with the names that error messages use for it.
type Endpoint struct {
	model.Service
	URL, Key string
	// Idle is how long the server may make no progress; see [Watchdog].
	Idle time.Duration
}

// Check returns an error if the address is unusable, or if the key is missing or
// cannot be sent in a header.
func (e Endpoint) Check() error {
	u, err := url.Parse(e.URL)
	switch {
	case err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https":
		return Mendable(model.BadAddress, "the address of %s is not an http:// or https:// URL: correct %s", e.Name, e.URLSetting)
	case e.NeedsKey && e.Key == "":
		return Mendable(model.BadKey, "%s needs an API key: set %s", e.Name, e.KeySetting)
	case !Printable(e.Key):
		return Mendable(model.BadKey, "the API key for %s holds a line break or another character that no key has: correct %s", e.Name, e.KeySetting)
	}
	return nil
}

// Printable reports whether s is printable ASCII, as a credential in a header must be.
func Printable(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r > '~' })
}

// Permanent returns an error that retrying will not fix.
func Permanent(format string, args ...any) error {
	return &model.Error{Kind: model.Permanent, Message: fmt.Sprintf(format, args...)}
}

// Mendable returns a permanent error that a person can mend.
func Mendable(cause model.Cause, format string, args ...any) error {
	return &model.Error{Kind: model.Permanent, Cause: cause, Message: fmt.Sprintf(format, args...)}
}

// Rejected returns a permanent error about content that the model cannot take.
func Rejected(format string, args ...any) error {
	return &model.Error{Kind: model.Permanent, Message: fmt.Sprintf(format, args...), Rejected: true}
}

// Call runs one exchange about the named model. The exchange must use a [Client]
// and the context that it is given. Call ends an exchange that stalls or grows
// too large. It returns nil, ctx's error or a [*model.Error].
func (e Endpoint) Call(ctx context.Context, name string, exchange func(context.Context) error) error {
	inner, w := watch(ctx, e.Idle)
	defer w.stop()

	err := exchange(inner)
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return e.classify(name, cmp.Or(context.Cause(inner), err))
}

// Client returns a copy of base, which may be nil, for use in [Endpoint.Call].
// The copy turns an error status into a [*Failure] before an SDK sees it, because
// each SDK reads only its own vendor's errors, and Ollama's drops the headers.
func Client(base *http.Client) *http.Client {
	client := *cmp.Or(base, &http.Client{})
	if client.Transport == nil {
		client.Transport = http.DefaultTransport
	}
	client.Transport = transport{client.Transport}
	if client.CheckRedirect == nil {
		client.CheckRedirect = sameServer
	}
	return &client
}

// sameServer refuses a redirect to another server, which would receive the key and
// the conversation.
func sameServer(req *http.Request, via []*http.Request) error {
	first := via[0].URL
	if req.URL.Host != first.Host || req.URL.Scheme != first.Scheme || len(via) > maxRedirects {
		return errWrongAPI
	}
	return nil
}

type transport struct{ next http.RoundTripper }

func (t transport) RoundTrip(req *http.Request) (*http.Response, error) {
	res, err := t.next.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	if res.StatusCode >= http.StatusBadRequest {
		return nil, readFailure(res)
	}
	if res.StatusCode == http.StatusOK && strings.HasPrefix(res.Header.Get("Content-Type"), "text/html") {
		_ = res.Body.Close()
		return nil, errWrongAPI
	}
	if w := WatchdogOf(req.Context()); w != nil {
		w.responded = res.StatusCode == http.StatusOK
		res.Body = &watchedBody{ReadCloser: res.Body, watchdog: w}
	}
	return res, nil
}

// EventStream prepares a response for an SDK's decoder of server-sent events. It
// returns an error if the server answered with a JSON document instead.
func EventStream(res *http.Response) error {
	if strings.HasPrefix(res.Header.Get("Content-Type"), "application/json") {
		if failure := readFailure(res); failure.structured {
			return failure
		}
		return errWrongAPI
	}
	// The decoders drop a last event that has no blank line after it, so add one.
	res.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(res.Body, strings.NewReader("\n\n")), res.Body}
	return nil
}
