// Package httpserver runs an HTTP server in the background, and has the limits and the event
// streams that Belay's servers share.
package httpserver

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"time"

	"go.uber.org/zap"
)

// Start serves on listener until stop is called. Calling stop closes the listener,
// gives the requests in progress up to grace to finish, and then closes their
// connections.
//
// The server's errors go to logger, if it is not nil. A server that sets no
// ReadHeaderTimeout gets one of ten seconds.
func Start(server *http.Server, listener net.Listener, grace time.Duration, logger *zap.Logger) (stop func()) {
	server.ReadHeaderTimeout = cmp.Or(server.ReadHeaderTimeout, 10*time.Second)
	if logger != nil {
		server.ErrorLog = zap.NewStdLog(logger)
	}
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) && logger != nil {
			logger.Error("the listener failed", zap.Stringer("address", listener.Addr()), zap.Error(err))
		}
	}()
	return func() {
		ctx, cancel := context.WithTimeout(context.Background(), grace)
		defer cancel()
		if server.Shutdown(ctx) != nil {
			_ = server.Close()
		}
		<-stopped
	}
}
