package temporaltest

import (
	"context"
	"encoding/pem"
	"maps"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"
)

const (
	cloudKey        = "made-up-key"
	workflowService = "/temporal.api.workflowservice.v1.WorkflowService"
)

// clusterCalls are the calls of the workflow service that concern more than one namespace, or change one.
var clusterCalls = []string{"GetClusterInfo", "GetSearchAttributes", "ListNamespaces", "RegisterNamespace", "UpdateNamespace", "DeprecateNamespace"}

// Cloud stands in for Temporal Cloud, before a real server. It speaks only TLS, wants an API key, and
// allows what a key for one namespace may do: no health check, no operator service and no call about the cluster.
type Cloud struct {
	// Env holds the variables with which a client finds it.
	Env []string

	server  *grpc.ClientConn
	mu      sync.Mutex
	calls   map[string]int
	refused []string
}

// StartCloud starts a proxy to the server at an address, for the length of a test.
func StartCloud(t testing.TB, address string) *Cloud {
	t.Helper()
	server, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	c := &Cloud{server: server, calls: map[string]int{}}
	proxy := grpc.NewServer(grpc.UnknownServiceHandler(c.forward))
	front := httptest.NewUnstartedServer(proxy)
	front.EnableHTTP2 = true
	front.StartTLS()
	t.Cleanup(func() {
		_ = server.Close()
		proxy.Stop()
		front.CloseClientConnections()
		front.Close()
	})

	authority := filepath.Join(t.TempDir(), "ca.pem")
	require.NoError(t, os.WriteFile(authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: front.Certificate().Raw}), 0o600))
	c.Env = []string{
		"TEMPORAL_ADDRESS=" + front.Listener.Addr().String(), "TEMPORAL_NAMESPACE=default",
		"TEMPORAL_API_KEY=" + cloudKey, "TEMPORAL_TLS_SERVER_CA_CERT_PATH=" + authority,
	}
	return c
}

func (c *Cloud) forward(_ any, stream grpc.ServerStream) error {
	method, _ := grpc.MethodFromServerStream(stream)
	if !c.allows(stream.Context(), method) {
		return status.Error(codes.PermissionDenied, "Request unauthorized.")
	}
	// A message keeps the fields that its type does not know, so an empty one can carry any other.
	var request, response emptypb.Empty
	if err := stream.RecvMsg(&request); err != nil {
		return err
	}
	headers, _ := metadata.FromIncomingContext(stream.Context())
	if err := c.server.Invoke(metadata.NewOutgoingContext(stream.Context(), headers), method, &request, &response); err != nil {
		return err
	}
	return stream.SendMsg(&response)
}

func (c *Cloud) allows(ctx context.Context, method string) bool {
	hasKey := slices.Contains(metadata.ValueFromIncomingContext(ctx, "authorization"), "Bearer "+cloudKey)
	allowed := hasKey && strings.HasPrefix(method, workflowService+"/") && !slices.Contains(clusterCalls, path.Base(method))
	c.mu.Lock()
	defer c.mu.Unlock()
	c.calls[path.Base(method)]++
	if !allowed {
		c.refused = append(c.refused, method)
	}
	return allowed
}

// Calls returns how often each method has been called.
func (c *Cloud) Calls() map[string]int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.calls)
}

// Refused returns the calls that were not allowed.
func (c *Cloud) Refused() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.refused)
}
