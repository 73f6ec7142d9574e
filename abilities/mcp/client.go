package mcp

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// maxMessageBytes bounds what a server may send in answer to one request.
const maxMessageBytes = 16 << 20

// lastVersionWithHandshake is the last protocol version that starts with initialize.
const lastVersionWithHandshake = "2025-11-25"

var errClosed = errors.New("the connection was closed")

// client keeps one session open with a server, and opens a new one when that session
// ends. It is safe for concurrent use.
type client struct {
	server Server
	dir    string

	lifetime context.Context
	end      context.CancelFunc
	closing  sync.WaitGroup

	// toolChanges counts the events after which the server's tools may differ.
	toolChanges atomic.Int64

	// turn is the lock that guards session. It is a channel so that waiting for it can
	// be cancelled.
	turn    chan struct{}
	session *sdk.ClientSession
}

func newClient(server Server, dir string) *client {
	lifetime, end := context.WithCancel(context.Background())
	return &client{server: server, dir: dir, lifetime: lifetime, end: end, turn: make(chan struct{}, 1)}
}

// delivery records what a transport saw of one request. A request is safe to send
// again only if it never reached the server, and the SDK's errors do not say that.
type delivery struct {
	// taken is set if the server may have acted on the request.
	taken atomic.Bool
	// refused is set if a running server rejected the request without acting on it,
	// for example because of a bad token.
	refused atomic.Bool
}

type deliveryKey struct{}

func deliveryFrom(ctx context.Context) *delivery {
	if d, ok := ctx.Value(deliveryKey{}).(*delivery); ok {
		return d
	}
	return new(delivery)
}

// do makes a request. If that fails, taken reports whether the server may have acted
// on it. A request that never reached the server because the session had ended is
// sent once more, on a new session.
func (c *client) do(ctx context.Context, connectTimeout time.Duration,
	request func(context.Context, *sdk.ClientSession) error,
) (taken bool, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(c.lifetime, func() { cancel(errClosed) })()

	for range 2 {
		var session *sdk.ClientSession
		if session, err = c.current(ctx, connectTimeout); err != nil {
			return false, awayError{err}
		}
		var seen delivery
		err = request(context.WithValue(ctx, deliveryKey{}, &seen), session)
		if err != nil && ctx.Err() != nil {
			return seen.taken.Load(), context.Cause(ctx)
		}
		if err == nil || seen.taken.Load() || seen.refused.Load() {
			return seen.taken.Load(), err
		}
		c.retire(ctx, session)
	}
	return false, awayError{err}
}

// awayError marks the error of a request that could not be delivered to any server.
type awayError struct{ error }

func (e awayError) Unwrap() error { return e.error }

// current returns the open session, and connects first if there is none.
func (c *client) current(ctx context.Context, connectTimeout time.Duration) (*sdk.ClientSession, error) {
	ctx, cancel := within(ctx, connectTimeout)
	defer cancel()
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return nil, fmt.Errorf("connect: %w", context.Cause(ctx))
	}
	if c.lifetime.Err() != nil {
		return nil, errClosed
	}
	if c.session == nil {
		session, err := c.connect(ctx)
		if err != nil {
			return nil, fmt.Errorf("connect: %w", err)
		}
		c.session = session
		c.toolChanges.Add(1)
	}
	return c.session, nil
}

func (c *client) connect(ctx context.Context) (*sdk.ClientSession, error) {
	if err := c.server.checkEnvironment(); err != nil {
		return nil, err
	}
	if c.server.URL != "" {
		return c.dial(ctx, c.server)
	}
	// The SDK would start with server/discover, which makes many older programs
	// exit or fall silent. Silence cannot be told from a slow start, so the older
	// handshake goes first. A program that only speaks the newer protocol refuses
	// it with an error, and is then started again.
	session, err := c.start(ctx, lastVersionWithHandshake)
	if answered(err, true) {
		return c.start(ctx, "")
	}
	return session, err
}

// dial opens a session with a remote server. If no transport is set and the server
// refuses streamable HTTP, it tries the older transport, as the specification advises.
func (c *client) dial(ctx context.Context, server Server) (*sdk.ClientSession, error) {
	if server.Transport == transportSSE {
		// The newer protocol does not have this transport.
		return c.open(ctx, httpTransport(server), lastVersionWithHandshake)
	}
	var seen delivery
	session, err := c.open(context.WithValue(ctx, deliveryKey{}, &seen), httpTransport(server), "")
	if err == nil || server.Transport != "" || !seen.refused.Load() || needsLogin(err) {
		return session, err
	}
	server.Transport = transportSSE
	if session, sseErr := c.dial(ctx, server); sseErr == nil || needsLogin(sseErr) {
		return session, sseErr
	}
	return nil, err
}

// start runs the server's program and opens a session with it.
func (c *client) start(ctx context.Context, version string) (*sdk.ClientSession, error) {
	child := &process{server: c.server, dir: c.dir}
	session, err := c.open(ctx, child, version)
	if err != nil {
		return nil, child.explain(err)
	}
	return session, nil
}

// open opens a session. An empty version lets the SDK find the newest that works.
func (c *client) open(ctx context.Context, transport sdk.Transport, version string) (*sdk.ClientSession, error) {
	// With no capabilities, a server cannot ask Belay for sampling, roots or input.
	session, err := sdk.NewClient(&sdk.Implementation{Name: "belay", Version: "1"}, &sdk.ClientOptions{
		Capabilities:           &sdk.ClientCapabilities{},
		MultiRoundTrip:         &sdk.MultiRoundTripOptions{Disabled: true},
		ToolListChangedHandler: func(context.Context, *sdk.ToolListChangedRequest) { c.toolChanges.Add(1) },
	}).Connect(ctx, transport, &sdk.ClientSessionOptions{ProtocolVersion: version})
	if err != nil && ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return session, err
}

// mayMissChanges reports whether a server could change its tools unnoticed. Older
// HTTP servers announce a change on a separate stream, which Belay does not open
// because its failure would end the calls in progress. Their tools are listed
// again after each call instead.
func (c *client) mayMissChanges(session *sdk.ClientSession) bool {
	server := session.InitializeResult()
	return c.server.URL != "" && server.ProtocolVersion <= lastVersionWithHandshake &&
		server.Capabilities != nil && server.Capabilities.Tools != nil && server.Capabilities.Tools.ListChanged
}

// retire forgets a session that no longer works. It closes the session in the
// background, because closing waits for the session's other requests.
func (c *client) retire(ctx context.Context, dead *sdk.ClientSession) {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return
	}
	if c.session == dead {
		c.session = nil
		c.closing.Go(func() { _ = dead.Close() })
	}
}

// Close cancels open requests, and returns once the server's processes have ended.
func (c *client) Close() error {
	c.end()
	c.turn <- struct{}{}
	defer func() { <-c.turn }()
	defer c.closing.Wait()
	session := c.session
	c.session = nil
	if session == nil {
		return nil
	}
	return c.server.redactError(session.Close())
}

// within is [context.WithTimeout] with a cause that names the limit.
func within(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, limit, fmt.Errorf("no answer within %v", limit))
}
