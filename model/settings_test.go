package model_test

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/testkit/fakellm"
	"github.com/belay/belay/model"
	"github.com/belay/belay/model/openai"
)

const (
	looseSchema  = `{"type":"object","properties":{"verdict":{"type":"string"},"score":{"type":"integer","minimum":0}},"required":["verdict"]}`
	strictSchema = `{"type":"object","properties":{"verdict":{"type":"string"}},"required":["verdict"],"additionalProperties":false}`
)

// sent makes one call with a changed request, and returns what the server received.
func sent(t *testing.T, api fakellm.API, opts fakellm.Options, change func(*model.Request)) (body string, reply model.Reply) {
	t.Helper()
	p, server := serve(t, api, opts, fakellm.Say("ok"))
	req := ask("go")
	change(&req)
	reply = advance(t, p, &req)
	return string(server.Requests()[0].Body), reply
}

var cacheMarker = regexp.MustCompile(`,"cache_control":\{"type":"ephemeral"\}`)

// promptOf splits a request into its list of messages and all its other fields.
func promptOf(t *testing.T, req fakellm.Request) (messages string, others map[string]json.RawMessage) {
	t.Helper()
	require.NoError(t, json.Unmarshal(cacheMarker.ReplaceAll(req.Body, nil), &others))
	messages = string(others["messages"]) + string(others["input"])
	delete(others, "messages")
	delete(others, "input")
	return strings.TrimSuffix(messages, "]"), others
}

func TestEachRequestExtendsTheOneBefore(t *testing.T) {
	image := model.Message{Role: model.User, Parts: []model.Part{{Type: model.ImagePart, MediaType: "image/png", Data: []byte("x")}}}
	forAPIs(t, fakellm.APIs, func(t *testing.T, api fakellm.API) {
		for _, name := range []string{"fake", "devstral", "gemini-3", "deepseek-v4", "anthropic/claude"} {
			p, server := serve(t, api, fakellm.Options{}, thoughtful, thoughtful, fakellm.Say(xmlCall), fakellm.Say("Done."), thoughtful)
			req := ask("go")
			req.Model, req.CacheKey, req.Effort, req.OutputSchema = name, "key", "high", json.RawMessage(looseSchema)
			for _, added := range [][]model.Message{nil, nil, {model.NewMessage(model.User, "steer")}, {image}, {model.NewMessage(model.User, "next turn")}} {
				req.Messages = append(req.Messages, added...)
				advance(t, p, &req)
			}
			req.Purpose, req.Messages = model.ForFinishing, append(req.Messages, model.NewMessage(model.User, "Finish."))
			advance(t, p, &req)

			requests := server.Requests()
			for i := 1; i < len(requests); i++ {
				before, fieldsBefore := promptOf(t, requests[i-1])
				after, fieldsAfter := promptOf(t, requests[i])
				assert.True(t, strings.HasPrefix(after, before), "%s, request %d:\n%s\n%s", name, i, before, after)
				assert.Equal(t, fieldsBefore, fieldsAfter)
			}
			if api == fakellm.Anthropic {
				assert.Len(t, cacheMarker.FindAll(requests[len(requests)-1].Body, -1), 3, "the finishing call reads the cache")
			}
		}
	})
}

func TestOpenAIGetsItsCacheKeyAndNoCallsInTheLastReply(t *testing.T) {
	forAPIs(t, []fakellm.API{fakellm.OpenAI, fakellm.Responses}, func(t *testing.T, api fakellm.API) {
		body, _ := sent(t, api, fakellm.Options{Service: "openai"}, func(r *model.Request) {
			r.Model, r.CacheKey, r.Purpose = "gpt-4.1", "key", model.ForFinishing
		})
		assert.Contains(t, body, `"prompt_cache_key":"key"`)
		assert.Contains(t, body, `"tool_choice":"none"`)
	})
}

func TestATemperatureIsSentOrLeftOutWithAWarning(t *testing.T) {
	refusing := map[fakellm.API]string{fakellm.OpenAI: "gpt-5.5", fakellm.Responses: "o3", fakellm.Anthropic: "claude-opus-5-5"}
	forAPIs(t, fakellm.APIs, func(t *testing.T, api fakellm.API) {
		body, reply := sent(t, api, fakellm.Options{}, func(r *model.Request) { r.Temperature = new(0.0) })
		assert.Contains(t, body, `"temperature":0`)
		assert.Empty(t, reply.Warnings)
		if refusing[api] == "" {
			return
		}
		p, server := serve(t, api, fakellm.Options{}, thoughtful)
		req := ask("go")
		req.Model, req.Temperature = refusing[api], new(0.2)
		assert.Contains(t, strings.Join(advance(t, p, &req).Warnings, ""), "temperature 0.2")
		assert.Empty(t, advance(t, p, &req).Warnings, "one warning for each turn")
		assert.NotContains(t, string(server.Requests()[0].Body), "temperature")
	})
}

func TestAnOutputSchemaIsEnforcedWhereToolsStillWork(t *testing.T) {
	const openMap = `{"type":"object","additionalProperties":{"type":"string"}}`
	for _, c := range []struct {
		api                fakellm.API
		name, schema, want string
		noTools            bool
	}{
		{api: fakellm.OpenAI, name: "gpt-4.1", schema: strictSchema, want: strictSchema + `,"strict":true`},
		{api: fakellm.OpenAI, name: "gpt-4.1", schema: looseSchema, want: looseSchema + `,"strict":false`},
		{api: fakellm.OpenAI, name: "gpt-4.1", schema: `{"type":"array"}`},
		{api: fakellm.OpenAI, name: "qwen3", schema: strictSchema},
		{api: fakellm.OpenAI, name: "qwen3", schema: strictSchema, noTools: true, want: strictSchema},
		{api: fakellm.Responses, name: "gpt-6", schema: openMap, want: `"text":{"format":{"type":"json_schema","name":"answer","schema":` + openMap},
		{api: fakellm.Anthropic, name: "fake", schema: looseSchema, want: `"score":{"type":"integer"}},"required":["verdict"],"additionalProperties":false}`},
		{api: fakellm.Anthropic, name: "fake", schema: openMap},
		{api: fakellm.Anthropic, name: "fake", schema: `{"type":"object","properties":{"next":{"$ref":"#"}}}`},
		{api: fakellm.Ollama, name: "fake", schema: looseSchema},
		{api: fakellm.Ollama, name: "fake", schema: looseSchema, noTools: true, want: `"format":` + looseSchema},
	} {
		body, _ := sent(t, c.api, fakellm.Options{Service: "openai"}, func(r *model.Request) {
			r.Model, r.OutputSchema = c.name, json.RawMessage(c.schema)
			if c.noTools {
				r.Tools = nil
			}
		})
		if c.want == "" {
			assert.NotContains(t, body, `format"`, c)
		} else {
			assert.Contains(t, body, c.want, c)
		}
	}
}

func TestAReplyCutOffWhileThinkingKeepsItsUsage(t *testing.T) {
	usage := model.Usage{InputTokens: 50, OutputTokens: 1000}
	forAPIs(t, fakellm.APIs, func(t *testing.T, api fakellm.API) {
		p, _ := serve(t, api, fakellm.Options{}, fakellm.Reply{Thinking: "First I", Length: true, Usage: &usage})
		reply, streamed, err := generate(t, p, ask("go"))
		require.NoError(t, err)
		assert.Equal(t, model.Length, reply.Stop)
		assert.Equal(t, &usage, reply.Usage)
		assert.Empty(t, streamed+reply.Message.Text())
	})
}

func TestAnUnknownServerTeachesTheAdapterWhatItRefuses(t *testing.T) {
	for _, service := range fakellm.Services() {
		t.Run(string(service), func(t *testing.T) {
			p, server := serve(t, fakellm.OpenAI, fakellm.Options{Service: service, AllowViolations: true}, thoughtful)
			req := ask("go")
			req.Model, req.Effort, req.Temperature = "alias", "max", new(0.2)
			req.Tools = []model.ToolSpec{{Name: "read", Schema: json.RawMessage(`{"properties":{"path":{"type":["string","null"]}}}`)}}
			var refusals []int
			for range 3 {
				advance(t, p, &req)
				req.Messages = append(req.Messages, model.NewMessage(model.User, "steer"))
				refusals = append(refusals, len(server.Violations()))
			}
			assert.Equal(t, refusals[1], refusals[2], "a refusal is remembered")
			for _, seen := range server.Requests() {
				assert.Equal(t, 1000, seen.MaxOutputTokens)
			}
		})
	}
}

func TestARefusedEffortBecomesACommonerOne(t *testing.T) {
	body, reply := sent(t, fakellm.OpenAI, fakellm.Options{Service: "groq", AllowViolations: true}, func(r *model.Request) { r.Effort = "max" })
	assert.Contains(t, body, `"reasoning_effort":"high"`)
	assert.Empty(t, reply.Warnings)

	body, reply = sent(t, fakellm.OpenAI, fakellm.Options{Service: "openai", AllowViolations: true}, func(r *model.Request) { r.Effort = "low" })
	assert.NotContains(t, body, "effort")
	assert.Len(t, reply.Warnings, 1)
}

func TestAFailedRequestTeachesNothingAndReportsTheFirstObjection(t *testing.T) {
	p, server := serve(t, fakellm.OpenAI, fakellm.Options{},
		fakellm.Reply{Status: 400, Error: "max_completion_tokens is too large"},
		fakellm.Reply{Status: 400, Error: "Use 'max_completion_tokens' instead."},
		fakellm.Say("ok"))
	req := ask("go")
	req.Model = "gpt-5"
	_, _, err := generate(t, p, req)
	require.ErrorContains(t, err, "too large")
	advance(t, p, &req)
	assert.Contains(t, string(server.Requests()[2].Body), "max_completion_tokens")
}

func TestAutoUsesTheAPIThatAModelNeeds(t *testing.T) {
	for _, c := range []struct {
		name    string
		service fakellm.Service
		dialect openai.Dialect
		refusal string
		want    fakellm.API
	}{
		{name: "gpt-6-astra", service: "openai", want: fakellm.Responses},
		{name: "gpt-5.3-codex", want: fakellm.Responses},
		{name: "gpt-5", dialect: openai.OpenAI, want: fakellm.Responses},
		{name: "gpt-5", want: fakellm.OpenAI},
		{name: "gpt-35-turbo", dialect: openai.Azure, want: fakellm.OpenAI},
		{name: "gpt-6-astra", service: "openrouter", want: fakellm.OpenAI},
		{name: "my-deployment", refusal: "Tools with reasoning_effort are not supported. Use /v1/responses.", want: fakellm.Responses},
	} {
		server := fakellm.Start(t, fakellm.Options{Service: c.service, AllowViolations: true}, func(r fakellm.Request) fakellm.Reply {
			if c.refusal != "" && r.API == fakellm.OpenAI {
				return fakellm.Reply{Status: 400, Error: c.refusal}
			}
			return fakellm.Say(string(r.API))
		})
		req := ask("go")
		req.Model, req.Effort = c.name, "high"
		p := openai.NewAuto(openai.Options{BaseURL: server.URL + "/v1", APIKey: fakellm.Key, Dialect: c.dialect})
		assert.Equal(t, string(c.want), advance(t, p, &req).Message.Text(), c)
	}
}

func TestReasoningGoesBackInTheFieldThatItCameIn(t *testing.T) {
	for delta, want := range map[string]string{
		`"reasoning":"a"`:                         `"reasoning":"aa"}`,
		`"reasoning":"a","reasoning_content":"a"`: `"reasoning_content":"aa"}`,
	} {
		chunk := `{"choices":[{"delta":{"content":"x",` + delta + `}}]}`
		wire, req := sse(chunk, chunk, "[DONE]"), ask("go")
		advance(t, wire.provider(fakellm.OpenAI), &req)
		advance(t, wire.provider(fakellm.OpenAI), &req)
		assert.Contains(t, string(wire.sent), `"content":"xx",`+want)
	}
}

func TestCachedTokensAreReadFromEachServicesField(t *testing.T) {
	for _, fields := range []string{
		`"prompt_cache_hit_tokens":7}`, `"num_cached_tokens":7}`, `"cached_tokens":7}`, `"total_tokens":10},"timings":{"cache_n":7}`,
	} {
		// The stream has no [DONE], as some servers never send one.
		wire := sse(`{"choices":[{"delta":{"content":"x"},"finish_reason":"stop"}],"usage":{"prompt_tokens":9,"completion_tokens":1,` + fields + `}`)
		reply, _, err := generate(t, wire.provider(fakellm.OpenAI), ask("go"))
		require.NoError(t, err)
		assert.Equal(t, &model.Usage{InputTokens: 9, OutputTokens: 1, CacheReadTokens: 7}, reply.Usage)
	}
}

func TestOllamaSeesTheFieldsBehindAReference(t *testing.T) {
	body, _ := sent(t, fakellm.Ollama, fakellm.Options{}, func(r *model.Request) {
		r.Tools = []model.ToolSpec{{Name: "buy", Schema: json.RawMessage(
			`{"$defs":{"O":{"type":"object","properties":{"sku":{"type":"string"}}}},"properties":{"order":{"$ref":"#/$defs/O"}}}`)}}
	})
	assert.Contains(t, body, `"order":{"type":"object","properties":{"sku":{"type":"string"}}}`)
}

func TestALimitOnOutputThatIsRefusedAsTooHighIsLowered(t *testing.T) {
	forAPIs(t, keyedAPIs, func(t *testing.T, api fakellm.API) {
		for _, refusal := range []string{
			"max_completion_tokens is too large: 20000. This model supports at most 8192 completion tokens",
			"Invalid max_tokens value, the valid range of max_tokens is [1, 8192]",
			"`max_tokens` must be less than or equal to `8192`",
			"max_tokens: 20000 > 8192, which is the maximum allowed number of output tokens",
		} {
			var limits []int
			server := fakellm.Start(t, fakellm.Options{}, func(r fakellm.Request) fakellm.Reply {
				if r.MaxOutputTokens > 8192 {
					return fakellm.Reply{Status: 400, Error: refusal}
				}
				return fakellm.Say("ok")
			})
			p, req := server.Providers()[string(api)], ask("go")
			for _, req.MaxOutputTokens = range []int{20_000, 30_000, 5000} {
				advance(t, p, &req)
			}
			for _, seen := range server.Requests() {
				limits = append(limits, seen.MaxOutputTokens)
			}
			assert.Equal(t, []int{20_000, 16_384, 8192, 8192, 5000}, limits, refusal)
		}
	})
}

func TestASecondUserMessageLeavesTheFirstWholeWhereTheCacheNeedsThat(t *testing.T) {
	for api, name := range map[fakellm.API]string{fakellm.Responses: "gpt-6", fakellm.OpenAI: "anthropic/claude"} {
		p, server := serve(t, api, fakellm.Options{}, fakellm.Say("ok"))
		req := ask("go")
		req.Model = name
		for range 2 {
			_, _, err := generate(t, p, req)
			require.NoError(t, err)
			req.Messages = append(req.Messages, model.NewMessage(model.User, "again"))
		}
		before, _ := promptOf(t, server.Requests()[0])
		after, _ := promptOf(t, server.Requests()[1])
		assert.True(t, strings.HasPrefix(after, before), "%s\n%s", before, after)
	}
}

func TestArgumentsThatAreEncodedTwiceAreRead(t *testing.T) {
	p, _ := serve(t, fakellm.OpenAI, fakellm.Options{}, fakellm.CallTool("read", `"{\"path\": \"a\"}"`))
	req := ask("go")
	assert.JSONEq(t, `{"path":"a"}`, string(advance(t, p, &req).Message.Calls[0].Arguments))
}
