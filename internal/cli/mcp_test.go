package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/abilities/mcp"
	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/launch"
	"github.com/belay/belay/internal/config/mcpfile"
	"github.com/belay/belay/internal/testkit/doctest"
	"github.com/belay/belay/presets"
)

func checkMCPFile(t *testing.T, _ doctest.Page, b doctest.Block) {
	flags := launch.MCPFiles{Paths: []string{save(t, mcpfile.Name, b.Text)}}
	files, err := flags.Read()
	require.NoError(t, err)
	assert.NotEmpty(t, files[0].Servers)
}

// inEmptyProject gives a test its own home and working folder.
func inEmptyProject(t *testing.T) {
	homeWithSettings(t, "")
	t.Chdir(t.TempDir())
}

func requestFor(t *testing.T, a *app.App, kept *belay.Request, args ...string) belay.Request {
	cmd := new(cobra.Command)
	flags := addRunFlags(cmd)
	flags.Earlier = kept
	require.NoError(t, cmd.ParseFlags(args))
	request, err := launch.Request(a, flags)
	require.NoError(t, err)
	return request
}

func TestARunSavesOnlyThePathAndDigestOfAnMCPFile(t *testing.T) {
	inEmptyProject(t)
	t.Setenv("ORDERS_KEY", "made-up-variable")
	file, err := mcpfile.Read(save(t, "a.json", `{"a": {"command": "s", "env": {"A": "${ORDERS_KEY}", "B": "made-up-literal"}}}`))
	require.NoError(t, err)
	a := new(app.App)
	manifest, err := presets.Catalog().Export(*requestFor(t, a, nil, "--mcp-config", "a.json").Definition)
	require.NoError(t, err)
	assert.Contains(t, string(manifest), file.Digest())
	assert.NotContains(t, string(manifest), "made-up")
}

func TestAContinuedSessionKeepsItsMCPServersUntilTheFlagReplacesThem(t *testing.T) {
	inEmptyProject(t)
	configs := func(r belay.Request) []mcp.Config { return launch.AbilitiesOf[mcp.Config](r.Definition) }
	first := requestFor(t, new(app.App), nil, "--mcp-config", save(t, "a.json", `{"a": {"command": "approved"}}`))
	want := configs(first)
	save(t, "a.json", `{"a": {"command": "edited"}}`)

	assert.Equal(t, want, configs(requestFor(t, new(app.App), &first)))
	assert.Equal(t, want, configs(requestFor(t, new(app.App), &first, "--harness", "research")))
	replaced := configs(requestFor(t, new(app.App), &first, "--mcp-config", "a.json"))
	require.Len(t, replaced, 1)
	assert.NotEqual(t, want[0].Digests, replaced[0].Digests)
}

func TestAHarnessFilesMCPFileIsPinned(t *testing.T) {
	inEmptyProject(t)
	file, err := mcpfile.Read(save(t, "agent/servers.json", `{"a": {"command": "${A}"}}`))
	require.NoError(t, err)
	a := new(app.App)
	request := requestFor(t, a, nil, "--harness", save(t, "agent/h.yaml",
		"id: h\nabilities: [{type: mcp_config, files: [servers.json]}, {type: mcp, command: [s], env_from: {X: B}}]"))
	assert.Equal(t, map[string]string{"servers.json": file.Digest()}, launch.AbilitiesOf[mcp.Config](request.Definition)[0].Digests)
}

func TestAGraphIsCheckedWithAnMCPFileThatHasOneUsableServer(t *testing.T) {
	inEmptyProject(t)
	save(t, "mixed.json", `{"orders": {"command": "s"}, "other": {"type": "ws", "url": "ws://127.0.0.1:1"}}`)
	save(t, "graph.yaml", "nodes: [{id: a, tool: orders__list}]")
	_, stderr, status := commandLine(t, "graph", "check", "graph.yaml")
	assert.Equal(t, 2, status, stderr)
	stdout, stderr, status := commandLine(t, "graph", "check", "graph.yaml", "--mcp-config", "mixed.json")
	assert.Zero(t, status, stderr)
	assert.Contains(t, stdout, "is valid")
}

func TestMistakesWithMCPServersAreBadUsage(t *testing.T) {
	inEmptyProject(t)
	save(t, mcpfile.Name, `{"own": {"command": "s"}}`)
	save(t, "bad.json", "{\n\"a\": {\"command\": \"s\", \"args\": 1}}")
	save(t, "good.json", `{"orders": {"command": "s"}}`)
	save(t, "strict.yaml", "id: strict\ngrants: {requirements: []}")
	require.NoError(t, os.Mkdir("folder", 0o700))
	for line, want := range map[string]string{
		"run --mcp-config absent.json t":                     "absent.json",
		`run --mcp-config {"a":{}} t`:                        "save the JSON in one",
		"run --mcp-config folder t":                          "not a regular file",
		"run --mcp-config bad.json t":                        "bad.json:2",
		"run --mcp-config good.json --harness strict.yaml t": "grants.requirements",
		"login orders":                                       "as in mcp:linear",
		"logout mcp:":                                        "as in mcp:linear",
		"login mcp:orders":                                   "--mcp-config FILE or --harness FILE",
		"login mcp:order --mcp-config good.json":             `did you mean "orders"`,
		"login mcp:own":                                      "pass --mcp-config .mcp.json",
	} {
		_, stderr, status := commandLine(t, strings.Fields(line)...)
		assert.Equal(t, 2, status, line)
		assert.Regexp(t, `^.*\n$`, stderr, line)
		assert.Contains(t, stderr, want, line)
	}
	assert.NoDirExists(t, filepath.Join(os.Getenv("BELAY_HOME"), "mcp", "approvals"), "without a terminal, no answer is saved")
}
