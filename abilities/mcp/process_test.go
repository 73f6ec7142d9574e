//go:build unix

package mcp_test

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/abilities/internal/abilitytest"
	"github.com/belay/belay/abilities/mcp"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/leakcheck"
)

// TestMain lets the test binary stand in as a server on stdio.
func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == "quirk" {
		serveWithQuirk(os.Args[2])
		return
	}
	if len(os.Args) != 2 || os.Args[1] != "serve" {
		leakcheck.Main(m)
	}
	server := &remote{Server: sdk.NewServer(&sdk.Implementation{Name: "test"}, nil)}
	server.add("pid", says(strconv.Itoa(os.Getpid())))
	server.add("env", says(strings.Join(os.Environ(), "\n")))
	server.add("crash", func(context.Context, *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		log, _ := os.ReadFile("crashes")
		_ = os.WriteFile("crashes", append(log, 'x'), 0o600)
		os.Exit(1)
		return nil, nil
	})
	server.add("stall", func(ctx context.Context, _ *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		_ = os.WriteFile("started", nil, 0o600)
		<-ctx.Done()
		return result("cancelled"), os.WriteFile("cancelled", nil, 0o600)
	})
	_ = server.Run(context.Background(), &sdk.StdioTransport{})
}

func stdio(t *testing.T, launcher ...string) mcp.Tools {
	self, err := os.Executable()
	require.NoError(t, err)
	return mcp.Tools{Server: mcp.Server{Command: append(launcher, self, "serve")}}
}

func gone(t *testing.T, pid string) bool {
	n, err := strconv.Atoi(pid)
	require.NoError(t, err)
	return syscall.Kill(n, 0) != nil
}

func TestAServerGetsOnlyTheVariablesThatItIsGiven(t *testing.T) {
	t.Setenv("ANTHROPIC_API_KEY", "made-up-provider-key")
	t.Setenv("TEMPORAL_API_KEY", "made-up-temporal-key")
	t.Setenv("ORDERS_KEY", "made-up-orders-key")
	tools := stdio(t)
	tools.EnvFrom = map[string]string{"KEY": "ORDERS_KEY"}
	env := abilitytest.Bind(t, tools, abilitytest.Env()).Text("env", `{}`)
	require.Subset(t, strings.Split(env, "\n"), []string{"KEY=[redacted]", "PATH=" + os.Getenv("PATH")})
	require.NotContains(t, env, "_KEY")
}

func TestAServerThatDiesInACallIsRestartedOnlyForTheNext(t *testing.T) {
	t.Parallel()
	env := &harness.Env{Root: t.TempDir()}
	bound := abilitytest.Bind(t, stdio(t), env)
	first := bound.Text("pid", `{}`)
	_, err := bound.Call("crash", `{}`)
	require.ErrorIs(t, err, harness.ErrUncertain)
	require.NotEqual(t, first, bound.Text("pid", `{}`))
	crashes, err := os.ReadFile(filepath.Join(env.Root, "crashes"))
	require.NoError(t, err)
	require.Equal(t, "x", string(crashes))
}

func TestCancellingACallReachesTheServerAndKeepsItRunning(t *testing.T) {
	t.Parallel()
	env := &harness.Env{Root: t.TempDir()}
	await := func(file string) {
		require.Eventually(t, func() bool {
			_, err := os.Stat(filepath.Join(env.Root, file))
			return err == nil
		}, time.Minute, 10*time.Millisecond)
	}
	bound := abilitytest.Bind(t, stdio(t), env)
	pid, stall := bound.Text("pid", `{}`), bound.Tool("stall")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	ended := make(chan error, 1)
	go func() {
		_, err := stall.Run(ctx, []byte(`{}`))
		ended <- err
	}()
	await("started")
	cancel()
	err := <-ended
	require.ErrorIs(t, err, harness.ErrUncertain)
	require.ErrorIs(t, err, context.Canceled)
	await("cancelled")
	require.Equal(t, pid, bound.Text("pid", `{}`))
}

func TestCloseEndsAStubbornServerAndItsChildren(t *testing.T) {
	t.Parallel()
	// The pipe ends only when the last process that holds it does.
	env := &harness.Env{Root: t.TempDir()}
	pipe := filepath.Join(env.Root, "held")
	require.NoError(t, syscall.Mkfifo(pipe, 0o600))
	ended := make(chan error, 1)
	go func() {
		_, err := os.ReadFile(pipe)
		ended <- err
	}()
	bound := abilitytest.Bind(t, stdio(t, "sh", "-c", `trap "" TERM; sleep 120 >held & "$0" "$1"; wait`), env)
	require.Empty(t, ended)

	require.NoError(t, bound.Close())
	select {
	case err := <-ended:
		require.NoError(t, err)
	case <-time.After(time.Minute):
		t.Fatal("a child of the server outlived it")
	}
	require.Equal(t, "unavailable", bound.Failure("pid", `{}`).Kind)
}

func TestAServerThatCannotStartSaysWhy(t *testing.T) {
	t.Setenv("ORDERS_KEY", "made-up-orders-key")
	for message, tools := range map[string]mcp.Tools{
		"executable file not found":               {Server: mcp.Server{Command: []string{"belay-absent-server"}}},
		"the server printed: [redacted] is wrong": {Server: mcp.Server{Command: []string{"sh", "-c", `echo "$KEY is wrong" >&2`}}},
		"the server exited with status 3":         {Server: mcp.Server{Command: []string{"sh", "-c", "exit 3"}}},
		"no answer within 1s":                     {Server: mcp.Server{Command: []string{"sleep", "120"}}, ConnectSeconds: 1},
	} {
		tools.ID, tools.EnvFrom = "orders", map[string]string{"KEY": "ORDERS_KEY"}
		_, err := tools.Bind(t.Context(), abilitytest.Env())
		require.ErrorContains(t, err, `MCP server "orders": connect: `)
		require.ErrorContains(t, err, message)
	}
}

type sessionResources map[string]io.Closer

func (r sessionResources) Session(key string, open func() (io.Closer, error)) (_ io.Closer, err error) {
	if r[key] == nil {
		r[key], err = open()
	}
	return r[key], err
}

func (r sessionResources) close(t *testing.T) {
	for key, resource := range r {
		require.NoError(t, resource.Close())
		delete(r, key)
	}
}

func TestRunsOfASessionShareOneServer(t *testing.T) {
	t.Parallel()
	resources := sessionResources{}
	defer resources.close(t)
	env, tools := &harness.Env{Resources: resources}, stdio(t)
	tools.Scope = "session"
	first, second := abilitytest.Bind(t, tools, env), abilitytest.Bind(t, tools, env)
	pid := first.Text("pid", `{}`)
	require.Nil(t, first.Close)
	require.Equal(t, pid, second.Text("pid", `{}`))

	resources.close(t)
	require.True(t, gone(t, pid))
	require.NotEqual(t, pid, second.Text("pid", `{}`))
}

func TestEachRunsServerHasThatRunsVariables(t *testing.T) {
	t.Setenv("NODE_ENV", "the worker's")
	self, err := os.Executable()
	require.NoError(t, err)
	tools := mcp.Tools{Server: mcp.Server{Command: []string{"own-server", "serve"}, Scope: "session", EnvFrom: map[string]string{"KEY": "ORDERS_KEY"}}}
	resources := sessionResources{}
	defer resources.close(t)

	for _, mode := range []string{"first", "second"} {
		bin := t.TempDir()
		require.NoError(t, os.Symlink(self, filepath.Join(bin, "own-server")))
		env := &harness.Env{Resources: resources, PassedVariables: []string{"MODE", "API_TOKEN"}, Environ: []string{
			"PATH=" + bin, "VIRTUAL_ENV=/venv", "MODE=" + mode, "API_TOKEN=made-up-token", "ORDERS_KEY=made-up-orders-key", "OPENAI_API_KEY=made-up",
		}}
		require.ElementsMatch(t, []string{"PATH=" + bin, "VIRTUAL_ENV=/venv", "MODE=" + mode, "API_TOKEN=[redacted]", "KEY=[redacted]"},
			strings.Split(abilitytest.Bind(t, tools, env).Text("env", `{}`), "\n"))
	}

	tools.Command = []string{"sh"}
	_, err = tools.Bind(t.Context(), &harness.Env{Resources: resources, Environ: []string{"PATH=" + t.TempDir(), "ORDERS_KEY=k"}})
	require.ErrorContains(t, err, "executable file not found", "the worker's PATH is not searched")
}
