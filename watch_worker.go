package belay

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"go.temporal.io/sdk/client"

	"github.com/google/uuid"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/watcher"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/watch"
	"github.com/belay/belay/watch/feed"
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
	// ListenForWebhooks, if set, has the worker serve [Worker.WebhookHandler] on this HOST:PORT.
	ListenForWebhooks string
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

// withBuiltinAdapters adds Belay's own adapters. run is the form of the destination "run" that the caller needs.
func withBuiltinAdapters(own watch.Adapters, run watch.Destination) watch.Adapters {
	return watch.Adapters{
		Sources:      append(slices.Clone(own.Sources), gmail.Source{}, imap.Source{}, feed.Source{}, webhook.Source{}),
		Destinations: append(slices.Clone(own.Destinations), webhook.Destination{}, smtp.Destination{}, gmail.Destination{}, run),
	}
}

func (w *Worker) watchEngine() *watcher.Engine {
	engine, options := w.client.watches(), w.options.Watches
	engine.Adapters, engine.Access, engine.Authorize = withBuiltinAdapters(options.Adapters, storedRun{worker: w}), options.Access, options.Authorize
	engine.Triager, engine.Routes, engine.ConsoleURL, engine.Lease = triager{w}, w.notifier.Routes(), w.options.ConsoleURL, w.notifier.Lease
	return engine
}

// monitorWatches checks on the watches of the worker's task queue until ctx ends.
func (w *Worker) monitorWatches(ctx context.Context) {
	c := w.client
	monitor := &watcher.Monitor{
		Engine: w.watchEngine(), Schedules: c.temporal.ScheduleClient(), Logger: c.logger, TaskQueue: c.taskQueue,
		Interval: 2 * time.Second, Wake: c.wakeByPush,
	}
	if c.store.IsShared() {
		monitor.Interval, monitor.WorkerID = 10*time.Second, uuid.NewString()
	}
	monitor.Run(ctx)
}

// WakeWatches starts a poll of every active watch, in any tenant, that has a push
// subscription to the given stream (see [watch.Position.Stream]). It does not wait
// for the polls. Call it from the endpoint that receives a source's pushes, after
// verifying the push.
func (c *Client) WakeWatches(ctx context.Context, sourceType, stream string) error {
	rows, err := c.watches().Subscribed(ctx, watcher.Stream(sourceType, stream))
	for _, row := range rows {
		err = errors.Join(err, c.wakeByPush(ctx, row))
	}
	return err
}

func (c *Client) wakeByPush(ctx context.Context, row store.Watch) error {
	// The workflow ID is fixed, so that a burst of pushes starts only one workflow.
	id := row.Key.Workflow("push")
	options := client.StartWorkflowOptions{ID: id, TaskQueue: row.Spec.TaskQueue, StaticSummary: "Belay watch: poll after a push"}
	_, err := c.temporal.SignalWithStartWorkflow(ctx, id, wire.PushSignal, nil, options, wire.WakeWorkflow, wire.WatchWake{Watch: row.Key, Cause: wire.ByPush})
	return err
}
