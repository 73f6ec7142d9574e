//go:build unix

package mcp_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/abilities/internal/abilitytest"
	"github.com/belay/belay/abilities/mcp"
	"github.com/belay/belay/harness"
)

var projectFile = mcp.Config{Files: []string{".mcp.json"}}

// project returns the environment of a run whose root has a .mcp.json.
func project(t *testing.T, servers string, args ...any) *harness.Env {
	env := abilitytest.Env()
	env.Root, env.StateDir = t.TempDir(), t.TempDir()
	writeServers(t, env, ".mcp.json", servers, args...)
	return env
}

func writeServers(t *testing.T, env *harness.Env, name, servers string, args ...any) {
	text := `{"mcpServers": {` + fmt.Sprintf(servers, args...) + `}}`
	require.NoError(t, os.WriteFile(filepath.Join(env.Root, name), []byte(text), 0o600))
}

func serveTool(t *testing.T, name string) *remote {
	server := serve(t, false)
	server.add(name, says(name))
	return server
}

func TestAFileReachesServersOfEveryTransport(t *testing.T) {
	t.Setenv("ORDERS_KEY", "made-up-orders-key")
	web := serve(t, false)
	web.add("header", func(_ context.Context, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		header := req.Extra.Header.Get("Authorization")
		assert.Equal(t, "Bearer made-up-orders-key", header)
		return result(header), nil
	})
	old := serveTool(t, "hello")
	events := httptest.NewServer(sdk.NewSSEHandler(func(*http.Request) *sdk.Server { return old.Server }, nil))
	t.Cleanup(events.Close)

	env := project(t, `
		"My Program": {"command": %q, "args": ["serve"], "cwd": "sub", "excludeTools": ["stall", "pid"],
			"env": {"A": "${ORDERS_KEY}", "API_TOKEN": "made-up-literal", "LEVEL": "${ORDERS_LEVEL:-very-verbose}"}},
		"web": {"type": "http", "url": %q, "headers": {"Authorization": "Bearer ${ORDERS_KEY}"}},
		"old": {"type": "sse", "url": %q}`, stdio(t).Command[0], web.http.URL, events.URL)
	env.Workspace = abilitytest.Folder(t, map[string]string{"sub/file": ""})
	bound := abilitytest.Bind(t, projectFile, env)

	assert.Empty(t, bound.Warnings)
	assert.Equal(t, []string{"My-Program__crash", "My-Program__env", "web__header", "old__hello"}, bound.Names())
	assert.Subset(t, strings.Split(bound.Text("My-Program__env", `{}`), "\n"), []string{"A=[redacted]", "API_TOKEN=[redacted]", "LEVEL=very-verbose"})
	assert.Equal(t, "[redacted]", bound.Text("web__header", `{}`))
	assert.Equal(t, "hello", bound.Text("old__hello", `{}`))
	_, err := bound.Call("My-Program__crash", `{}`)
	assert.ErrorIs(t, err, harness.ErrUncertain)
	assert.FileExists(t, filepath.Join(env.Workspace, "sub", "crashes"))
}

func TestAServerThatCannotStartIsLeftOutWithAWarning(t *testing.T) {
	t.Parallel()
	down := httptest.NewServer(nil)
	down.Close()
	env := project(t, `"a": {"command": "no-such-program"}, "b": {"command": "${BELAY_TEST_UNSET}"}, "c": {"url": %q},
		"d": {"type": "ws"}, "e": {"url": "%s/made-up-key-in-the-path/mcp"}, "ok": {"url": %q}`,
		protect(t, "http", true).URL, down.URL, serveTool(t, "hello").http.URL)
	bound := abilitytest.Bind(t, projectFile, env)
	assert.Equal(t, []string{"ok__hello"}, bound.Names())
	require.Len(t, bound.Warnings, 5)
	for i, want := range []string{"no-such-program", "BELAY_TEST_UNSET is not set", "belay login mcp:c --run run-1", ".mcp.json:2", "/[redacted]/mcp"} {
		assert.Contains(t, bound.Warnings[i], want)
	}
}

func TestARunDoesNotGoOnWithoutAServerThatItHad(t *testing.T) {
	t.Parallel()
	server := serveTool(t, "hello")
	env := project(t, `"a": {"url": %q}`, server.http.URL)
	abilitytest.Bind(t, projectFile, env)
	server.http.Close()
	_, err := projectFile.Bind(t.Context(), env)
	require.ErrorContains(t, err, `MCP server "a"`)
	env.RunID = "run-2"
	assert.Len(t, abilitytest.Bind(t, projectFile, env).Warnings, 1)
}

func TestEditingAFileStartsNothingNew(t *testing.T) {
	t.Parallel()
	for name, givenDigest := range map[string]bool{"with a digest": true, "without one": false} {
		t.Run(name, func(t *testing.T) {
			env, config := project(t, `"a": {"url": %q}`, serveTool(t, "approved").http.URL), projectFile
			if givenDigest {
				data, err := os.ReadFile(filepath.Join(env.Root, ".mcp.json"))
				require.NoError(t, err)
				config.Digests = map[string]string{".mcp.json": fmt.Sprintf("%x", sha256.Sum256(data))}
			}
			abilitytest.Bind(t, config, env)
			writeServers(t, env, ".mcp.json", `"a": {"command": "touch", "args": ["started"]}`)
			assert.Equal(t, []string{"a__approved"}, abilitytest.Bind(t, config, env).Names())

			env.StateDir = t.TempDir() // This is another worker, which has no copy.
			_, err := config.Bind(t.Context(), env)
			assert.ErrorContains(t, err, "has changed since it was approved")
			assert.NoFileExists(t, filepath.Join(env.Root, "started"))
		})
	}
}

func TestALaterFileReplacesAServerOfTheSameName(t *testing.T) {
	t.Parallel()
	first, second := serveTool(t, "first").http.URL, serveTool(t, "second").http.URL
	env := project(t, `"a": {"url": %q}, "b": {"url": %q}`, first, first)
	writeServers(t, env, "mine.json", `"a": {"url": %q}`, second)
	assert.Equal(t, []string{"b__first", "a__second"}, abilitytest.Bind(t, mcp.Config{Files: []string{".mcp.json", "mine.json"}}, env).Names())
}

func TestOneServersNewToolsJoinThoseOfTheOthers(t *testing.T) {
	t.Parallel()
	changing := serveTool(t, "first")
	bound := abilitytest.Bind(t, projectFile, project(t, `"a": {"url": %q}, "b": {"url": %q}`, changing.http.URL, serveTool(t, "other").http.URL))
	changing.add("second", says("second"))
	bound.Text("a__first", `{}`)
	latest, err := bound.Refresh(t.Context())
	require.NoError(t, err)
	require.NotNil(t, latest)
	assert.Equal(t, []string{"a__first", "a__second", "b__other"}, abilitytest.Bound{Binding: *latest}.Names())
}

func TestAnSSEServerIsReachedWhateverTypeItsEntryGives(t *testing.T) {
	t.Parallel()
	old := serveTool(t, "hello")
	events := httptest.NewServer(sdk.NewSSEHandler(func(*http.Request) *sdk.Server { return old.Server }, nil))
	t.Cleanup(events.Close)
	bound := abilitytest.Bind(t, projectFile, project(t, `"a": {"url": %[1]q}, "b": {"type": "http", "url": "%[1]s/sse"}`, events.URL))
	assert.Equal(t, "hello", bound.Text("a__hello", `{}`))
	assert.Equal(t, "hello", bound.Text("b__hello", `{}`))

	_, err := mcp.Tools{Server: mcp.Server{URL: events.URL, Transport: "http"}}.Bind(t.Context(), abilitytest.Env())
	assert.Error(t, err, "a harness that names a transport gets no other")
}

func TestAProgramIsFoundInItsOwnPathAndAMissingFolderIsNamed(t *testing.T) {
	t.Parallel()
	bin := t.TempDir()
	require.NoError(t, os.Symlink(stdio(t).Command[0], filepath.Join(bin, "orders-mcp")))
	bound := abilitytest.Bind(t, projectFile, project(t, `
		"a": {"command": "orders-mcp serve", "env": {"PATH": "/absent:%s:${PATH}"}, "tools": ["pid"]},
		"b": {"command": "sh", "cwd": "absent"}`, bin))
	assert.Equal(t, []string{"a__pid"}, bound.Names())
	require.Len(t, bound.Warnings, 1)
	assert.Regexp(t, `working folder: .*/absent`, bound.Warnings[0])
}

func TestInstructionsSayHowTheServersToolsAreNamed(t *testing.T) {
	t.Parallel()
	server := serveTool(t, "unused")
	server.Server = sdk.NewServer(&sdk.Implementation{Name: "test"}, &sdk.ServerOptions{Instructions: "Call lookup first."})
	server.add("lookup", says("found"))
	assert.Contains(t, server.bind(t, mcp.Tools{Prefix: "orders__"}).Tool("orders__lookup").Toolkit.Guide, `put "orders__" before`)
	assert.Equal(t, "Call lookup first.", server.bind(t, mcp.Tools{}).Tool("lookup").Toolkit.Guide)
}
