package providers_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/budgets"
	"github.com/belay/belay/internal/providers"
	"github.com/belay/belay/internal/providers/registry"
	"github.com/belay/belay/internal/testkit/fakellm"
	"github.com/belay/belay/model"
	"github.com/belay/belay/model/endpoint"
)

// isolate clears every provider's variables, and points Ollama at a server that
// has no such API.
func isolate(t *testing.T) {
	t.Helper()
	for _, row := range registry.Builtin() {
		for _, name := range []string{row.URLVariable, row.KeyVariable} {
			if name != "" {
				t.Setenv(name, "")
			}
		}
	}
	t.Setenv("OLLAMA_HOST", listen(t, http.NotFound))
}

func listen(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func setOf(t *testing.T, endpoints map[string]endpoint.Config) providers.Set {
	t.Helper()
	set, err := providers.New(endpoints)
	require.NoError(t, err)
	return set
}

func greet(t *testing.T, p model.Provider) (string, error) {
	reply, err := p.Generate(t.Context(), model.Request{Model: "fake", Messages: []model.Message{model.NewMessage(model.User, "hello")}}, nil)
	return reply.Message.Text(), err
}

// sayInChat answers a Chat Completions request.
func sayInChat(w http.ResponseWriter, text string) {
	w.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprintf(w, "data: {\"choices\":[{\"delta\":{\"content\":%q},\"finish_reason\":\"stop\"}]}\n\ndata: [DONE]\n\n", text)
}

// countingCommand prints key-number-1, then key-number-2, and so on.
func countingCommand(t *testing.T) endpoint.Command {
	return endpoint.Command{"sh", "-c", `echo >>"$0"; echo key-number-$(($(wc -l <"$0")))`, filepath.Join(t.TempDir(), "runs")}
}

func TestEachEndpointGetsOnlyItsOwnCredentials(t *testing.T) {
	isolate(t)
	t.Setenv("OPENAI_API_KEY", "the-vendors-key")
	t.Setenv("WORK_KEY", "the-work-key\r\n")
	t.Setenv("TEAM", "blue")
	echo := listen(t, func(w http.ResponseWriter, r *http.Request) {
		sayInChat(w, r.URL.Path+"|"+r.Header.Get("Authorization")+"|"+r.Header.Get("X-Team"))
	})
	all := setOf(t, map[string]endpoint.Config{
		"Work":   {API: "OpenAI", BaseURL: echo + "/work/", KeyFrom: "WORK_KEY", HeadersFrom: map[string]string{"X-Team": "TEAM"}},
		"home":   {API: "openai", BaseURL: echo + "/home"},
		"openai": {BaseURL: echo + "/gateway"},
	}).ByName()
	for name, want := range map[string]string{
		"work":   "/work/chat/completions|Bearer the-work-key|blue",
		"home":   "/home/chat/completions||",
		"openai": "/gateway/chat/completions|Bearer the-vendors-key|",
	} {
		got, err := greet(t, all[name])
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}

func TestAKeyCommandServesEveryAPI(t *testing.T) {
	isolate(t)
	server := fakellm.Start(t, fakellm.Options{}, fakellm.InOrder(fakellm.Say("ok")))
	for api, path := range map[string]string{"openai": "/v1", "responses": "/v1", "anthropic": "", "ollama": ""} {
		set := setOf(t, map[string]endpoint.Config{"work": {API: api, BaseURL: server.URL + path, KeyCommand: endpoint.Command{"echo", fakellm.Key}}})
		got, err := greet(t, set.ByName()["work"])
		require.NoError(t, err, api)
		assert.Equal(t, "ok", got)
	}
}

func TestAKeyIsReusedUntilItIsRefused(t *testing.T) {
	isolate(t)
	var oldest atomic.Int32
	server := listen(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		assert.True(t, json.Valid(body))
		var number int32
		_, _ = fmt.Sscanf(r.Header.Get("Authorization"), "Bearer key-number-%d", &number)
		if number < oldest.Load() {
			http.Error(w, `{"error":"expired: `+r.Header.Get("Authorization")+`"}`, http.StatusUnauthorized)
			return
		}
		sayInChat(w, fmt.Sprint(number))
	})
	work := setOf(t, map[string]endpoint.Config{"work": {API: "openai", BaseURL: server, KeyCommand: countingCommand(t)}}).ByName()["work"]

	for _, number := range []int32{1, 2} {
		oldest.Store(number)
		var calls sync.WaitGroup
		for range 8 {
			calls.Go(func() {
				got, err := greet(t, work)
				assert.NoError(t, err)
				assert.Equal(t, fmt.Sprint(number), got)
			})
		}
		calls.Wait()
	}

	oldest.Store(100)
	_, err := greet(t, work)
	require.ErrorContains(t, err, "providers.work.key_command")
	assert.NotContains(t, err.Error(), "key-number")
}

func TestAFaultyKeyCommandIsExplainedWithoutItsOutput(t *testing.T) {
	isolate(t)
	server := listen(t, func(http.ResponseWriter, *http.Request) { t.Error("a request was sent without a key") })
	for line, want := range map[string]string{
		"echo hunter2; echo hunter2 >&2; exit 3": "failed (exit status 3)",
		"true":                                   "printed nothing",
		"echo hunter2; echo hunter2":             "more than one line",
		"yes hunter2":                            "printed more than a key",
	} {
		set := setOf(t, map[string]endpoint.Config{"work": {API: "openai", BaseURL: server, KeyCommand: endpoint.Command{"sh", "-c", line}}})
		_, err := greet(t, set.ByName()["work"])
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestALongCredentialThatAServerQuotesIsRemoved(t *testing.T) {
	isolate(t)
	t.Setenv("TOKEN", "Bearer "+strings.Repeat("hunter2", 200))
	server := listen(t, func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, "bad token "+strings.TrimPrefix(r.Header.Get("X-Token"), "Bearer "), http.StatusUnauthorized)
	})
	set := setOf(t, map[string]endpoint.Config{"work": {API: "openai", BaseURL: server, HeadersFrom: map[string]string{"X-Token": "TOKEN"}}})
	_, err := greet(t, set.ByName()["work"])
	require.ErrorContains(t, err, "bad token [redacted]")
	assert.NotContains(t, err.Error(), "hunter2")
}

func TestAMissingSettingIsNamedBeforeAnythingIsSent(t *testing.T) {
	isolate(t)
	t.Setenv("AZURE_OPENAI_API_KEY", "a-key")
	t.Setenv("UNSET", "")
	server := listen(t, http.NotFound)
	set := setOf(t, map[string]endpoint.Config{
		"key":    {API: "anthropic", BaseURL: server, KeyFrom: "UNSET"},
		"header": {API: "ollama", BaseURL: server, HeadersFrom: map[string]string{"X-Team": "UNSET"}},
	})
	for name, want := range map[string]string{
		"key": "set UNSET", "header": "set UNSET", "azure": "set AZURE_OPENAI_ENDPOINT", "gemini": "set GEMINI_API_KEY",
	} {
		p, err := set.Get(name)
		require.NoError(t, err)
		assert.ErrorContains(t, p.Check(), want)
	}
}

func TestSettingsOverrideTheCatalogue(t *testing.T) {
	isolate(t)
	discount := &budgets.Price{Input: budgets.Cent, Output: budgets.Cent}
	set := setOf(t, map[string]endpoint.Config{"work": {API: "openai", BaseURL: listen(t, http.NotFound), Models: map[string]endpoint.Model{
		"gpt-4o": {ContextWindow: 500_000, MaxOutputTokens: 1000, Images: new(false), Price: discount},
	}}})
	can, err := set.ByName()["work"].Capabilities(t.Context(), "gpt-4o")
	require.NoError(t, err)
	assert.Equal(t, model.Capabilities{ContextWindow: 500_000, MaxContextWindow: 500_000, MaxOutputTokens: 1000, Tools: true}, can)

	assert.Equal(t, discount, set.Price("work/gpt-4o"))
	assert.Equal(t, 2*budgets.Dollar, set.Price("Work/gpt-4.1").Input)
	assert.Equal(t, 2*budgets.Dollar, set.Price("gemini/gemini-3.1-pro-preview").Input)
	assert.Equal(t, &budgets.Price{}, set.Price("ollama/gpt-4.1"))
	for _, unknown := range []string{"work/mine", "openai/gpt-9", "script/gpt-4.1", "other/gpt-4.1", ""} {
		assert.Nil(t, set.Price(unknown), unknown)
	}
}

func TestEveryDefaultModelHasAPrice(t *testing.T) {
	isolate(t)
	set := setOf(t, nil)
	for _, p := range set {
		if p.DefaultModel != "" {
			assert.NotNil(t, set.Price(p.Name+"/"+p.DefaultModel), p.Name)
		}
	}
}

func TestALocalServerIsAskedForItsWindow(t *testing.T) {
	isolate(t)
	var status atomic.Int32
	status.Store(http.StatusOK)
	server := listen(t, func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(int(status.Load()))
		_, _ = io.WriteString(w, map[string]string{
			"/props":         `{"default_generation_settings":{"n_ctx":8192},"modalities":{"vision":false}}`,
			"/api/v0/models": `{"data":[{"id":"other","loaded_context_length":1},{"id":"m","type":"llm","loaded_context_length":8192}]}`,
		}[r.URL.Path])
	})
	t.Setenv("LLAMACPP_BASE_URL", server)
	t.Setenv("LMSTUDIO_BASE_URL", server+"/v1/")
	for _, name := range []string{"llamacpp", "lmstudio"} {
		p := providers.FromEnv()[name]
		status.Store(http.StatusOK)
		can, err := p.Capabilities(t.Context(), "m")
		require.NoError(t, err)
		assert.Equal(t, []any{8192, 8192, false}, []any{can.ContextWindow, can.MaxContextWindow, can.Images}, name)

		status.Store(http.StatusServiceUnavailable)
		_, err = p.Capabilities(t.Context(), "m")
		assert.Error(t, err, "%s is still loading the model, so its window is not known yet", name)

		status.Store(http.StatusNotFound)
		can, err = p.Capabilities(t.Context(), "m")
		require.NoError(t, err)
		assert.Zero(t, can.MaxContextWindow)
	}
}

func TestLlamaCppSaysWhetherAModelsTemplateTakesTools(t *testing.T) {
	isolate(t)
	for props, want := range map[string]bool{
		`{"chat_template_caps":{"supports_tools":false}}`: false,
		`{"chat_template_caps":{"supports_tools":true}}`:  true,
		`{}`: true,
	} {
		t.Setenv("LLAMACPP_BASE_URL", listen(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, props) }))
		can, err := providers.FromEnv()["llamacpp"].Capabilities(t.Context(), "m")
		require.NoError(t, err)
		assert.Equal(t, want, can.Tools, props)
	}
}

func TestTheDefaultModelComesFromAKeyThenFromALocalServer(t *testing.T) {
	isolate(t)
	expect := func(name, reason string) {
		t.Helper()
		choice, err := setOf(t, nil).Default(t.Context())
		require.NoError(t, err)
		assert.Equal(t, name, choice.Model)
		assert.Contains(t, choice.Reason, reason)
	}
	_, err := setOf(t, nil).Default(t.Context())
	assert.ErrorContains(t, err, "Ollama is not answering")
	t.Setenv("OLLAMA_HOST", fakellm.Start(t, fakellm.Options{OllamaCapabilities: []string{"embedding"}}, nil).URL)
	_, err = setOf(t, nil).Default(t.Context())
	assert.ErrorContains(t, err, "none in Ollama can call tools")

	t.Setenv("AZURE_OPENAI_API_KEY", "a-key")
	_, err = setOf(t, nil).Default(t.Context())
	assert.ErrorContains(t, err, "--model azure/NAME")

	t.Setenv("OPENAI_API_KEY", "a-key")
	t.Setenv("OPENAI_BASE_URL", listen(t, http.NotFound))
	expect("openai/gpt-5.6-terra", "OPENAI_API_KEY")
	t.Setenv("OLLAMA_HOST", fakellm.Start(t, fakellm.Options{Models: []string{"newest", "older"}}, nil).URL)
	expect("ollama/newest", "Ollama")
	// Choosing by a key contacts no server.
	t.Setenv("GROQ_API_KEY", "a-key")
	expect("groq/openai/gpt-oss-120b", "GROQ_API_KEY")
	t.Setenv("ANTHROPIC_API_KEY", "a-key")
	expect("anthropic/claude-sonnet-5", "ANTHROPIC_API_KEY")
}

func TestTheListJoinsTheCatalogueTheSettingsAndTheServers(t *testing.T) {
	isolate(t)
	t.Setenv("OPENAI_API_KEY", "a-key")
	t.Setenv("GEMINI_BASE_URL", listen(t, http.NotFound))
	t.Setenv("OLLAMA_HOST", fakellm.Start(t, fakellm.Options{Models: []string{"qwen3"}}, nil).URL)
	gateway := listen(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, `{"data":[{"id":"served"}]}`) })
	set := setOf(t, map[string]endpoint.Config{"work": {API: "openai", BaseURL: gateway, Models: map[string]endpoint.Model{"mine": {ContextWindow: 9000}}}})
	list := func(filter string) map[string]endpoint.ModelInfo {
		listings, err := set.List(t.Context(), filter)
		require.NoError(t, err)
		byName := map[string]endpoint.ModelInfo{}
		for _, listing := range listings {
			for _, m := range listing.Models {
				byName[m.Model] = m
			}
		}
		return byName
	}

	all := list("")
	for name, available := range map[string]bool{
		"openai/gpt-4.1": true, "gemini/gemini-2.5-pro": false, "ollama/qwen3": true, "work/served": true, "work/mine": true,
	} {
		require.Equal(t, name, all[name].Model)
		assert.Equal(t, available, all[name].Available, name)
	}
	assert.Equal(t, 1_047_576, all["openai/gpt-4.1"].ContextWindow)
	assert.Equal(t, 9000, all["work/mine"].ContextWindow)
	assert.NotContains(t, all, "responses/gpt-4.1")
	assert.Len(t, list("Responses/GPT-4.1"), 3)
	assert.Empty(t, list("script"))

	_, err := set.List(t.Context(), "opnai")
	assert.ErrorContains(t, err, `"openai"`)
}
