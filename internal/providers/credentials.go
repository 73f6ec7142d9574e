package providers

import (
	"cmp"
	"errors"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/belay/belay/internal/config/environ"
	"github.com/belay/belay/internal/providers/registry"
	"github.com/belay/belay/internal/providers/transport"
	"github.com/belay/belay/model"
)

// maxErrorBytes is as much of an error's body as an adapter reads.
const maxErrorBytes = 64 << 10

// credentials is an [http.RoundTripper] that adds what the adapters cannot: a key
// that changes over time, and the user's extra headers.
type credentials struct {
	row registry.Row
	// key is the fixed key, if there is one. Most adapters send it themselves.
	key string
	// command is nil unless the endpoint has a key_command.
	command *keyCommand
	headers map[string]string
	next    http.RoundTripper
}

func newCredentials(row registry.Row, key string, vars environ.Vars) *credentials {
	c := &credentials{row: row, key: key, headers: map[string]string{}, next: transportFor(vars)}
	if row.Settings.KeyCommand != nil {
		c.command = newKeyCommand(row.Name, row.Settings.KeyCommand, vars)
	}
	for header, variable := range row.Settings.HeadersFrom {
		c.headers[header] = strings.TrimSpace(vars[variable])
	}
	return c
}

// transportFor returns a transport that uses the proxy of an environment. That is the
// default transport, which a program may have replaced, unless a run has brought proxy
// settings that differ from this process's.
func transportFor(vars environ.Vars) http.RoundTripper {
	standard, ok := http.DefaultTransport.(*http.Transport)
	if !ok || maps.Equal(vars.Only(environ.ProxyNames...), environ.Of(nil).Only(environ.ProxyNames...)) {
		return defaultTransport{}
	}
	own := standard.Clone()
	own.Proxy = vars.Proxy
	return own
}

// defaultTransport uses whatever [http.DefaultTransport] is when a request is sent.
type defaultTransport struct{}

func (defaultTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	return http.DefaultTransport.RoundTrip(req)
}

// check reports a header whose variable is not set or cannot be sent.
func (c *credentials) check() error {
	for _, header := range slices.Sorted(maps.Keys(c.headers)) {
		variable := c.row.Settings.HeadersFrom[header]
		switch value := c.headers[header]; {
		case value == "":
			return transport.Mendable(model.BadKey, "%s needs the header %s: set %s", c.row.Title, header, variable)
		case !transport.Printable(value):
			return transport.Mendable(model.BadKey, "the header %s for %s holds a line break or another character that cannot be sent: correct %s", header, c.row.Title, variable)
		}
	}
	return nil
}

// RoundTrip sends a request. If the server refuses a key from the command, it
// gets a new key and sends the request once more. That cannot be charged twice,
// because a refused request never reaches the model.
func (c *credentials) RoundTrip(req *http.Request) (*http.Response, error) {
	if c.command == nil {
		return c.send(req, c.key)
	}
	key, err := c.command.key(req.Context(), "")
	if err != nil {
		return nil, closeBody(req, err)
	}
	res, err := c.send(req, key)
	if err != nil || res.StatusCode != http.StatusUnauthorized && res.StatusCode != http.StatusForbidden {
		return res, err
	}

	fresh, err := c.command.key(req.Context(), key)
	if err != nil {
		return nil, errors.Join(err, res.Body.Close())
	}
	if fresh == key || req.Body != nil && req.GetBody == nil {
		return res, nil
	}
	_ = res.Body.Close() // It has been read into memory.
	again := req.Clone(req.Context())
	if req.Body != nil {
		if again.Body, err = req.GetBody(); err != nil {
			return nil, err
		}
	}
	return c.send(again, fresh)
}

// closeBody closes the body of a request that will not be sent, as a
// RoundTripper must, and returns err.
func closeBody(req *http.Request, err error) error {
	if req.Body != nil {
		_ = req.Body.Close()
	}
	return err
}

func (c *credentials) send(req *http.Request, key string) (*http.Response, error) {
	req = req.Clone(req.Context())
	adapterSentKey := cmp.Or(req.Header.Get("Authorization"), req.Header.Get("Api-Key")) != ""
	if key != "" && !adapterSentKey {
		req.Header.Set("Authorization", "Bearer "+key)
		if c.row.API == registry.Anthropic {
			req.Header.Set("X-Api-Key", key)
		}
	}
	for header, value := range c.headers {
		req.Header.Set(header, value)
	}
	res, err := c.next.RoundTrip(req)
	if err != nil || res.StatusCode < http.StatusBadRequest {
		return res, err
	}

	// Servers quote the credentials that they refuse. Remove them now, because the
	// adapter shortens the message, and part of a key could no longer be recognized.
	defer res.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(res.Body, maxErrorBytes)) // The status is useful even without all of the body.
	res.Body, res.ContentLength = io.NopCloser(strings.NewReader(c.redact(string(body), key))), -1
	return res, nil
}

// redact replaces the current credentials, and any others given, in a text.
func (c *credentials) redact(text string, others ...string) string {
	secrets := append(others, c.key)
	if c.command != nil {
		secrets = append(secrets, c.command.latest())
	}
	for _, value := range c.headers {
		// A server may quote only the token of a value such as "Bearer TOKEN".
		secrets = append(secrets, value, value[strings.LastIndex(value, " ")+1:])
	}
	return transport.Redact(text, secrets)
}
