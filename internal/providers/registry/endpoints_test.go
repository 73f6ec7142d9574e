package registry

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/config/yamlfile"
	"github.com/belay/belay/internal/testkit/testenv"
	"github.com/belay/belay/model/endpoint"
)

func read(t *testing.T, text string) (map[string]endpoint.Config, error) {
	t.Helper()
	root, err := yamlfile.Parse("config.yaml", []byte("providers:\n  "+text))
	require.NoError(t, err)
	return Read(root.At("providers"))
}

func TestAKeyCommandIsALineOrAList(t *testing.T) {
	for text, want := range map[string]endpoint.Command{
		`"vault read key | head -1"`: {"sh", "-c", "vault read key | head -1"},
		`[vault, read, key]`:         {"vault", "read", "key"},
	} {
		endpoints, err := read(t, "openai: {key_command: "+text+"}")
		require.NoError(t, err)
		assert.Equal(t, want, endpoints["openai"].KeyCommand)
	}
}

func TestAMistakeInAnEndpointNamesItsPlaceAndNoSecret(t *testing.T) {
	for text, want := range map[string]string{
		`work: {base_url: "http://x"}`:                        "work: api is missing",
		`work: {api: openai}`:                                 "base_url is missing",
		`work: {api: opnai, base_url: "http://x"}`:            `work.api: unknown API "opnai"`,
		`work: {api: script, base_url: "http://x"}`:           "unknown API",
		`work: {api: openai, base_url: "me:hunter2@x/v1"}`:    "work.base_url",
		`a/b: {api: openai, base_url: "http://x"}`:            "name may hold only",
		`script: {api: openai, base_url: "http://x"}`:         "name is taken",
		`openai: {key_from: sk-hunter2}`:                      "openai.key_from",
		`openai: {key_from: $KEY}`:                            "with no $",
		`openai: {key_from: KEY, key_command: cat}`:           "both set",
		`openai: {key_command: []}`:                           "command is empty",
		`openai: {key_command: {run: hunter2}}`:               "expected a command line",
		`openai: {headers_from: {"X Team": TEAM}}`:            "not the name of an HTTP header",
		`openai: {headers_from: {X-Team: Bearer hunter2}}`:    "X-Team",
		`openai: {models: {m: {context_window: -1}}}`:         "negative",
		`openai: {models: {m: {price: {cache_read: -1}}}}`:    "negative",
		"OpenAI: {key_from: A}\n  openai: {key_from: B}":      "letter case is ignored",
		`work: {api: openai, base_url: "http://x", key: sk1}`: "key",
	} {
		_, err := read(t, text)
		require.ErrorContains(t, err, want, text)
		assert.Regexp(t, `^config.yaml:\d`, err.Error())
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestSecretVariablesCoverKeysAndHeaders(t *testing.T) {
	rows, err := With(map[string]endpoint.Config{
		"work": {API: "openai", BaseURL: "http://x", KeyFrom: "WORK", HeadersFrom: map[string]string{"X-Team": "TEAM"}},
	})
	require.NoError(t, err)
	assert.Subset(t, SecretVariables(rows), []string{"WORK", "TEAM", "GEMINI_API_KEY", "OPENAI_*", "OLLAMA_API_KEY"})
	assert.NotContains(t, SecretVariables(rows), "")
}

func TestTheManualHasEveryProvider(t *testing.T) {
	page, err := os.ReadFile(filepath.Join(testenv.Root(), "docs", "models.md"))
	require.NoError(t, err)
	for _, row := range Builtin() {
		if row.API == Script {
			continue
		}
		line := regexp.MustCompile("(?m)^\\| `" + row.Name + "` .*").Find(page)
		for _, fact := range []string{row.KeyVariable, row.URLVariable, row.DefaultModel} {
			assert.Contains(t, string(line), fact, row.Name)
		}
	}
}
