package local

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/operatorservice/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/belay/belay/internal/localhost"
	"github.com/belay/belay/internal/testkit/testenv"
)

// listeningAddresses returns the TCP listeners of one process, and fails if any
// is not on 127.0.0.1.
func listeningAddresses(t *testing.T, pid int) (addresses []string) {
	fds, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	require.NoError(t, err)
	own := map[string]bool{}
	for _, fd := range fds {
		target, _ := os.Readlink(fd) // it may have been closed since
		own[target] = true
	}
	for _, table := range []string{"tcp", "tcp6"} {
		data, _ := os.ReadFile(fmt.Sprintf("/proc/%d/net/%s", pid, table)) // IPv6 may be off
		for line := range strings.Lines(string(data)) {
			const listening = "0A"
			if f := strings.Fields(line); f[3] == listening && own["socket:["+f[9]+"]"] {
				ip, hexPort, _ := strings.Cut(f[1], ":")
				require.Equal(t, "0100007F", ip)
				port, err := strconv.ParseInt(hexPort, 16, 32)
				require.NoError(t, err)
				addresses = append(addresses, address(int(port)))
			}
		}
	}
	return addresses
}

// listWorkflows returns how a gRPC server answers a request to list runs.
func listWorkflows(t *testing.T, address string, transport credentials.TransportCredentials, token string) codes.Code {
	conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(transport))
	require.NoError(t, err)
	defer conn.Close()
	ctx := t.Context()
	if token != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token)
	}
	_, err = workflowservice.NewWorkflowServiceClient(conn).ListWorkflowExecutions(ctx,
		&workflowservice.ListWorkflowExecutionsRequest{Namespace: localhost.Namespace})
	_, operatorErr := operatorservice.NewOperatorServiceClient(conn).ListSearchAttributes(ctx,
		&operatorservice.ListSearchAttributesRequest{Namespace: localhost.Namespace})
	assert.Equal(t, status.Code(err), status.Code(operatorErr))
	return status.Code(err)
}

func TestEveryPortRefusesAStranger(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the host's ports are read from /proc")
	}
	t.Parallel()
	r := newRig(t)
	state := r.ensure()
	if portOf(state.TemporalAddress) != defaultTemporalPort {
		// Another test's host may have taken the default port while this one was opening it.
		// A restarted host asks for the port that it had, so it has no unused listeners.
		require.NoError(t, localhost.Stop(r.ctx, r.home))
		state = r.ensure()
	}
	addresses := listeningAddresses(t, state.PID)
	require.Len(t, addresses, len(services)+2, "the services, the UI and the control port")

	anonymous := &tls.Config{InsecureSkipVerify: true}
	otherHome, err := localhost.ClientOptions(t.TempDir())
	require.NoError(t, err)
	otherOwner := otherHome.ConnectionOptions.TLS
	otherOwner.InsecureSkipVerify = true

	assert.Equal(t, codes.OK, listWorkflows(t, state.TemporalAddress, credentials.NewTLS(anonymous), state.Token))
	for _, address := range addresses {
		// Past the handshake, a service without this method would say Unimplemented.
		want := codes.Unavailable
		if address == state.TemporalAddress {
			want = codes.PermissionDenied
		}
		assert.Equal(t, want, listWorkflows(t, address, credentials.NewTLS(anonymous), ""), address)
		assert.Equal(t, want, listWorkflows(t, address, credentials.NewTLS(anonymous), "wrong"), address)
		assert.Equal(t, codes.Unavailable, listWorkflows(t, address, credentials.NewTLS(otherOwner), ""), address)
		assert.Equal(t, codes.Unavailable, listWorkflows(t, address, insecure.NewCredentials(), ""), address)

		web := http.Client{Transport: &http.Transport{TLSClientConfig: anonymous.Clone(), DisableKeepAlives: true}}
		for _, url := range []string{"http://" + address + "/api/v1/namespaces", "https://" + address + "/stop"} {
			if resp, err := web.Post(url, "text/plain", nil); err == nil {
				assert.Contains(t, []int{http.StatusBadRequest, http.StatusUnauthorized}, resp.StatusCode, url)
				require.NoError(t, resp.Body.Close())
			}
		}
	}
	assert.Equal(t, state, r.ensure())
}

func TestClientTellsAnImpostorNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	impostor, err := localhost.NewClaim(r.ctx, t.TempDir(), false)
	require.NoError(t, err)
	defer impostor.Release()
	listener, err := tls.Listen("tcp", address(0), impostor.Credential.ServerTLS(tls.NoClientCert))
	require.NoError(t, err)
	defer listener.Close()
	claim, err := localhost.NewClaim(r.ctx, r.home, false)
	require.NoError(t, err)
	defer claim.Release()
	_, err = claim.PublishAddresses(listener.Addr().String(), "")
	require.NoError(t, err)

	options, err := localhost.ClientOptions(r.home)
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	go func() { _, _ = client.DialContext(ctx, options) }() // it never connects
	conn, err := listener.Accept()
	require.NoError(t, err)
	defer conn.Close()
	heard, err := io.ReadAll(conn)
	assert.ErrorContains(t, err, "bad certificate")
	assert.Empty(t, heard)
}

// shell runs a script after the lines of host.Env.
func shell(t *testing.T, state localhost.State, script string, args ...string) string {
	script = strings.Join(append(localhost.Env(state, ""), script), "\n")
	cmd := exec.CommandContext(t.Context(), "sh", append([]string{"-ec", script, "sh"}, args...)...)
	cmd.Env = []string{"HOME=" + t.TempDir(), "PATH=/usr/bin:/bin"}
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	return string(out)
}

type environment map[string]string

func (e environment) Environ() []string { return nil }

func (e environment) LookupEnv(name string) (string, bool) {
	value, ok := e[name]
	return value, ok
}

func TestEnvLetsTemporalsOwnToolsIn(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	state := r.ensure("OPENAI_API_KEY=k")

	t.Run("SDK", func(t *testing.T) {
		env := environment{}
		for line := range strings.Lines(shell(t, state, "env")) {
			name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "=")
			env[name] = value
		}
		options, err := envconfig.LoadClientOptions(envconfig.LoadClientOptionsRequest{DisableFile: true, EnvLookup: env})
		require.NoError(t, err)
		require.Equal(t, state.TemporalAddress, options.HostPort)
		c, err := client.DialContext(r.ctx, options)
		require.NoError(t, err)
		defer c.Close()
		_, err = c.CountWorkflow(r.ctx, &workflowservice.CountWorkflowExecutionsRequest{})
		assert.NoError(t, err)
	})
	t.Run("CLI", func(t *testing.T) {
		cli := testenv.Program(t, "temporal")
		run := r.start(r.client(), keyOnSignal)
		shell(t, state, `"$1" workflow signal --name go --workflow-id "$2"`, cli, run.GetID())
		var key string
		require.NoError(t, run.Get(r.ctx, &key))
		assert.Equal(t, "k", key)
	})
}
