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
	// Access is what watches may read of the worker's files and environment. By
	// default that is nothing, so no shipped source works.
	Access watch.Access
	// Adapters are added to the shipped ones, or replace those of the same type.
	Adapters watch.Adapters
	// Authorize, if set, is asked when a watch is added, and again before each
	// read and each send. An error refuses it, and is shown to its owner.
	Authorize func(ctx context.Context, owner harness.Identity, definition watch.Definition) error

	// GmailPush, if set, has the worker serve [Client.GmailPushHandler].
	GmailPush *GmailPush
}

// GmailPush is a worker's endpoint for Gmail's pushes. It speaks plain HTTP, on
// every path, so it belongs behind a proxy that has a public HTTPS address.
type GmailPush struct {
	// Listen is a HOST:PORT.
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

func withShipped(own watch.Adapters) watch.Adapters {
	return watch.Adapters{
		Sources:      append(slices.Clone(own.Sources), gmail.Source{}, imap.Source{}),
		Destinations: append(slices.Clone(own.Destinations), webhook.Destination{}, smtp.Destination{}, gmail.Destination{}),
	}
}

func (w *Worker) watchEngine() *watcher.Engine {
	engine, options := w.client.watches(), w.options.Watches
	engine.Adapters, engine.Access, engine.Authorize = withShipped(options.Adapters), options.Access, options.Authorize
	engine.Triager = triager{w}
	return engine
}

// WakeWatches has the active watches of a [watch.Position.Stream] poll now, if
// they have a subscription, whatever their tenant. It is for the endpoint that
// takes a source's pushes, once it has verified one. It does not wait for them.
func (c *Client) WakeWatches(ctx context.Context, sourceType, stream string) error {
	rows, err := c.watches().Subscribed(ctx, watcher.Stream(sourceType, stream))
	for _, row := range rows {
		// A burst of pushes shares one workflow.
		id := row.Key.Workflow("push")
		_, failure := c.temporal.SignalWithStartWorkflow(ctx, id, wire.PushSignal, nil,
			client.StartWorkflowOptions{ID: id, TaskQueue: row.Spec.TaskQueue}, wire.WakeWorkflow, wire.Wake{Watch: row.Key, Cause: wire.ByPush})
		err = errors.Join(err, failure)
	}
	return err
}

// GmailPushHandler returns the endpoint for a Pub/Sub push subscription. A push
// that Google signed for it makes the watches of that mailbox poll from their
// own cursors.
func (c *Client) GmailPushHandler(options gmail.PushOptions) (http.Handler, error) {
	return gmail.PushHandler(options, func(ctx context.Context, mailbox string) error {
		err := c.WakeWatches(ctx, gmail.Source{}.Type(), mailbox)
		if err != nil {
			c.logger.Warn("cannot wake the watches of a Gmail push", zap.Error(err))
		}
		return err
	})
}

// servePushes starts the worker's push endpoint, if it is to have one.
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
	go server.Serve(listener) //nolint:errcheck // It ends with Close.
	// Pub/Sub repeats a push that is cut off.
	return func() { _ = server.Close() }, nil
}
