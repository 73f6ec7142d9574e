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

	"github.com/belay/belay/internal/localhost"
)

const clusterName = "active"

// settings adapts Temporal's defaults, which are meant for a cluster, to one user and
// one process.
var settings = dynamicconfig.StaticClient{
	// Each round of a run is at least two activities, so minimise the delay in
	// dispatching a task.
	dynamicconfig.EnableActivityEagerExecution.Key():        true,
	dynamicconfig.MatchingNumTaskqueueReadPartitions.Key():  1,
	dynamicconfig.MatchingNumTaskqueueWritePartitions.Key(): 1,
	dynamicconfig.TransferProcessorMaxPollRPS.Key():         1000,

	// This is the shortest delay that a timer can have. The default is one second.
	dynamicconfig.TimerProcessorMaxTimeShift.Key(): 100 * time.Millisecond,
	// On SQLite, each query for due timers also scans the timers that have fired and
	// have not been deleted yet. Delete them every 2 seconds instead of every 30.
	dynamicconfig.TimerProcessorUpdateAckInterval.Key(): 2 * time.Second,
	// Each query for due timers also has to wait for SQLite's single connection. With
	// the default of 100 timers per query, a busy host creates timers faster than it
	// reads them, and never catches up.
	dynamicconfig.TimerTaskBatchSize.Key(): 2000,

	// Rate limits protect users from each other, and this server has only one user.
	dynamicconfig.FrontendRPS.Key():                                  100_000,
	dynamicconfig.FrontendMaxNamespaceRPSPerInstance.Key():           100_000,
	dynamicconfig.FrontendMaxNamespaceVisibilityRPSPerInstance.Key(): 1000,
	dynamicconfig.HistoryRPS.Key():                                   100_000,
	dynamicconfig.MatchingRPS.Key():                                  100_000,

	// If the host dies during a workflow task, the task is retried only after this
	// timeout.
	dynamicconfig.DefaultWorkflowTaskTimeout.Key(): 5 * time.Second,

	dynamicconfig.MatchingEnableFairness.Key(): true,

	// By default, the server contacts temporal.io to check for new versions.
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
	address  string // the frontend's host and port

	running    context.Context // cancelled when the server begins to stop
	endRunning context.CancelFunc
}

func startServer(database *config.SQL, cred *localhost.Credential, previousPort int, log *zap.Logger) (*server, error) {
	// The server takes port numbers, not listeners, so another process can take a port
	// between freePorts and newServer. For example, two hosts that start together both
	// find 7233 free. If that happens, choose ports again. The server offers no way to close
	// the listeners that the failed attempt opened, but nothing accepts their connections.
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
		defer listener.Close() // Keep each port open until the end, so that they all differ.
		ports[service] = portOf(listener.Addr().String())
	}
	return ports, nil
}

func newServer(database *config.SQL, cred *localhost.Credential, ports servicePorts, log *zap.Logger) (s *server, err error) {
	// The server reports a port in use only by logging a fatal error, which
	// [serverLogger] turns into a panic.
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
		// With the default gossip membership, a restarted server waits a minute for its
		// previous process to time out.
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

// serverConfig returns the server's static configuration. It deliberately sets no HTTP,
// metrics, profiling or membership port, so that every open port requires the
// credential.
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

// endLongPolls is a gRPC interceptor that cancels long polls when the server begins to
// stop. Otherwise stopping would wait a second for them.
func (s *server) endLongPolls(ctx context.Context, req any, info *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
	if method := path.Base(info.FullMethod); !strings.HasPrefix(method, "Poll") && method != "GetWorkflowExecutionHistory" {
		return next(ctx, req)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.running, cancel)()
	resp, err := next(ctx, req)
	if err != nil && s.running.Err() != nil {
		// Clients retry after Unavailable, so they reconnect when the next host starts.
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
