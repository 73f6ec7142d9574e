package belay

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"time"

	"go.temporal.io/sdk/client"
	"go.uber.org/zap"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/httpserver"
	"github.com/belay/belay/internal/watcher"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/watch"
	"github.com/belay/belay/watch/gmail"
	"github.com/belay/belay/watch/imap"
	"github.com/belay/belay/watch/smtp"
	"github.com/belay/belay/watch/webhook"
)

// WatchOptions says what a [Worker] lets watches do.
type WatchOptions struct {
	// Access lists the worker's files and environment variables that watches may read.
	// The default allows none, and the built-in sources cannot log in without one.
	Access watch.Access
	// Adapters are added to the built-in sources and destinations. An adapter with the
	// same type as a built-in one replaces it.
	Adapters watch.Adapters
	// Authorize, if set, is called when a watch is added, and again before each read
	// and each send. If it returns an error, the operation does not happen, and the
	// error is shown to the watch's owner.
	Authorize func(ctx context.Context, owner harness.Identity, definition watch.Definition) error

	// GmailPush, if set, has the worker serve [Client.GmailPushHandler].
	GmailPush *GmailPush
}

// GmailPush configures a worker's endpoint for Gmail's push notifications. The
// endpoint serves plain HTTP on every path, so put it behind a proxy that has a
// public HTTPS address.
type GmailPush struct {
	// Listen is the address to listen on, as HOST:PORT.
	Listen string `json:"listen"`
	gmail.PushOptions
}

// Validate reports a setting that is missing or malformed.
func (p GmailPush) Validate() error {
	if _, _, err := net.SplitHostPort(p.Listen); err != nil {
		return fmt.Errorf("listen is %q: write it as HOST:PORT", p.Listen)
	}
	return p.PushOptions.Validate()
}

func withBuiltinAdapters(own watch.Adapters) watch.Adapters {
	return watch.Adapters{
		Sources:      append(slices.Clone(own.Sources), gmail.Source{}, imap.Source{}),
		Destinations: append(slices.Clone(own.Destinations), webhook.Destination{}, smtp.Destination{}, gmail.Destination{}),
	}
}

func (w *Worker) watchEngine() *watcher.Engine {
	engine, options := w.client.watches(), w.options.Watches
	engine.Adapters, engine.Access, engine.Authorize = withBuiltinAdapters(options.Adapters), options.Access, options.Authorize
	engine.Triager = triager{w}
	return engine
}

// WakeWatches starts a poll of every active watch, in any tenant, that has a push
// subscription to the given stream (see [watch.Position.Stream]). It does not wait
// for the polls. Call it from the endpoint that receives a source's pushes, after
// verifying the push.
func (c *Client) WakeWatches(ctx context.Context, sourceType, stream string) error {
	rows, err := c.watches().Subscribed(ctx, watcher.Stream(sourceType, stream))
	for _, row := range rows {
		// The workflow ID is fixed, so that a burst of pushes starts only one workflow.
		id := row.Key.Workflow("push")
		_, failure := c.temporal.SignalWithStartWorkflow(ctx, id, wire.PushSignal, nil,
			client.StartWorkflowOptions{ID: id, TaskQueue: row.Spec.TaskQueue, StaticSummary: "Belay watch: poll after a push"}, wire.WakeWorkflow, wire.WatchWake{Watch: row.Key, Cause: wire.ByPush})
		err = errors.Join(err, failure)
	}
	return err
}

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

// servePushes starts the worker's Gmail push endpoint, if one is configured.
func (w *Worker) servePushes() (stop func(), err error) {
	push := w.options.Watches.GmailPush
	if push == nil {
		return func() {}, nil
	}
	if err := push.Validate(); err != nil {
		return nil, fmt.Errorf("serve Gmail's pushes: %w", err)
	}
	handler, err := w.client.GmailPushHandler(push.PushOptions)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", push.Listen)
	if err != nil {
		return nil, fmt.Errorf("serve Gmail's pushes: %w", err)
	}
	server := &http.Server{Handler: handler, ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: time.Minute, MaxHeaderBytes: 32 << 10}
	// There is no need for a graceful shutdown: Pub/Sub resends an interrupted push.
	return httpserver.Start(server, listener, 0, nil), nil
}
