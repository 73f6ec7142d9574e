package cli

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/launch"
)

// requestOf returns the request that some flags make. kept, if set, holds the
// settings of the run that --continue goes on from. The environment is left out.
func requestOf(t *testing.T, kept *belay.Request, args ...string) (belay.Request, error) {
	cmd := new(cobra.Command)
	flags := addRunFlags(cmd)
	flags.Earlier = kept
	if err := cmd.ParseFlags(args); err != nil {
		return belay.Request{}, err
	}
	request, err := launch.Request(new(app.App), flags)
	request.Environ = nil
	return request, err
}

func tempFile(t *testing.T, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestContinueKeepsWhatNoFlagOverrides(t *testing.T) {
	homeWithSettings(t, "model: ollama/file\nallow_network: true\n")
	kept := belay.Request{
		Harness: "research", Model: "ollama/kept", Workspace: "/work", Effort: "high", Temperature: new(0.5), MaxOutputTokens: 900,
		OutputSchema: []byte(`{}`), Reviewers: []string{"rita"}, ApprovalTimeout: time.Hour,
	}
	got, err := requestOf(t, &kept, "--model", "ollama/flag", "--temperature", "0")
	require.NoError(t, err)
	want := kept
	want.Model, want.Temperature = "ollama/flag", new(0.0)
	assert.Equal(t, want, got)

	got, err = requestOf(t, &belay.Request{AllowNetwork: true}, "--allow-network=false")
	require.NoError(t, err)
	assert.False(t, got.AllowNetwork)
}

func TestAFlagOverridesAHarnessFileWhichOverridesTheSettingsFile(t *testing.T) {
	homeWithSettings(t, "effort: High\ntemperature: 0.5\nmax_output_tokens: 900\n")
	got, err := requestOf(t, nil, "--model", "ollama/flag")
	require.NoError(t, err)
	assert.Equal(t, belay.Request{Model: "ollama/flag", Workspace: ".", Effort: "high", Temperature: new(0.5), MaxOutputTokens: 900}, got)

	file := tempFile(t, "h.yaml", "id: h\nmodels: {main: {effort: low, temperature: 1}}\n")
	got, err = requestOf(t, nil, "--harness", file, "--temperature", "0")
	require.NoError(t, err)
	assert.Equal(t, belay.Request{Definition: got.Definition, Workspace: ".", Temperature: new(0.0), MaxOutputTokens: 900}, got)
}

func TestASchemaFileMayBeJSONOrYAML(t *testing.T) {
	homeWithSettings(t, "")
	for _, text := range []string{
		`{"type": "object", "required": ["total"]}`,
		"\ufeff{\r\n\t\"type\": \"object\",\r\n\t\"required\": [\"total\"]\r\n}\r\n\r\n",
		"# The answer\ntype: object\nrequired:\n  - total\n",
	} {
		got, err := requestOf(t, nil, "--output-schema", tempFile(t, "schema", text))
		require.NoError(t, err)
		assert.JSONEq(t, `{"type": "object", "required": ["total"]}`, string(got.OutputSchema))
	}
}

func TestABadModelFlagSaysWhatToWrite(t *testing.T) {
	homeWithSettings(t, "")
	for want, args := range map[string][]string{
		"xhigh or max":           {"--effort", "extreme"},
		"such as 0.7":            {"--temperature", "0,7"},
		"NaN is out of range":    {"--temperature", "NaN"},
		"cannot be negative":     {"--max-output-tokens", "-1"},
		"expected a JSON Schema": {"--output-schema", tempFile(t, "list.json", "[1]")},
		"not a JSON Schema":      {"--output-schema", tempFile(t, "bad.json", `{"required": "total"}`)},
		"absent.json":            {"--output-schema", "absent.json"},
	} {
		_, err := requestOf(t, nil, args...)
		assert.ErrorContains(t, err, want)
	}
}
