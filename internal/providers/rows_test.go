package providers_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/providers"
	"github.com/belay/belay/internal/providers/registry"
	"github.com/belay/belay/internal/testkit/fakellm"
	"github.com/belay/belay/model"
)

// rowProfile says how to test one row of the provider table.
type rowProfile struct {
	// service is empty for Anthropic and Ollama, whose APIs have rules of their own.
	service fakellm.Service
	// path is what a user adds to the server's address in the row's URL variable.
	path string
	// models are tested in addition to the row's default model.
	models []string
	// cacheHint must appear in each request's headers or body.
	cacheHint string
}

const cacheKey = "conversation-1"

var rowProfiles = map[string]rowProfile{
	"anthropic":  {models: []string{"claude-opus-5-5"}, cacheHint: "cache_control"},
	"openai":     {service: "openai", path: "/v1", models: []string{"gpt-4.1", "gpt-5", "gpt-6-astra"}, cacheHint: cacheKey},
	"responses":  {service: "openai", path: "/v1", models: []string{"gpt-4.1", "gpt-6-astra"}, cacheHint: cacheKey},
	"gemini":     {service: "gemini", path: "/v1", models: []string{"gemini-3.8-flash"}},
	"openrouter": {service: "openrouter", path: "/v1", models: []string{"anthropic/claude-opus-5.5"}, cacheHint: "cache_control"},
	"xai":        {service: "xai", path: "/v1", models: []string{"grok-4.20-0309-non-reasoning"}, cacheHint: "X-Grok-Conv-Id:[" + cacheKey},
	"deepseek":   {service: "deepseek", path: "/v1", models: []string{"deepseek-v4-flash"}},
	"mistral":    {service: "mistral", path: "/v1", models: []string{"devstral-latest"}, cacheHint: cacheKey},
	"groq":       {service: "groq", path: "/v1"},
	"azure":      {service: "azure", models: []string{"gpt-4.1", "gpt-5.5"}, cacheHint: cacheKey},
	"ollama":     {models: []string{"qwen3"}},
	"llamacpp":   {service: "llamacpp", models: []string{"qwen3", "devstral-small"}},
	"lmstudio":   {service: "lmstudio", models: []string{"qwen/qwen3-8b", "mistralai/devstral-small"}},
}

// The fake fails a test for any request that the service would refuse, so each
// row must get every request right at the first attempt.
func TestEveryRowHoldsAConversationWithItsService(t *testing.T) {
	for _, row := range registry.Builtin() {
		if row.API == registry.Script {
			continue // It has no server.
		}
		profile, ok := rowProfiles[row.Name]
		require.True(t, ok, "the row %q has no profile", row.Name)
		models := profile.models
		if row.DefaultModel != "" {
			models = append(models, row.DefaultModel)
		}
		require.NotEmpty(t, models, row.Name)
		for _, name := range models {
			for _, effort := range []string{"", "none", "minimal", "low", "medium", "high", "xhigh", "max"} {
				t.Run(row.Name+"/"+name+"/"+effort, func(t *testing.T) { converse(t, row, profile, name, effort) })
			}
		}
	}
}

func converse(t *testing.T, row registry.Row, profile rowProfile, name, effort string) {
	usage := model.Usage{InputTokens: 100, OutputTokens: 10}
	if row.API != registry.Ollama {
		usage.CacheReadTokens = 80
	}
	calls := fakellm.Reply{Calls: []fakellm.Call{{Name: "search"}, {Name: "status"}}, Usage: &usage}
	if row.Name != "mistral" && name != "gpt-4.1" { // These stream no reasoning.
		calls.Thinking = "I should look."
	}
	answer := fakellm.Reply{Text: []string{`{"verdict":"ok"}`}, Usage: &usage}
	server := fakellm.Start(t, fakellm.Options{Service: profile.service}, fakellm.InOrder(calls, calls, answer, calls, answer))
	t.Setenv(row.URLVariable, server.URL+profile.path)
	if row.KeyVariable != "" {
		t.Setenv(row.KeyVariable, fakellm.Key)
	}
	provider := providers.FromEnv()[row.Name]

	req := demandingRequest(name, effort)
	// Each step adds a user message, if any, and then makes one request.
	steps := []string{"", "Also check the logs.", "", "Now a second task.", "Give your final answer."}
	for i, said := range steps {
		req.Messages = append(req.Messages, model.NewMessage(model.User, said))
		if i == len(steps)-1 {
			req.Purpose = model.ForFinishing
		}
		reply, err := provider.Generate(t.Context(), req, nil)
		require.NoError(t, err)
		assert.Equal(t, &usage, reply.Usage)
		req.Messages = append(req.Messages, reply.Message)
		for j := range reply.Message.Calls {
			id := fmt.Sprintf("step%dcal%d", i, j)
			reply.Message.Calls[j].ID = id
			req.Messages = append(req.Messages, toolResult(id))
		}
	}
	assert.Equal(t, answer.Text[0], req.Messages[len(req.Messages)-1].Text())

	require.Len(t, server.Requests(), len(steps))
	for _, seen := range server.Requests() {
		assert.Equal(t, []string{"search", "status"}, seen.Tools)
		assert.Equal(t, req.MaxOutputTokens, seen.MaxOutputTokens)
		assert.True(t, strings.Contains(fmt.Sprint(seen.Header, string(seen.Body)), profile.cacheHint), "the cache hint is missing")
	}
}

// demandingRequest uses every setting, and schemas of the kind that MCP servers send.
func demandingRequest(name, effort string) model.Request {
	const fromAnotherModel = "earlier01"
	return model.Request{
		Model: name, Instructions: "Be brief.", Purpose: model.ForAgent,
		Effort: effort, Temperature: new(0.2), MaxOutputTokens: 4000, CacheKey: cacheKey,
		OutputSchema: json.RawMessage(`{"type":"object","properties":{"verdict":{"type":"string"},"score":{"type":"integer","minimum":0}}}`),
		Tools: []model.ToolSpec{
			{Name: "search", Schema: json.RawMessage(`{
				"type": "object", "additionalProperties": false,
				"$defs": {"Filter": {"type": "object", "properties": {"kind": {"const": "file"}, "depth": {"type": "integer", "enum": [1, 2]}}}},
				"properties": {"globs": {"type": ["null", "array"]}, "filter": {"$ref": "#/$defs/Filter"}}}`)},
			{Name: "status", Schema: json.RawMessage(`{"type":"object"}`)},
		},
		Messages: []model.Message{
			model.NewMessage(model.User, "Find the fault."),
			{Role: model.Assistant, Calls: []model.ToolCall{{ID: fromAnotherModel, Name: "status"}}},
			toolResult(fromAnotherModel),
		},
	}
}

func toolResult(callID string) model.Message {
	result := model.NewMessage(model.Tool, "Nothing yet.")
	result.CallID = callID
	return result
}
