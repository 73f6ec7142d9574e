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

	// GmailPushAddress, if set, is the HOST:PORT at which the worker serves
	// [Client.GmailPushHandler] with GmailPush, over plain HTTP, on every path.
	GmailPushAddress string
	GmailPush        gmail.PushOptions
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
	options := w.options.Watches
	if options.GmailPushAddress == "" {
		return func() {}, nil
	}
	handler, err := w.client.GmailPushHandler(options.GmailPush)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", options.GmailPushAddress)
	if err != nil {
		return nil, fmt.Errorf("serve Gmail's pushes: %w", err)
	}
	server := &http.Server{Handler: handler, ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: time.Minute, MaxHeaderBytes: 32 << 10}
	go server.Serve(listener) //nolint:errcheck // It ends with Close.
	// Pub/Sub repeats a push that is cut off.
	return func() { _ = server.Close() }, nil
}
