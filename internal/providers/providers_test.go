package providers_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/providers"
	"github.com/belay/belay/internal/testkit/fakellm"
	"github.com/belay/belay/model"
)

func useFake(t *testing.T, opts fakellm.Options) {
	t.Helper()
	isolate(t)
	for _, setting := range fakellm.Start(t, opts, fakellm.InOrder(fakellm.Say("ok"))).Env() {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv(name, value)
	}
}

func TestTheEnvironmentConfiguresEachProvider(t *testing.T) {
	useFake(t, fakellm.Options{})
	all := providers.FromEnv()
	assert.Contains(t, all, "script")
	for _, api := range fakellm.APIs {
		req := model.Request{Model: "fake", Messages: []model.Message{model.NewMessage(model.User, "go")}}
		reply, err := all[string(api)].Generate(t.Context(), req, nil)
		require.NoError(t, err)
		assert.Equal(t, "ok", reply.Message.Text())
	}
}

func TestOnlyAVendorsOwnServerNeedsAKey(t *testing.T) {
	useFake(t, fakellm.Options{})
	t.Setenv("OPENAI_API_KEY", "")
	t.Setenv("ANTHROPIC_API_KEY", "")
	_, err := providers.FromEnv()["openai"].Capabilities(t.Context(), "fake")
	require.NoError(t, err)

	t.Setenv("OPENAI_BASE_URL", "")
	_, err = providers.FromEnv()["responses"].Capabilities(t.Context(), "fake")
	assert.Equal(t, &model.Error{Kind: model.Permanent, Cause: model.BadKey, Message: `OpenAI needs an API key: set OPENAI_API_KEY, or on the local host run "belay login responses"`}, err)
}

func TestSplit(t *testing.T) {
	for name, want := range map[string][2]string{
		"Ollama/Qwen3:8b":    {"ollama", "Qwen3:8b"},
		"openai/meta/llama":  {"openai", "meta/llama"},
		"script//tmp/x.yaml": {"script", "/tmp/x.yaml"},
		" anthropic/x\r\n":   {"anthropic", "x"},
	} {
		provider, rest, err := providers.Split(name)
		require.NoError(t, err)
		assert.Equal(t, want, [2]string{provider, rest})
	}
	for _, name := range []string{"", "qwen3", "ollama/", "/qwen3"} {
		_, _, err := providers.Split(name)
		assert.ErrorContains(t, err, "PROVIDER/NAME")
	}
}

func TestOnlyARelativeScriptIsAnchored(t *testing.T) {
	for name, want := range map[string]string{
		"script/a.yaml":     "script//work/a.yaml",
		"Script/../a.yaml":  "script//a.yaml",
		"script//a.yaml":    "script//a.yaml",
		"openai/script/gpt": "openai/script/gpt",
		"":                  "",
	} {
		assert.Equal(t, want, providers.Anchor(name, "/work"), name)
	}
}
