package fakellm_test

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/testkit/fakellm"
	"github.com/belay/belay/model"
)

var paths = map[fakellm.API]string{
	fakellm.Ollama: "/api/chat", fakellm.OpenAI: "/v1/chat/completions", fakellm.Responses: "/v1/responses", fakellm.Anthropic: "/v1/messages",
}

// secondRequest returns a valid request that holds thinking, calls and results.
func secondRequest(t *testing.T, api fakellm.API) (*fakellm.Server, string) {
	t.Helper()
	server := fakellm.Start(t, fakellm.Options{AllowViolations: true, RequireReasoning: true, RequireSignatures: true}, fakellm.InOrder(fakellm.Reply{
		Thinking: "First.", Redacted: true, Calls: []fakellm.Call{{Name: "read"}, {Name: "read"}},
	}))
	p := server.Providers()[string(api)]
	req := model.Request{
		Model: "fake", Instructions: "Be brief.", Tools: []model.ToolSpec{{Name: "read"}},
		Messages: []model.Message{model.NewMessage(model.User, "task")},
	}
	reply, err := p.Generate(t.Context(), req, nil)
	require.NoError(t, err)
	reply.Message.Calls[0].ID, reply.Message.Calls[1].ID = "call_0_0", "call_0_1"
	req.Messages = append(req.Messages, reply.Message, model.Message{Role: model.Tool, CallID: "call_0_0"}, model.Message{Role: model.Tool, CallID: "call_0_1"})
	_, err = p.Generate(t.Context(), req, nil)
	require.NoError(t, err)
	return server, string(server.Requests()[1].Body)
}

func TestASpoiledRequestIsRefused(t *testing.T) {
	for _, c := range []struct {
		api             fakellm.API
		from, to, wants string
	}{
		{fakellm.Ollama, `"truncate":false`, `"truncate":true`, "silently"},
		{fakellm.Ollama, `"role":"tool"`, `"role":"user"`, "has no result"},
		{fakellm.OpenAI, `"role":"tool"`, `"role":"user"`, "has no result"},
		{fakellm.OpenAI, `"tool_call_id":"call_0_1"`, `"tool_call_id":"other"`, "no open call"},
		{fakellm.OpenAI, `"reasoning_content"`, `"x"`, "reasoning_content"},
		{fakellm.OpenAI, `"extra_content"`, `"x"`, "thought_signature"},
		{fakellm.OpenAI, `"content":"task"`, `"content":""`, "empty"},
		{fakellm.Responses, `"name":"read"`, `"name":"re.ad"`, "tool name"},
		{fakellm.Responses, `"encrypted_content":"`, `"encrypted_content":"x`, "could not be verified"},
		{fakellm.Responses, `output","call_id":"call_0_1"`, `output","call_id":"other"`, "no open call"},
		{fakellm.Anthropic, `call_0_1`, `call_0_0`, "unique"},
		{fakellm.Anthropic, `"text":"task"`, `"text":" "`, "non-whitespace"},
		{fakellm.Anthropic, `First.`, `Altered.`, "invalid signature"},
		{fakellm.Anthropic, `Be brief.`, `Be long.`, "invalid signature"},
		{fakellm.Anthropic, `"text":"task"`, `"text":"summary"`, "invalid signature"},
		{fakellm.Anthropic, `"tool_use_id":"call_0_1"`, `"tool_use_id":"other"`, "no open call"},
	} {
		t.Run(string(c.api)+"/"+c.wants, func(t *testing.T) {
			server, body := secondRequest(t, c.api)
			require.Contains(t, body, c.from)
			req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, server.URL+paths[c.api], bytes.NewBufferString(strings.ReplaceAll(body, c.from, c.to)))
			require.NoError(t, err)
			req.Header = http.Header{"Authorization": {"Bearer " + fakellm.Key}, "Anthropic-Version": {"2023-06-01"}}
			res, err := http.DefaultClient.Do(req)
			require.NoError(t, err)
			defer res.Body.Close()
			refusal, err := io.ReadAll(res.Body)
			require.NoError(t, err)
			assert.Equal(t, http.StatusBadRequest, res.StatusCode)
			assert.Contains(t, string(refusal), c.wants)
			assert.Len(t, server.Violations(), 1)
			assert.Len(t, server.Requests(), 2)
		})
	}
}

func TestEveryAdapterStreamsThinkingApartFromText(t *testing.T) {
	server := fakellm.Start(t, fakellm.Options{}, fakellm.ByRound(fakellm.Reply{Thinking: "Let me see.", Text: []string{"Yes."}}))
	for api := range paths {
		var thinking, text string
		_, err := server.Providers()[string(api)].Generate(t.Context(), model.Request{
			Model: "fake", Messages: []model.Message{model.NewMessage(model.User, "task")},
			OnThinking: func(piece string) { thinking += piece },
		}, func(piece string) { text += piece })
		require.NoError(t, err)
		assert.Equal(t, []string{"Let me see.", "Yes."}, []string{thinking, text}, api)
	}
}
