package belay

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"go.uber.org/zap"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/httpserver"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/watcher"
	"github.com/belay/belay/watch"
	"github.com/belay/belay/watch/gmail"
)

// GmailPushHandler returns the endpoint for a Pub/Sub push subscription. When it
// receives a push that Google signed for that subscription, each watch of the
// push's mailbox polls from its own cursor.
func (c *Client) GmailPushHandler(options gmail.PushOptions) (http.Handler, error) {
	return gmail.PushHandler(options, func(ctx context.Context, mailbox string) error {
		err := c.WakeWatches(ctx, gmail.Source{}.Type(), mailbox)
		if err != nil {
			c.logger.Warn("cannot wake the watches of a Gmail push", zap.Error(err))
		}
		return err
	})
}

// WebhookHandler returns the endpoint of the watches whose source is a webhook, or another
// [watch.Receiver]. A watch's path is /TENANT/ID. The answer is 202 once a new event is stored, and
// 200 for one that the watch has had before.
func (w *Worker) WebhookHandler() http.Handler {
	engine, mux := w.watchEngine(), http.NewServeMux()
	mux.HandleFunc("POST /{tenant}/{id}", func(response http.ResponseWriter, request *http.Request) {
		isNew, err := w.receiveWebhook(engine, request)
		switch _, tooLarge := errors.AsType[*http.MaxBytesError](err); {
		case err == nil && isNew:
			response.WriteHeader(http.StatusAccepted)
		case err == nil:
			_, _ = io.WriteString(response, "This request has come before, and does nothing.\n")
		case tooLarge:
			http.Error(response, fmt.Sprintf("The body may have at most %d bytes.", watch.MaxBodyBytes), http.StatusRequestEntityTooLarge)
		case errors.Is(err, store.ErrNotFound):
			http.NotFound(response, request)
		case errors.Is(err, watch.ErrNotAuthentic):
			http.Error(response, err.Error(), http.StatusUnauthorized)
		default:
			w.client.logger.Warn("cannot take a webhook's request", zap.String("watch", request.PathValue("id")), zap.Error(err))
			http.Error(response, "The watch cannot take the request now.", http.StatusServiceUnavailable)
		}
	})
	return mux
}

func (w *Worker) receiveWebhook(engine *watcher.Engine, request *http.Request) (isNew bool, _ error) {
	if request.ContentLength > watch.MaxBodyBytes {
		return false, &http.MaxBytesError{}
	}
	ctx := request.Context()
	row, err := engine.Find(ctx, harness.Identity{Tenant: request.PathValue("tenant")}, request.PathValue("id"))
	if err != nil {
		return false, err
	}
	body, err := io.ReadAll(http.MaxBytesReader(nil, request.Body, watch.MaxBodyBytes))
	if err != nil {
		return false, err
	}
	if isNew, err = engine.Receive(ctx, row, request.Header, body); err != nil || !isNew {
		return false, err
	}
	// The event is safe, so the sender need not wait for Temporal. The next poll would deliver it too.
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	if err := w.client.wakeByPush(ctx, row); err != nil {
		w.client.logger.Warn("cannot wake the watch of a webhook", zap.Error(err))
	}
	return true, nil
}

// servePushes starts the worker's endpoints for Gmail's pushes and for webhooks, if it has them.
func (w *Worker) servePushes() (stop func(), err error) {
	stopGmail, stopWebhooks := func() {}, func() {}
	if push := w.options.Watches.GmailPush; push != nil {
		if stopGmail, err = w.serveGmailPushes(*push); err != nil {
			return nil, fmt.Errorf("serve Gmail's pushes: %w", err)
		}
	}
	if address := w.options.Watches.ListenForWebhooks; address != "" {
		if stopWebhooks, err = serveEndpoint(address, w.WebhookHandler()); err != nil {
			stopGmail()
			return nil, fmt.Errorf("serve webhooks: %w", err)
		}
	}
	return func() { stopGmail(); stopWebhooks() }, nil
}

func (w *Worker) serveGmailPushes(push GmailPush) (stop func(), _ error) {
	if err := push.Validate(); err != nil {
		return nil, err
	}
	handler, err := w.client.GmailPushHandler(push.PushOptions)
	if err != nil {
		return nil, err
	}
	return serveEndpoint(push.Listen, handler)
}

func serveEndpoint(address string, handler http.Handler) (stop func(), _ error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	server := &http.Server{Handler: handler, ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: time.Minute, MaxHeaderBytes: 32 << 10}
	// There is no need for a graceful shutdown: the sender of an interrupted request sees it fail.
	return httpserver.Start(server, listener, 0, nil), nil
}
