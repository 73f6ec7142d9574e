package local

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/server/common/authorization"
	"go.temporal.io/server/common/cluster"
	"go.temporal.io/server/common/config"
	"go.temporal.io/server/common/dynamicconfig"
	"go.temporal.io/server/common/membership/static"
	"go.temporal.io/server/common/metrics"
	"go.temporal.io/server/common/primitives"
	"go.temporal.io/server/temporal"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/belay/belay/internal/host"
)

const clusterName = "active"

// settings tunes a server built for clusters to one user and one process.
var settings = dynamicconfig.StaticClient{
	// A round of a run is two activities, so each hop between tasks counts.
	dynamicconfig.EnableActivityEagerExecution.Key():        true,
	dynamicconfig.MatchingNumTaskqueueReadPartitions.Key():  1,
	dynamicconfig.MatchingNumTaskqueueWritePartitions.Key(): 1,
	dynamicconfig.TransferProcessorMaxPollRPS.Key():         1000,

	// No timer fires sooner than this, which by default is a second.
	dynamicconfig.TimerProcessorMaxTimeShift.Key(): 100 * time.Millisecond,
	// On SQLite each look for due timers scans all those that have fired and are not
	// yet deleted, which by default are the last 30 seconds'.
	dynamicconfig.TimerProcessorUpdateAckInterval.Key(): 2 * time.Second,
	// Each look also queues for the one connection. At the default of 100 timers a
	// look, a busy host sets them faster than it reads them, and falls ever further behind.
	dynamicconfig.TimerTaskBatchSize.Key(): 2000,

	// There is nobody to protect from the one user.
	dynamicconfig.FrontendRPS.Key():                                  100_000,
	dynamicconfig.FrontendMaxNamespaceRPSPerInstance.Key():           100_000,
	dynamicconfig.FrontendMaxNamespaceVisibilityRPSPerInstance.Key(): 1000,
	dynamicconfig.HistoryRPS.Key():                                   100_000,
	dynamicconfig.MatchingRPS.Key():                                  100_000,

	// A workflow task that dies with the host is not retried until this has passed.
	dynamicconfig.DefaultWorkflowTaskTimeout.Key(): 5 * time.Second,

	dynamicconfig.MatchingEnableFairness.Key(): true,

	// By default the server reports to temporal.io.
	dynamicconfig.EnableServerVersionCheck.Key(): false,
}

// services are the parts of the server. Each listens on a port of its own.
var services = []primitives.ServiceName{
	primitives.FrontendService, primitives.HistoryService, primitives.MatchingService, primitives.WorkerService,
}

type servicePorts map[primitives.ServiceName]int

var errPortTaken = errors.New("another program took a port as the server was opening it")

type server struct {
	temporal temporal.Server
	address  string // of the frontend

	running    context.Context // done once the server has begun to stop
	endRunning context.CancelFunc
}

func startServer(database *config.SQL, cred *host.Credential, previousPort int, log *zap.Logger) (*server, error) {
	// The server opens its own listeners, so a port that was free a moment ago
	// may be gone: two hosts that start together both find 7233 free.
	for attempt := 1; ; attempt++ {
		ports, err := freePorts(previousPort)
		if err != nil {
			return nil, err
		}
		s, err := newServer(database, cred, ports, log)
		if errors.Is(err, errPortTaken) && attempt < 5 {
			continue
		}
		if err != nil {
			return nil, err
		}
		return s, s.temporal.Start()
	}
}

func freePorts(previous int) (servicePorts, error) {
	ports := servicePorts{}
	for _, service := range services {
		var preferred []int
		if service == primitives.FrontendService {
			preferred = []int{previous, defaultTemporalPort}
		}
		listener, err := listen(preferred...)
		if err != nil {
			return nil, err
		}
		defer listener.Close() // not before the last is open, so that they differ
		ports[service] = portOf(listener.Addr().String())
	}
	return ports, nil
}

func newServer(database *config.SQL, cred *host.Credential, ports servicePorts, log *zap.Logger) (s *server, err error) {
	// The server reports a port that is taken only by logging a fatal error.
	defer func() {
		switch cause := recover(); cause {
		case nil:
		case listenFailure:
			s, err = nil, errPortTaken
		default:
			panic(cause)
		}
	}()
	s = &server{address: address(ports[primitives.FrontendService])}
	s.running, s.endRunning = context.WithCancel(context.Background())

	hosts := map[primitives.ServiceName]static.Hosts{}
	for service, port := range ports {
		hosts[service] = static.SingleLocalHost(address(port))
	}
	guard := ownerOnly{cred}
	s.temporal, err = temporal.NewServer(
		temporal.WithConfig(serverConfig(database, ports)),
		temporal.ForServices(temporal.DefaultServices),
		// With gossip, a restarted server waits a minute for its dead self.
		temporal.WithStaticHosts(hosts),
		temporal.WithDynamicConfigClient(settings),
		temporal.WithLogger(serverLogger(s.running, log)),
		temporal.WithChainedFrontendGrpcInterceptors(s.endLongPolls),
		temporal.WithCustomMetricsHandler(metrics.NoopMetricsHandler),
		temporal.WithTLSConfigFactory(guard),
		temporal.WithClaimMapper(func(*config.Config) authorization.ClaimMapper { return guard }),
		temporal.WithAuthorizer(guard),
	)
	return s, err
}

// serverConfig opens no HTTP, metrics, profiling or membership port.
func serverConfig(database *config.SQL, ports servicePorts) *config.Config {
	frontend := address(ports[primitives.FrontendService])
	cfg := &config.Config{
		Persistence: config.Persistence{
			DefaultStore:    "sqlite",
			VisibilityStore: "sqlite",
			// SQLite has one writer, so more shards would only slow the start.
			// The number is fixed for the life of a database.
			NumHistoryShards: 1,
			DataStores:       map[string]config.DataStore{"sqlite": {SQL: database}},
		},
		ClusterMetadata: &cluster.Config{
			FailoverVersionIncrement: 10,
			MasterClusterName:        clusterName,
			CurrentClusterName:       clusterName,
			ClusterInformation: map[string]cluster.ClusterInformation{
				clusterName: {Enabled: true, InitialFailoverVersion: 1, RPCAddress: frontend},
			},
		},
		DCRedirectionPolicy: config.DCRedirectionPolicy{Policy: "noop"},
		PublicClient:        config.PublicClient{HostPort: frontend},
		Services:            map[string]config.Service{},
	}
	for service, port := range ports {
		cfg.Services[string(service)] = config.Service{RPC: config.RPC{GRPCPort: port, BindOnIP: loopback}}
	}
	return cfg
}

// endLongPolls sends long polls away when the server stops, which would
// otherwise wait a second for them.
func (s *server) endLongPolls(ctx context.Context, req any, info *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
	if method := path.Base(info.FullMethod); !strings.HasPrefix(method, "Poll") && method != "GetWorkflowExecutionHistory" {
		return next(ctx, req)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.running, cancel)()
	resp, err := next(ctx, req)
	if err != nil && s.running.Err() != nil {
		// Clients retry this, and so carry on with the next host.
		return nil, serviceerror.NewUnavailable("the local host is stopping")
	}
	return resp, err
}

func (s *server) stop() error {
	s.endRunning()
	if err := s.temporal.Stop(); err != nil {
		return fmt.Errorf("stop the Temporal server: %w", err)
	}
	return nil
}
