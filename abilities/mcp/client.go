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

var errClosed = errors.New("the connection was closed")

// client keeps one session with a server, and replaces it when it dies. It is
// safe for concurrent use.
type client struct {
	server Server
	dir    string

	lifetime context.Context
	end      context.CancelFunc
	closing  sync.WaitGroup

	// turn guards session. Unlike a mutex, it can be waited for with a context.
	turn    chan struct{}
	session *sdk.ClientSession
}

func newClient(server Server, dir string) *client {
	lifetime, end := context.WithCancel(context.Background())
	return &client{server: server, dir: dir, lifetime: lifetime, end: end, turn: make(chan struct{}, 1)}
}

// delivery is what a transport saw of one request. The SDK's errors do not tell
// whether a request left, and only that makes it safe to send again.
type delivery struct {
	// taken says that the server may have acted on the request.
	taken atomic.Bool
	// refused says that a live server turned it down, as for a bad token.
	refused atomic.Bool
}

type deliveryKey struct{}

func deliveryFrom(ctx context.Context) *delivery {
	if d, ok := ctx.Value(deliveryKey{}).(*delivery); ok {
		return d
	}
	return new(delivery)
}

// do makes a request, and on failure reports whether the server may have acted
// on it. A request that finds the session dead is made once more on a new one.
func (c *client) do(ctx context.Context, connectTimeout time.Duration,
	request func(context.Context, *sdk.ClientSession) error,
) (taken bool, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(c.lifetime, func() { cancel(errClosed) })()

	for range 2 {
		var session *sdk.ClientSession
		if session, err = c.current(ctx, connectTimeout); err != nil {
			return false, err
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
	return false, err
}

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
	}
	return c.session, nil
}

func (c *client) connect(ctx context.Context) (*sdk.ClientSession, error) {
	if err := c.server.checkEnvironment(); err != nil {
		return nil, err
	}
	child := &process{server: c.server, dir: c.dir}
	var transport sdk.Transport = child
	if c.server.URL != "" {
		transport = httpTransport(c.server)
	}
	// A server may ask nothing of Belay: no sampling, no roots and no input.
	session, err := sdk.NewClient(&sdk.Implementation{Name: "belay", Version: "1"}, &sdk.ClientOptions{
		Capabilities:   &sdk.ClientCapabilities{},
		MultiRoundTrip: &sdk.MultiRoundTripOptions{Disabled: true},
	}).Connect(ctx, transport, nil)
	if err == nil {
		return session, nil
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if said := child.lastWords(); said != "" {
		err = fmt.Errorf("%w; the server printed: %s", err, said)
	}
	return nil, err
}

// retire forgets a dead session. It is closed in the background, because that
// waits for its other requests.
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
	if c.session = nil; session == nil {
		return nil
	}
	return c.server.redactError(session.Close())
}

func within(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, limit, fmt.Errorf("no answer within %v", limit))
}
