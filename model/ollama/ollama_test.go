package ollama_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/testkit/fakellm"
	"github.com/belay/belay/model"
	"github.com/belay/belay/model/ollama"
)

func ask(name, text string) model.Request {
	return model.Request{Model: name, Messages: []model.Message{model.NewMessage(model.User, text)}}
}

func TestAModelIsAskedOnlyForWhatItCanDo(t *testing.T) {
	server := fakellm.Start(t, fakellm.Options{OllamaCapabilities: []string{"completion"}}, fakellm.InOrder(fakellm.Say("ok")))
	p := ollama.New(ollama.Options{BaseURL: server.URL})
	can, err := p.Capabilities(t.Context(), "fake")
	require.NoError(t, err)
	assert.Equal(t, model.Capabilities{ContextWindow: 32768, MaxContextWindow: 128_000}, can)

	req := ask("fake", "go")
	req.Effort = "high"
	_, err = p.Generate(t.Context(), req, nil)
	require.NoError(t, err)
	assert.Contains(t, string(server.Requests()[0].Body), `"num_ctx":32768`)

	req.Messages[0].Parts = append(req.Messages[0].Parts, model.Part{Type: model.ImagePart, Data: []byte("x")})
	_, err = p.Generate(t.Context(), req, nil)
	assert.ErrorContains(t, err, "cannot see images")
}

func TestALowPromptCountIsOnlyAWarning(t *testing.T) {
	low := fakellm.Reply{Text: []string{"ok"}, Usage: &model.Usage{InputTokens: 2050, OutputTokens: 1}}
	server := fakellm.Start(t, fakellm.Options{}, fakellm.InOrder(low, fakellm.Say("ok")))
	p, req := ollama.New(ollama.Options{BaseURL: server.URL}), ask("fake", strings.Repeat("the ", 8000))

	reply, err := p.Generate(t.Context(), req, nil)
	require.NoError(t, err)
	assert.Equal(t, "ok", reply.Message.Text())
	require.Len(t, reply.Warnings, 1)
	assert.Contains(t, reply.Warnings[0], "2050")

	reply, err = p.Generate(t.Context(), req, nil)
	require.NoError(t, err)
	assert.Empty(t, reply.Warnings)
}
