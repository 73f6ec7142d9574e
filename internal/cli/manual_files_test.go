package cli

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/abilities/skills"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/cli/launch"
	"github.com/belay/belay/internal/cli/settings"
	"github.com/belay/belay/internal/eval"
	"github.com/belay/belay/internal/graphs/planner"
	"github.com/belay/belay/internal/localhost"
	"github.com/belay/belay/internal/providers"
	"github.com/belay/belay/internal/testkit/doctest"
	"github.com/belay/belay/presets"
)

// save writes a file in the test's own working folder.
func save(t *testing.T, path, text string) string {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func checkHarnessFile(t *testing.T, _ doctest.Page, b doctest.Block) {
	_, err := presets.Catalog().Load(save(t, "harness.yaml", b.With("id: shown")))
	assert.NoError(t, err)
}

func checkScriptFile(t *testing.T, _ doctest.Page, b doctest.Block) {
	set, err := providers.New(nil)
	require.NoError(t, err)
	assert.NoError(t, launch.CheckModel(t.Context(), set, "script/"+save(t, "script.yaml", b.Text)))
}

func checkGraphFile(t *testing.T, _ doctest.Page, b doctest.Block) {
	_, err := graph.Load(save(t, "graph.yaml", b.Text))
	assert.NoError(t, err)
}

func checkWatchFile(t *testing.T, _ doctest.Page, b doctest.Block) {
	for alternative := range strings.SplitSeq(b.Text, "---\n") {
		_, err := belay.LoadWatch(save(t, "watch.yaml", doctest.Block{Text: alternative}.With(
			"id: shown", "source: {type: gmail, mailbox: me@example.com, token_file: token.json}", "notify: {type: webhook, url_file: url.txt}")))
		assert.NoError(t, err)
	}
}

func checkScheduleFile(t *testing.T, _ doctest.Page, b doctest.Block) {
	_, err := belay.LoadSchedule(save(t, "schedule.yaml", b.Text))
	assert.NoError(t, err)
}

func checkEvalFile(t *testing.T, _ doctest.Page, b doctest.Block) {
	for _, path := range []string{"fixtures/range/range_test.go", "held-out/range/more_test.go", "solutions/range.yaml"} {
		save(t, path, "")
	}
	_, err := eval.Load(save(t, "eval.yaml", b.Text))
	assert.NoError(t, err)
}

func checkSettingsFile(t *testing.T, _ doctest.Page, b doctest.Block) {
	_, err := settings.Read(save(t, localhost.SettingsFile, b.Text))
	assert.NoError(t, err)
}

func checkWorkerFile(t *testing.T, _ doctest.Page, b doctest.Block) {
	server := httptest.NewTLSServer(nil)
	server.Close()
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	save(t, "api.key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	save(t, "api.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	save(t, "tokens.yaml", "tokens: []")
	save(t, "support.yaml", "id: support")
	dir := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(dir, "work"), 0o700))

	_, err = runWorker(t, "--check", "--config", save(t, "worker.yaml", strings.ReplaceAll(b.Text, "/srv/", dir+"/")))
	assert.NoError(t, err)
}

func checkTokensFile(t *testing.T, _ doctest.Page, b doctest.Block) {
	save(t, "tokens.yaml", b.Text)
	_, err := runWorker(t, "--check", "--config", save(t, "worker.yaml", "api: {tokens_file: tokens.yaml}"))
	assert.NoError(t, err)
}

// checkPlan gives a plan to the planner of its page's graph.
func checkPlan(t *testing.T, page doctest.Page, b doctest.Block) {
	shown := page.Blocks[slices.IndexFunc(page.Blocks, func(b doctest.Block) bool { return b.Is("yaml graph") })]
	g, err := graph.Parse(shown.Place, []byte(shown.Text))
	require.NoError(t, err)
	revision, err := graph.ParseRevision(b.Place, []byte(b.Text))
	require.NoError(t, err)

	type order struct {
		ID string `json:"id"`
	}
	lookup := harness.NewTool("lookup", "Read an order.", harness.ReadOnly, func(_ context.Context, in order) (order, error) { return in, nil })
	_, _, err = planner.Plan{}.Apply(*g.Nodes[0].Plan, revision, func(name string) (harness.Tool, bool) { return lookup, name == lookup.Name })
	assert.NoError(t, err)
}

func checkEvent(t *testing.T, _ doctest.Page, b doctest.Block) {
	var (
		event harness.Event
		delta harness.Delta
	)
	require.NoError(t, json.Unmarshal([]byte(b.Text), &event))
	require.Equal(t, harness.TextDelta, event.Type)
	require.NoError(t, event.Decode(&delta))
	event.Data, _ = json.Marshal(delta) // Strings cannot fail.
	written, err := json.Marshal(event)
	require.NoError(t, err)
	assert.JSONEq(t, string(written), b.Text)
}

func checkSkill(t *testing.T, _ doctest.Page, b doctest.Block) {
	save(t, "shown/SKILL.md", b.Text)
	dir, err := os.Getwd()
	require.NoError(t, err)
	binding, err := skills.Skills{Dirs: []string{dir}}.Bind(t.Context(), new(harness.Env))
	require.NoError(t, err)
	var listed []harness.Entry
	for _, source := range binding.Sources {
		entries, err := source.Load(t.Context(), "")
		require.NoError(t, err)
		listed = append(listed, entries...)
	}
	assert.Len(t, listed, 1)
}
