package mcp

import (
	"net/http"
	"net/http/httptrace"
	"os"
	"strings"
	"sync/atomic"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// connections are never reused: a request on one that the server is just
// closing cannot be told from a request whose answer was lost.
var connections = &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}

func httpTransport(server Server) sdk.Transport {
	headers := http.Header{}
	for name, variable := range server.HeadersFrom {
		headers.Set(name, strings.TrimSpace(os.Getenv(variable)))
	}
	if server.TokenFrom != "" {
		headers.Set("Authorization", "Bearer "+strings.TrimSpace(os.Getenv(server.TokenFrom)))
	}
	return &sdk.StreamableClientTransport{
		Endpoint: server.URL,
		// The SDK follows no redirect to another origin, so the headers stay here.
		HTTPClient:           &http.Client{Transport: courier{headers}},
		MaxRetries:           2, // of resuming an answer, which sends no request again
		DisableStandaloneSSE: true,
	}
}

// courier adds credentials to requests, bounds answers and records deliveries.
type courier struct{ headers http.Header }

func (c courier) RoundTrip(req *http.Request) (*http.Response, error) {
	var connected atomic.Bool
	trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }}
	req = req.Clone(httptrace.WithClientTrace(req.Context(), trace))
	for name, values := range c.headers {
		req.Header[name] = values
	}
	resp, err := connections.RoundTrip(req)
	if err == nil {
		resp.Body = http.MaxBytesReader(nil, resp.Body, maxMessageBytes)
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

// sessionGone counts 400 beside the protocol's 404, since that is how servers
// modelled on the TypeScript SDK's examples answer an unknown session.
func sessionGone(req *http.Request, resp *http.Response) bool {
	return req.Header.Get("Mcp-Session-Id") != "" &&
		(resp.StatusCode == http.StatusNotFound || resp.StatusCode == http.StatusBadRequest)
}

// refused leaves out 5xx and time-outs, which a gateway may send after it has
// passed the request on.
func refused(status int) bool {
	switch status {
	case http.StatusTemporaryRedirect, http.StatusPermanentRedirect,
		http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound,
		http.StatusMethodNotAllowed, http.StatusRequestEntityTooLarge, http.StatusTooManyRequests:
		return true
	}
	return false
}
