// Package local runs Belay's local host inside a Go program. The local host is a real
// Temporal server on SQLite, the Temporal UI and, if the program supplies one, a
// worker. Begin with [Start] or [Serve].
//
// The host keeps its state in a folder called its home. It listens only on loopback,
// and accepts only clients that can read the credential in that folder. The belay
// command and Belay's Go client also read the host's address from there.
//
// Importing this package links the Temporal server, which takes minutes to compile the
// first time.
package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/worker"
	"go.uber.org/zap"

	"github.com/belay/belay/internal/localhost"
	"github.com/belay/belay/internal/telemetry/logging"
)

const (
	backgroundIdleTimeout = 30 * time.Minute
	startTimeout          = 45 * time.Second
)

// Options configures a [Host]. The zero value serves the user's default home,
// with no worker, until it is closed.
type Options struct {
	// Home is the folder that holds the host's state. Start creates it if necessary,
	// and makes it inaccessible to other users. The default is BELAY_HOME or, if that
	// is not set, "belay" in the user's state directory.
	Home string

	// Logger receives the host's logs and the Temporal server's warnings and errors. At
	// debug level it receives all of the server's logs. The default discards
	// everything.
	Logger *zap.Logger

	// Worker, if set, starts the host's worker and returns a function that stops it. It
	// is called after the server is up and before other processes can find the host, so
	// an error from it makes the whole start fail.
	//
	// The worker must connect with [Host.ClientOptions] or install [Host.Interceptor].
	// It must not use ctx after the function returns.
	Worker func(ctx context.Context, h *Host) (stop func(), err error)

	// Background marks a host that a belay command started automatically. A later
	// command may replace such a host if it has different provider settings or a different
	// binary. A background host also limits the size of the log file in its home.
	Background bool

	// IdleTimeout stops the host after it has gone this long with no open workflow, no
	// unpaused Temporal Schedule, no notice to send, no belay command and no HTTP request.
	// The default is 30 minutes for a background host, and no timeout for any other. A
	// negative value disables the timeout.
	IdleTimeout time.Duration
}

// Host is a running local host. It stops when it is closed, when it has been
// idle for too long, or when "belay stop" asks it to.
type Host struct {
	log           *zap.Logger
	claim         *localhost.Claim
	state         localhost.State
	clientOptions client.Options
	mounted       mounted

	stops     []func() error // one for each part of the host, in the order that they started
	closeOnce sync.Once
	closeErr  error
	done      chan struct{}
}

// Serve runs a host until ctx is done or the host stops.
func Serve(ctx context.Context, o Options) error {
	h, err := Start(ctx, o)
	if err != nil {
		return err
	}
	select {
	case <-ctx.Done():
	case <-h.Done():
	}
	return h.Close()
}

// Start starts a host and returns once it is ready for clients. It fails if another
// host is already using the same home. ctx limits only the start, not the host's life.
func Start(ctx context.Context, o Options) (*Host, error) {
	began := time.Now()

	home, err := o.home()
	if err != nil {
		return nil, err
	}
	claim, err := localhost.NewClaim(ctx, home, o.Background)
	if err != nil {
		return nil, err
	}
	h := &Host{log: cmp.Or(o.Logger, zap.NewNop()), claim: claim, done: make(chan struct{})}
	temporal, err := h.start(ctx, home, o)
	if err != nil {
		return nil, errors.Join(err, h.Close())
	}
	h.log.Info("local host started", zap.Int("pid", h.state.PID),
		zap.String("temporal_address", h.state.TemporalAddress), zap.Duration("took", time.Since(began)))
	go h.supervise(temporal, o)
	return h, nil
}

func (o Options) home() (string, error) {
	if o.Home == "" {
		return localhost.Home()
	}
	return localhost.Prepare(o.Home)
}

// start starts the server, the UI and the worker in turn. It returns a Temporal client
// for the host's own use.
func (h *Host) start(ctx context.Context, home string, o Options) (client.Client, error) {
	// Without a checksum, the SDK computes one by hashing the whole executable, which
	// doubles the start-up time.
	worker.SetBinaryChecksum(h.claim.BinaryChecksum())

	database, err := prepareDatabase(ctx, home, h.log)
	if err != nil {
		return nil, err
	}
	// The time limit begins here, because upgrading a large database may take longer.
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	server, err := startServer(database, h.claim.Credential, portOf(h.claim.Previous.TemporalAddress), h.log)
	if err != nil {
		return nil, fmt.Errorf("start the Temporal server: %w", err)
	}
	h.stops = append(h.stops, server.stop)

	ui, err := listenUI(h.claim.Previous.UIURL)
	if err != nil {
		return nil, fmt.Errorf("start the Temporal UI: %w", err)
	}
	h.stops = append(h.stops, ui.stop)
	if h.state, err = h.claim.PublishAddresses(server.address, ui.url()); err != nil {
		return nil, err
	}
	if err := ui.serve(h.state, h.claim, &h.mounted, h.log); err != nil {
		return nil, fmt.Errorf("start the Temporal UI: %w", err)
	}

	if h.clientOptions, err = localhost.ClientOptions(home); err != nil {
		return nil, err
	}
	h.clientOptions.Logger = logging.Temporal(h.log.Named("sdk"))
	temporal, err := client.DialContext(ctx, h.clientOptions)
	if err != nil {
		return nil, fmt.Errorf("reach the Temporal server: %w", err)
	}
	h.stops = append(h.stops, func() error { temporal.Close(); return nil })

	if o.Worker != nil {
		stop, err := o.Worker(ctx, h)
		if err != nil {
			return nil, fmt.Errorf("start the worker: %w", err)
		}
		h.stops = append(h.stops, func() error { stop(); return nil })
	}
	return temporal, h.claim.Ready()
}

// Home returns the absolute path of the host's folder.
func (h *Host) Home() string { return h.state.Home }

// TemporalAddress returns the host and port of the Temporal frontend.
func (h *Host) TemporalAddress() string { return h.state.TemporalAddress }

// LoginURL returns a link that logs one browser in to the Temporal UI. The link works
// once, and expires after ten minutes.
func (h *Host) LoginURL() string { return localhost.LoginURL(h.state) }

// ClientOptions returns the options of a Temporal client for this host. Workers
// made from such a client have [Host.Interceptor] installed.
func (h *Host) ClientOptions() client.Options {
	options := h.clientOptions
	options.Interceptors = []interceptor.ClientInterceptor{h.Interceptor()}
	return options
}

// Interceptor returns a worker interceptor that counts the activities being executed.
// The host uses the count to avoid being replaced in the middle of an activity.
func (h *Host) Interceptor() interceptor.Interceptor { return &activityCounter{gate: h.claim.Gate} }

// Done is closed when the host has stopped, for whatever reason.
func (h *Host) Done() <-chan struct{} { return h.done }

// Close stops the worker, the UI and the server, and releases the home. Open workflows
// resume when the next host starts in that home. Close may be called more than once,
// and always returns the same result.
func (h *Host) Close() error {
	h.closeOnce.Do(func() {
		h.closeErr = h.claim.BeginShutdown()
		for _, stop := range slices.Backward(h.stops) {
			h.closeErr = errors.Join(h.closeErr, stop())
		}
		h.claim.Release()
		close(h.done)
	})
	return h.closeErr
}
