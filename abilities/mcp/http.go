package mcp

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/belay/belay/internal/config/environ"
	"github.com/belay/belay/internal/config/secret"
)

const transportSSE = "sse"

// connections returns a transport that never reuses a connection. If a request were sent
// on one that the server is just closing, Belay could not tell whether the server had
// acted on it.
func connections(vars environ.Vars) *http.Transport {
	return &http.Transport{Proxy: vars.Proxy, DisableKeepAlives: true}
}

func httpTransport(server Server) sdk.Transport {
	client := &http.Client{Transport: &authTransport{server: server, headers: server.headers()}}
	if server.Transport == transportSSE {
		return &sdk.SSEClientTransport{Endpoint: server.URL, HTTPClient: client, MaxEventSize: maxMessageBytes}
	}
	return &sdk.StreamableClientTransport{
		Endpoint:   server.URL,
		HTTPClient: client,
		// A retry only resumes an answer. It never sends a request a second time.
		MaxRetries:           2,
		DisableStandaloneSSE: true,
	}
}

// headers returns the configured headers, which are the same for every user.
func (s Server) headers() http.Header {
	headers := http.Header{}
	for name, value := range s.expanded.headers {
		headers.Set(name, strings.TrimSpace(value))
	}
	for name, variable := range s.HeadersFrom {
		headers.Set(name, strings.TrimSpace(s.vars().Get(variable)))
	}
	if s.TokenFrom != "" {
		headers.Set("Authorization", "Bearer "+strings.TrimSpace(s.vars().Get(s.TokenFrom)))
	}
	return headers
}

// hasFixedToken reports whether the configuration sets the Authorization header.
func (s Server) hasFixedToken() bool { return len(s.headers().Values("Authorization")) > 0 }

// authTransport adds credentials to the requests of one connection, and removes
// the user's tokens from the responses.
type authTransport struct {
	server  Server
	headers http.Header

	mu sync.Mutex
	// tokens are the latest tokens that were sent, and redactor removes them.
	tokens   []string
	redactor *secret.Redactor
}

// maxRememberedTokens bounds the memory of a connection whose token keeps changing.
const maxRememberedTokens = 16

// RoundTrip implements [http.RoundTripper].
func (t *authTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := t.authorizeAndSend(req)
	if err != nil && req.Body != nil {
		_ = req.Body.Close() // A RoundTripper must close the body, even if it sent nothing.
	}
	return resp, err
}

func (t *authTransport) authorizeAndSend(req *http.Request) (*http.Response, error) {
	ctx := req.Context()
	// An SSE server chooses the address for messages, and could name another site.
	if !isSameSite(t.server.URL, req.URL) {
		deliveryFrom(ctx).refused.Store(true)
		return nil, errors.New("the server pointed to another site, which must not get its credentials")
	}
	token, err := t.server.userToken(ctx, "")
	if err != nil {
		deliveryFrom(ctx).refused.Store(true)
		return nil, err
	}
	resp, err := t.send(req, token)
	if err != nil || !t.asksForLogin(resp, token) {
		return resp, err
	}

	// A 401 means that the server did not act, so sending the request again is safe.
	_ = resp.Body.Close()
	if token == "" {
		return nil, t.server.loginNeeded("it needs a login (401 Unauthorized)")
	}
	if token, err = t.server.userToken(ctx, token); err != nil {
		return nil, err
	}
	again := req.Clone(ctx)
	if req.GetBody != nil {
		if again.Body, err = req.GetBody(); err != nil {
			return nil, err
		}
	}
	deliveryFrom(ctx).refused.Store(false)
	if resp, err = t.send(again, token); err != nil || resp.StatusCode != http.StatusUnauthorized {
		return resp, err
	}
	_ = resp.Body.Close()
	return nil, t.server.loginNeeded("it no longer accepts the login (401 Unauthorized)")
}

// asksForLogin reports whether a login, or a newer token from one, might change
// a response. A server that was sent an API key in a header is more likely to be
// rejecting that key, unless it sends a challenge.
func (t *authTransport) asksForLogin(resp *http.Response, token string) bool {
	return resp.StatusCode == http.StatusUnauthorized && t.server.usesLogin() &&
		(token != "" || len(t.headers) == 0 || resp.Header.Get("WWW-Authenticate") != "")
}

// send sends one request, and records in its delivery whether the server may
// have acted on it.
func (t *authTransport) send(req *http.Request, token string) (*http.Response, error) {
	var connected atomic.Bool
	trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }}
	req = req.Clone(httptrace.WithClientTrace(req.Context(), trace))
	for name, values := range t.headers {
		req.Header[name] = values
	}
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
		t.remember(token)
	}
	resp, err := connections(t.server.vars()).RoundTrip(req)
	if err == nil {
		// One SSE stream carries every answer of a connection, so it has a limit
		// for each event instead.
		if t.server.Transport != transportSSE {
			resp.Body = http.MaxBytesReader(nil, resp.Body, maxMessageBytes)
		}
		if token != "" {
			resp.Body = newRedactedBody(resp.Body, t.redact)
		}
	}

	switch seen := deliveryFrom(req.Context()); {
	case err != nil && !connected.Load():
	case err == nil && sessionGone(req, resp):
	case err == nil && refused(resp.StatusCode):
		seen.refused.Store(true)
	default:
		seen.taken.Store(true)
	}
	return resp, err
}

func (t *authTransport) remember(token string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !slices.Contains(t.tokens, token) {
		t.tokens = append(t.tokens[max(len(t.tokens)-maxRememberedTokens+1, 0):], token)
		t.redactor = secret.NewRedactor(t.tokens)
	}
}

func (t *authTransport) redact(text string) string {
	t.mu.Lock()
	redactor := t.redactor
	t.mu.Unlock()
	return redactor.Replace(text)
}

// redactedBody removes secrets from a response one line at a time. A token holds
// no line break, and a stream's events arrive without delay.
type redactedBody struct {
	io.Closer
	lines  *bufio.Scanner
	redact func(string) string
	unread strings.Reader
}

func newRedactedBody(body io.ReadCloser, redact func(string) string) *redactedBody {
	lines := bufio.NewScanner(body)
	lines.Buffer(nil, maxMessageBytes)
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		if end := bytes.IndexAny(data, "\r\n"); end >= 0 {
			return end + 1, data[:end+1], nil
		}
		if atEOF && len(data) > 0 {
			return len(data), data, nil
		}
		return 0, nil, nil
	})
	return &redactedBody{Closer: body, lines: lines, redact: redact}
}

// Read implements [io.Reader].
func (b *redactedBody) Read(p []byte) (int, error) {
	if b.unread.Len() == 0 {
		if b.lines.Scan() {
			b.unread.Reset(b.redact(b.lines.Text()))
		} else if err := b.lines.Err(); err != nil {
			return 0, err
		}
	}
	return b.unread.Read(p)
}

// isSameSite reports whether target has the origin of the server's URL, or is
// the HTTPS site of the same host.
func isSameSite(serverURL string, target *url.URL) bool {
	server, err := url.Parse(serverURL)
	if err != nil || !strings.EqualFold(server.Hostname(), target.Hostname()) {
		return false
	}
	port := func(u *url.URL) string {
		if u.Scheme == "https" && u.Port() == "443" || u.Scheme == "http" && u.Port() == "80" {
			return ""
		}
		return u.Port()
	}
	return port(server) == port(target) && (target.Scheme == server.Scheme || target.Scheme == "https")
}

// sessionGone reports whether the server has forgotten the request's session.
// The protocol says 404, but servers that follow the examples of the TypeScript
// SDK answer 400.
func sessionGone(req *http.Request, resp *http.Response) bool {
	return req.Header.Get("Mcp-Session-Id") != "" &&
		(resp.StatusCode == http.StatusNotFound || resp.StatusCode == http.StatusBadRequest)
}

// refused reports whether a status proves that the server did not act. Timeouts
// and 5xx prove nothing, because a gateway may send them after passing the request on.
func refused(status int) bool {
	switch status {
	case http.StatusTemporaryRedirect, http.StatusPermanentRedirect,
		http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound,
		http.StatusMethodNotAllowed, http.StatusRequestEntityTooLarge, http.StatusTooManyRequests:
		return true
	}
	return false
}
