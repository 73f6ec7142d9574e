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

	"github.com/belay/belay/internal/host"
	"github.com/belay/belay/internal/logging"
	"github.com/belay/belay/internal/store"
)

// DefaultTaskQueue is the queue of the stock workers: the local host's and
// belay-worker.
const DefaultTaskQueue = "belay"

const (
	// defaultName is the tenant of a new client, and the user of what a client for
	// a whole tenant starts.
	defaultName = "default"
	// nobody stands for an empty name. It is not a valid ID, so it owns nothing.
	nobody = "(empty)"
)

// Config says where a [Client] finds Temporal and the store.
//
// With the zero value, it uses the PostgreSQL at BELAY_DATABASE_URL and the
// Temporal of TEMPORAL_ADDRESS and the rest of Temporal's environment
// configuration. If BELAY_DATABASE_URL is not set, it uses the local host, which
// "belay serve" or package local starts.
type Config struct {
	// Database is a postgres:// URL, or the path of a SQLite file that all
	// clients and workers can reach. It replaces BELAY_DATABASE_URL.
	Database string
	// Home is the local host's folder. It replaces BELAY_HOME.
	Home string
	// Temporal, if set, is used instead of dialling, and is never closed.
	Temporal client.Client
	// Codec, if set, encodes all that this client and its workers send through
	// Temporal. It has no effect on a client given as Temporal.
	Codec converter.PayloadCodec

	// TaskQueue is where runs go and where this client's workers listen. All
	// workers on a queue must be able to do the same work, so a program with its
	// own harnesses names its own. The default is [DefaultTaskQueue].
	TaskQueue string
	// Logger also takes the Temporal SDK's logs. The default discards them.
	Logger *zap.Logger
	// Meters, if set, takes the metrics of this client's workers and of the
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

type connection struct {
	store        *store.Store
	temporal     client.Client
	ownsTemporal bool
	// home is set if the client uses the local host.
	home      string
	taskQueue string
	logger    *zap.Logger
	meters    metric.MeterProvider
}

// Connect opens the store, migrating it if need be. Temporal is dialled at first
// use, so runs can be read while it is down.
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
		if database = os.Getenv("BELAY_DATABASE_URL"); database != "" && !store.IsPostgres(database) {
			return nil, errors.New("BELAY_DATABASE_URL must start with postgres://")
		}
	}
	if database == "" {
		if c.home, err = findHome(config.Home); err != nil {
			return nil, err
		}
		database = host.StorePath(c.home)
	}

	if c.store, err = store.Open(ctx, database); err != nil {
		return nil, err
	}
	if c.ownsTemporal {
		if c.temporal, err = c.dial(config.Codec); err != nil {
			return nil, errors.Join(fmt.Errorf("configure the Temporal client: %w", err), c.store.Close())
		}
	}
	return &Client{connection: c, tenant: defaultName}, nil
}

func findHome(dir string) (string, error) {
	if dir == "" {
		return host.Home()
	}
	return host.Prepare(dir)
}

func (c *connection) dial(codec converter.PayloadCodec) (client.Client, error) {
	load := envconfig.LoadDefaultClientOptions
	if c.home != "" {
		c.warnOfStrayAddress()
		load = func() (client.Options, error) { return host.ClientOptions(c.home) }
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
		// By default the text of an error goes around the codec.
		options.FailureConverter = temporal.NewDefaultFailureConverter(temporal.DefaultFailureConverterOptions{
			DataConverter: options.DataConverter, EncodeCommonAttributes: true,
		})
	}
	return client.NewLazyClient(options)
}

func (c *connection) warnOfStrayAddress() {
	address := os.Getenv("TEMPORAL_ADDRESS")
	if state, _ := host.Find(c.home); address != "" && address != state.TemporalAddress {
		c.logger.Warn("TEMPORAL_ADDRESS is ignored: without BELAY_DATABASE_URL, Belay uses its local host")
	}
}

// reachable says what to do if the local host is down. A call to Temporal would
// only time out.
func (c *connection) reachable() error {
	if c.home == "" || !c.ownsTemporal {
		return nil
	}
	if _, err := host.Find(c.home); err != nil {
		return fmt.Errorf(`%w: start it with "belay serve" or package local, or set BELAY_DATABASE_URL`, err)
	}
	return nil
}

// As returns a client that acts for one user of a tenant, on the same
// connections. It sees nothing of other tenants, and of other users only the runs
// that name it as a reviewer. With an empty name it finds nothing, and can start
// nothing.
//
// Belay trusts these names: checking who the caller is falls to the program.
func (c *Client) As(tenant, user string) *Client {
	return &Client{connection: c.connection, tenant: cmp.Or(tenant, nobody), user: cmp.Or(user, nobody)}
}

// AsTenant is like [Client.As], for an operator of a whole tenant: the client sees
// and answers the runs of every user. What it starts belongs to the user "default".
func (c *Client) AsTenant(tenant string) *Client {
	return &Client{connection: c.connection, tenant: cmp.Or(tenant, nobody)}
}

// Ping returns an error unless both the store and Temporal answer.
func (c *Client) Ping(ctx context.Context) error {
	if err := c.store.Ping(ctx); err != nil {
		return fmt.Errorf("reach the store: %w", err)
	}
	if _, err := c.temporal.CheckHealth(ctx, nil); err != nil {
		return fmt.Errorf("reach Temporal: %w", err)
	}
	return nil
}

// Close closes the connections, also for the clients that As made. Runs go on.
func (c *Client) Close() error {
	if c.ownsTemporal {
		c.temporal.Close()
	}
	return c.store.Close()
}
