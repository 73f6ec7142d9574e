package local

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/belay/belay/internal/localhost"
)

// Mount serves the paths under /v1/ and /console/ with a handler, on the port of the Temporal UI.
// The handler must check its callers' tokens itself. Call Mount from [Options.Worker].
func (h *Host) Mount(handler http.Handler) { h.mounted.handler.Store(&handler) }

// mounted routes requests to the handler of [Host.Mount].
type mounted struct {
	handler atomic.Pointer[http.Handler]
}

// isOwnKey is the context key of a function that calls isOwnConnection once for a connection.
type isOwnKey struct{}

func withConnection(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, isOwnKey{}, sync.OnceValue(func() bool {
		return isOwnConnection(netip.MustParseAddrPort(conn.RemoteAddr().String()), netip.MustParseAddrPort(conn.LocalAddr().String()))
	}))
}

// before returns a handler that passes the paths which are not mounted on to others.
func (m *mounted) before(others http.Handler, gate *localhost.Gate) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch handler := m.handler.Load(); {
		case !strings.HasPrefix(r.URL.Path, localhost.APIPath) && !strings.HasPrefix(r.URL.Path, localhost.ConsolePath):
			others.ServeHTTP(w, r)
		case !namesLoopback(r.Host):
			http.Error(w, "The local host answers only to 127.0.0.1 and localhost.", http.StatusForbidden)
		case !r.Context().Value(isOwnKey{}).(func() bool)():
			http.Error(w, "The local host answers only to its own user.", http.StatusForbidden)
		case handler == nil:
			http.Error(w, "This host is still starting, or its program serves no API and no console.", http.StatusServiceUnavailable)
		default:
			gate.Use()
			(*handler).ServeHTTP(w, r)
		}
	})
}
