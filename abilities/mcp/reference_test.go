//go:build unix

package mcp_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/belay/belay/abilities/internal/abilitytest"
	"github.com/belay/belay/abilities/mcp"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/testenv"
)

// These tests use the protocol's reference servers, from the npm packages
// @modelcontextprotocol/server-everything and server-filesystem.

func checkEverything(t *testing.T, server mcp.Server) abilitytest.Bound {
	tools := abilitytest.Bind(t, mcp.Tools{Server: server, ConnectSeconds: 120}, abilitytest.Env())
	require.Empty(t, tools.Warnings)
	require.Equal(t, "Echo: héllo", tools.Text("echo", `{"message":"héllo"}`))
	require.Contains(t, tools.Text("get-sum", `{"a":2,"b":40}`), "42")
	require.Equal(t, "invalid_arguments", tools.Failure("get-sum", `{"a":"two"}`).Kind)
	require.Contains(t, tools.Text("get-tiny-image", `{}`), "[image 1]")

	const uri = "demo://resource/static/document/architecture.md"
	resources := abilitytest.Bind(t, mcp.Resources{Server: server, URIs: []string{uri}, MIMETypes: []string{"text/markdown"}}, abilitytest.Env())
	entries := resources.Entries()
	require.Len(t, entries, 1)
	require.Equal(t, uri, entries[0].Origin)
	require.Contains(t, entries[0].Text, "Architecture")
	return tools
}

func TestEverythingServerOnStdio(t *testing.T) {
	checkEverything(t, mcp.Server{Command: []string{testenv.Program(t, "mcp-server-everything"), "stdio"}})
}

func TestEverythingServerOnHTTPAcrossARestart(t *testing.T) {
	program := testenv.Program(t, "mcp-server-everything")
	// Given a port number the server listens on every interface, so it gets a
	// socket file, with a proxy on loopback before it.
	dir, err := os.MkdirTemp("", "mcp")
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	socket := filepath.Join(dir, "socket")
	start := func() (stop func()) {
		cmd := exec.Command(program, "streamableHttp")
		cmd.Env = []string{"PORT=" + socket, "PATH=" + os.Getenv("PATH")}
		require.NoError(t, cmd.Start())
		stop = func() { _, _, _ = cmd.Process.Kill(), cmd.Wait(), os.Remove(socket) }
		t.Cleanup(stop)
		require.Eventually(t, func() bool {
			conn, err := net.Dial("unix", socket)
			return err == nil && conn.Close() == nil
		}, 2*time.Minute, 20*time.Millisecond)
		return stop
	}
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: "localhost"})
	proxy.Transport = &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", socket)
	}}
	front := httptest.NewServer(proxy)
	t.Cleanup(front.Close)

	stop := start()
	tools := checkEverything(t, mcp.Server{URL: front.URL + "/mcp"})
	stop()
	start()
	require.Equal(t, "Echo: again", tools.Text("echo", `{"message":"again"}`))
	require.NoError(t, tools.Close())
}

func TestFilesystemServer(t *testing.T) {
	dir := abilitytest.Folder(t, map[string]string{"a.txt": "first"})
	server := mcp.Server{Command: []string{testenv.Program(t, "mcp-server-filesystem"), "."}}
	tools := abilitytest.Bind(t, mcp.Tools{Server: server, ReadOnly: []string{"read_text_file"}, ConnectSeconds: 120}, &harness.Env{Root: dir})
	require.Empty(t, tools.Warnings)
	require.Empty(t, tools.Tool("list_directory").Class, "the server's hint is not the host's word")

	require.Equal(t, "first", tools.Text("read_text_file", fmt.Sprintf(`{"path":%q}`, filepath.Join(dir, "a.txt"))))
	require.Equal(t, "tool_error", tools.Failure("read_text_file", fmt.Sprintf(`{"path":%q}`, filepath.Join(dir, "b.txt"))).Kind)
	tools.Text("write_file", fmt.Sprintf(`{"path":%q,"content":"second"}`, filepath.Join(dir, "b.txt")))
	written, err := os.ReadFile(filepath.Join(dir, "b.txt"))
	require.NoError(t, err)
	require.Equal(t, "second", string(written))

	require.NoError(t, os.WriteFile(filepath.Join(dir, "c.png"), make([]byte, 10000), 0o600))
	image, err := tools.Call("read_media_file", fmt.Sprintf(`{"path":%q}`, filepath.Join(dir, "c.png")))
	require.NoError(t, err)
	require.Len(t, image.Media.Images, 1)
	require.Less(t, len(image.Text), 200, "the server repeats the image in its structured content")
}
