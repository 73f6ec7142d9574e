package cli

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/launch"
	"github.com/belay/belay/internal/cli/terminal"
	"github.com/belay/belay/internal/localhost"
)

// homeWithSettings gives a test its own home, with this settings file.
func homeWithSettings(t *testing.T, text string) {
	home := t.TempDir()
	t.Setenv("BELAY_HOME", home)
	for _, name := range []string{"BELAY_MODEL", "BELAY_DATABASE_URL", "TEMPORAL_ADDRESS"} {
		t.Setenv(name, "")
	}
	require.NoError(t, os.WriteFile(filepath.Join(home, localhost.SettingsFile), []byte(text), 0o600))
}

func commandLine(t *testing.T, args ...string) (stdout, stderr string, status int) {
	var out, progress strings.Builder
	a := &app.App{Terminal: terminal.New(strings.NewReader(strings.Repeat("x", 1<<17)), &out, &progress), Program: "belay"}
	status = execute(t.Context(), a, nil, args)
	return out.String(), progress.String(), status
}

func TestBadUsageIsOneLineAndStatusTwo(t *testing.T) {
	homeWithSettings(t, "# nothing yet\n")
	for line, want := range map[string]string{
		"rn":                          `the nearest is "run"`,
		"run":                         "TASK is missing",
		"run fix it":                  "in quotes",
		"run -":                       "over the limit",
		"run --approve yes t":         "use ask, edits",
		"run --sandbox on t":          "use off, best-effort",
		"run --max-tokens -1 t":       "not negative",
		"run --max-cost lots t":       "--max-cost",
		"run --timeout 5 t":           "or 7d",
		"run -c --session s t":        "give only one of --continue and --session",
		"run -w . --repository r t":   "give only one of --repository and --workspace",
		"completion zhs":              "unknown command",
		"run --id a/b t":              "--id",
		"run --model qwen3 t":         "PROVIDER/NAME",
		"run --model olama/x t":       `"ollama"`,
		"run --model script/absent t": "absent",
		"run --harness codr t":        `"coder"`,
		"run --harness absent.yaml t": "absent.yaml",
		"run --attach absent.png t":   "absent.png",
		"run -c -m openai/x t":        "no session to continue",
		"--continue":                  "needs a terminal",
		"fork r":                      "--at is missing",
		"resolve r --as maybe":        "happened, retry or skip",
		"show r":                      `no run "r"`,
		"harness explain coder":       "unknown command",
	} {
		stdout, stderr, status := commandLine(t, strings.Fields(line)...)
		assert.Equal(t, 2, status, line)
		assert.Regexp(t, `^belay: .*\n$`, stderr, line)
		assert.Contains(t, stderr, want, line)
		assert.Empty(t, stdout, line)
	}
}

func TestAFlagBeatsTheEnvironmentWhichBeatsTheFile(t *testing.T) {
	homeWithSettings(t, "\ufeffmodel: ollama/file\r\n\r\napprove: Edits\r\nallow_network: true\r\nprices: {ollama/file: {input: 3, output: 15}}\r\n")
	request := func(args ...string) belay.Request {
		cmd := new(cobra.Command)
		flags := addRunFlags(cmd)
		require.NoError(t, cmd.ParseFlags(args))
		r, err := launch.Request(new(app.App), flags)
		require.NoError(t, err)
		require.NotEmpty(t, r.Environ)
		r.Environ = nil
		return r
	}
	assert.Equal(t, belay.Request{
		Model: "ollama/file", Workspace: ".", Approve: approvals.AllowEdits, AllowNetwork: true,
		Prices: map[string]budgets.Price{"ollama/file": {Input: 3 * budgets.Dollar, Output: 15 * budgets.Dollar}},
	}, request())

	t.Setenv("BELAY_MODEL", "ollama/env")
	assert.Equal(t, "ollama/env", request().Model)
	flagged := request("--model", "ollama/flag", "--approve", "ask", "--allow-network=false")
	assert.Equal(t, "ollama/flag", flagged.Model)
	assert.Equal(t, approvals.AskAlways, flagged.Approve)
	assert.False(t, flagged.AllowNetwork)
}

func TestAMistakeInTheSettingsNamesItsLine(t *testing.T) {
	for _, mistake := range []string{"aprove: all", "approve: sometimes", "sandbox: maybe", "context_window: big", "effort: extreme", "temperature: 3", "max_output_tokens: -1"} {
		homeWithSettings(t, "model: openai/x\n"+mistake+"\n")
		_, stderr, status := commandLine(t, "run", "task")
		assert.Equal(t, 2, status)
		assert.Contains(t, stderr, localhost.SettingsFile+":2")
	}
}

func TestAHarnessHashIsThatOfItsExport(t *testing.T) {
	export, _, _ := commandLine(t, "harness", "export", "coder")
	hash, _, _ := commandLine(t, "harness", "hash", "coder")
	assert.Equal(t, fmt.Sprintf("%x\n", sha256.Sum256([]byte(export))), hash)
	description, _, _ := commandLine(t, "harness", "describe", "coder")
	assert.Contains(t, description, "edit_file")
}
