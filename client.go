package belay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"go.opentelemetry.io/otel/metric"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"
	"go.temporal.io/sdk/contrib/opentelemetry"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"
	"go.uber.org/zap"

	"github.com/belay/belay/internal/config/environ"
	"github.com/belay/belay/internal/localhost"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/store/namespace"
	"github.com/belay/belay/internal/telemetry/logging"
)

// DefaultTaskQueue is the task queue of the workers that ship with Belay: the local
// host and belay-worker.
const DefaultTaskQueue = "belay"

const (
	// defaultName is the tenant of a new client. It is also the user who owns the
	// runs that a client for a whole tenant starts.
	defaultName = "default"
	// nobody replaces an empty tenant or user name. It is not a valid ID, so it owns nothing.
	nobody = "(empty)"
)

// Config says where a [Client] finds Temporal and the store.
//
// With the zero value, the client uses the local host, which "belay serve" or
// package local starts. If BELAY_DATABASE_URL is set, the client instead uses that
// PostgreSQL database, and finds Temporal through TEMPORAL_ADDRESS and Temporal's
// other environment variables.
type Config struct {
	// Database is a postgres:// URL, or the path of a SQLite file that all
	// clients and workers can reach. It overrides BELAY_DATABASE_URL.
	Database string
	// Home is the local host's folder. It overrides BELAY_HOME. If Database is a SQLite
	// file, Home only holds the [Request.Environ] of runs, for workers that have the same Home.
	Home string
	// Temporal, if set, is used instead of a new connection. Belay never closes it.
	Temporal client.Client
	// Codec, if set, encodes every payload that this client and its workers send
	// through Temporal. It has no effect if the Temporal field is set.
	Codec converter.PayloadCodec

	// TaskQueue is the queue that new runs go to, and that this client's workers
	// listen on. All workers on a queue must be able to do the same work, so a
	// program with its own harnesses needs its own queue. The default is
	// [DefaultTaskQueue].
	TaskQueue string
	// Logger receives the logs of Belay and of the Temporal SDK. By default they
	// are discarded.
	Logger *zap.Logger
	// Meters, if set, receives the metrics of this client's workers and of the
	// Temporal SDK.
	Meters metric.MeterProvider
}

// Client starts runs and finds them again. It is safe for concurrent use.
type Client struct {
	*connection
	tenant string
	// user is empty for a client that acts for the whole tenant.
	user string
}

// connection is shared by a client and by the clients that As and AsTenant make of it.
type connection struct {
	store        *store.Store
	temporal     client.Client
	ownsTemporal bool
	namespace    *namespace.Guard
	// home is the local host's folder. It is empty if the client uses a cluster.
	home string
	// environments is empty if the workers may be on other machines.
	environments environ.Folder
	taskQueue    string
	logger       *zap.Logger
	meters       metric.MeterProvider
}

// Connect opens the store, and migrates it if needed. It connects to Temporal only
// when a call needs Temporal, so you can read runs while Temporal is down.
//
// The client acts for the whole of the tenant "default"; see [Client.As] and
// [Client.AsTenant].
func Connect(ctx context.Context, config Config) (_ *Client, err error) {
	c := &connection{
		temporal: config.Temporal, ownsTemporal: config.Temporal == nil,
		taskQueue: cmp.Or(config.TaskQueue, DefaultTaskQueue), logger: cmp.Or(config.Logger, zap.NewNop()), meters: config.Meters,
	}
	database := config.Database
	if database == "" && config.Home == "" {
		database = os.Getenv("BELAY_DATABASE_URL")
		if database != "" && !store.IsPostgres(database) {
			return nil, errors.New("BELAY_DATABASE_URL must start with postgres://")
		}
	}
	if database == "" {
		if c.home, err = findHome(config.Home); err != nil {
			return nil, err
		}
		database = localhost.StorePath(c.home)
	}
	if !store.IsPostgres(database) {
		c.environments = environ.In(cmp.Or(c.home, config.Home))
	}

	if c.store, err = store.Open(ctx, database); err != nil {
		return nil, err
	}
	if c.ownsTemporal {
		if c.temporal, err = c.dial(config.Codec); err != nil {
			return nil, errors.Join(fmt.Errorf("configure the Temporal client: %w", err), c.store.Close())
		}
	}
	c.namespace = &namespace.Guard{Store: c.store, Temporal: c.temporal}
	return &Client{connection: c, tenant: defaultName}, nil
}

func findHome(dir string) (string, error) {
	if dir == "" {
		return localhost.Home()
	}
	return localhost.Prepare(dir)
}

func (c *connection) dial(codec converter.PayloadCodec) (client.Client, error) {
	load := envconfig.LoadDefaultClientOptions
	if c.home != "" {
		if err := localhost.CheckAddress(c.home); err != nil {
			c.logger.Warn(err.Error())
		}
		load = func() (client.Options, error) { return localhost.ClientOptions(c.home) }
	}
	options, err := load()
	if err != nil {
		return nil, err
	}
	options.Logger = logging.Temporal(c.logger)
	if c.meters != nil {
		options.MetricsHandler = opentelemetry.NewMetricsHandler(opentelemetry.MetricsHandlerOptions{
			Meter: c.meters.Meter("temporal-sdk-go"), UseMonotonicCounters: true,
			OnError: func(err error) { c.logger.Warn("a metric was dropped", zap.Error(err)) },
		})
	}
	if codec != nil {
		options.DataConverter = converter.NewCodecDataConverter(converter.GetDefaultDataConverter(), codec)
		// By default, Temporal does not pass the text of an error through the codec.
		options.FailureConverter = temporal.NewDefaultFailureConverter(temporal.DefaultFailureConverterOptions{
			DataConverter: options.DataConverter, EncodeCommonAttributes: true,
		})
	}
	return client.NewLazyClient(options)
}

// checkLocalHost returns an error that says what to do if the local host is not
// running. Without this check, a call to Temporal would only time out.
func (c *connection) checkLocalHost() error {
	if c.home == "" || !c.ownsTemporal {
		return nil
	}
	if _, err := localhost.Find(c.home); err != nil {
		return fmt.Errorf(`%w: start it with "belay serve" or package local, or set BELAY_DATABASE_URL`, err)
	}
	return nil
}

// As returns a client that acts for one user of a tenant, on the same
// connections. The client sees the user's own runs, and the runs of the same tenant
// that name the user as a reviewer. If either name is empty, the client can neither
// find nor start a run.
//
// Belay trusts these names, so your program must authenticate the caller first.
func (c *Client) As(tenant, user string) *Client {
	return &Client{connection: c.connection, tenant: cmp.Or(tenant, nobody), user: cmp.Or(user, nobody)}
}

// AsTenant is like [Client.As], for an operator of a whole tenant: the client sees
// and answers the runs of every user. The runs that it starts belong to the user
// "default".
func (c *Client) AsTenant(tenant string) *Client {
	return &Client{connection: c.connection, tenant: cmp.Or(tenant, nobody)}
}

// Ping returns an error unless the store accepts writes, and Temporal answers for the client's namespace.
func (c *Client) Ping(ctx context.Context) error {
	if err := c.store.Ping(ctx); err != nil {
		return fmt.Errorf("reach the store: %w", err)
	}
	// An API key for a namespace of Temporal Cloud may not call the server's health check.
	if _, err := c.namespace.Describe(ctx); err != nil {
		return fmt.Errorf("reach Temporal: %w", err)
	}
	return nil
}

// Close closes the connections, which the clients from [Client.As] and
// [Client.AsTenant] share. It does not stop any run.
func (c *Client) Close() error {
	if c.ownsTemporal {
		c.temporal.Close()
	}
	return c.store.Close()
}
