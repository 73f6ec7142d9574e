package model_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/testkit/fakellm"
	"github.com/belay/belay/model"
)

var thoughtful = fakellm.Reply{
	Thinking: "First.", Redacted: true, Text: []string{"Looking."},
	Calls: []fakellm.Call{{Name: "read"}, {Name: "read", Thinking: "Second."}},
}

func thinkingSent(req fakellm.Request) (counts []int) {
	for _, m := range req.Messages {
		if m.Role == model.Assistant {
			counts = append(counts, m.Thinking)
		}
	}
	return counts
}

func TestReasoningSurvivesStorageAndARestart(t *testing.T) {
	pieces := map[fakellm.API]int{fakellm.Ollama: 1, fakellm.OpenAI: 1, fakellm.Responses: 2, fakellm.Anthropic: 3}
	forAPIs(t, fakellm.APIs, func(t *testing.T, api fakellm.API) {
		_, server := serve(t, api, fakellm.Options{RequireReasoning: true, RequireSignatures: true}, thoughtful)
		req := ask("go")
		for range 3 {
			advance(t, server.Providers()[string(api)], &req)
		}
		last := server.Requests()[2]
		assert.Equal(t, []int{pieces[api], pieces[api]}, thinkingSent(last))
		if api == fakellm.Responses {
			assert.Contains(t, string(last.Body), `"phase":"commentary"`)
		}
	})
}

func TestAnthropicDropsOnlyThinkingWhosePrefixChanged(t *testing.T) {
	for name, change := range map[string]func(*model.Request){
		"compaction":   func(r *model.Request) { r.Messages[0] = model.NewMessage(model.User, "A summary.") },
		"instructions": func(r *model.Request) { r.Instructions = "Be thorough." },
		"no tools":     func(r *model.Request) { r.Tools = nil },
		"model":        func(r *model.Request) { r.Model = "other" },
	} {
		t.Run(name, func(t *testing.T) {
			p, server := serve(t, fakellm.Anthropic, fakellm.Options{}, thoughtful)
			req := ask("go")
			advance(t, p, &req)
			advance(t, p, &req)
			change(&req)
			advance(t, p, &req)
			advance(t, p, &req)
			assert.Equal(t, []int{0, 0, 3}, thinkingSent(server.Requests()[3]))
		})
	}
}

func TestAnthropicMarksThePrefixAndTheLastTwoRequestsForCaching(t *testing.T) {
	p, server := serve(t, fakellm.Anthropic, fakellm.Options{}, thoughtful)
	req := ask("go")
	for range 4 {
		advance(t, p, &req)
	}
	req.Purpose = model.ForSummary
	advance(t, p, &req)
	var marks []int
	for _, seen := range server.Requests() {
		marks = append(marks, strings.Count(string(seen.Body), "cache_control"))
	}
	assert.Equal(t, []int{2, 3, 3, 3, 1}, marks)
}

func TestCallsWithMissingOrReusedIDsStayDistinct(t *testing.T) {
	forAPIs(t, fakellm.APIs, func(t *testing.T, api fakellm.API) {
		p, server := serve(t, api, fakellm.Options{}, fakellm.Reply{
			Thinking: "Hm.",
			Calls:    []fakellm.Call{{ID: "call_0", Name: "read"}, {ID: "call_0", Name: "read"}, {NoID: true, Name: "read"}},
		})
		req := ask("go")
		for range 3 {
			assert.Len(t, advance(t, p, &req).Message.Calls, 3)
		}
		ids := map[string]bool{}
		for _, m := range server.Requests()[2].Messages {
			for _, call := range m.Calls {
				ids[call.ID] = true
			}
		}
		assert.Len(t, ids, 6)
	})
}

func TestAnyConversationMakesAValidRequest(t *testing.T) {
	replies := []fakellm.Reply{
		thoughtful, {}, {Thinking: "Only thought."}, fakellm.Say(" \n"), fakellm.Say("Done."),
		fakellm.CallTool("no such.tool!", `{"a":1}`),
		{Thinking: "Hm.", Text: []string{"\n\n"}, Calls: []fakellm.Call{{Name: "read", Thinking: "Then."}}},
	}
	forAPIs(t, fakellm.APIs, func(t *testing.T, api fakellm.API) {
		server := fakellm.Start(t, fakellm.Options{}, func(r fakellm.Request) fakellm.Reply {
			return replies[rand.New(rand.NewPCG(1, uint64(r.N))).IntN(len(replies))]
		})
		p, req, random := server.Providers()[string(api)], ask("go"), rand.New(rand.NewPCG(2, 3))
		for i := range 120 {
			switch random.IntN(8) {
			case 0, 1:
				req.Messages = append(req.Messages, model.NewMessage(model.User, []string{"", " ", "steer"}[random.IntN(3)]))
			case 2:
				cut := random.IntN(len(req.Messages))
				for req.Messages[cut].Role == model.Tool {
					cut--
				}
				req.Messages = req.Messages[cut:]
			case 3:
				req.Tools = [][]model.ToolSpec{nil, {readTool}}[random.IntN(2)]
			case 4:
				req.Instructions = []string{"", fmt.Sprint("Step ", i)}[random.IntN(2)]
			}
			require.NoError(t, model.CheckPairs(req.Messages))
			before := slices.Clone(req.Messages)
			advance(t, p, &req)
			require.Equal(t, before, req.Messages[:len(before)])
		}
	})
}

func TestChatCallsAreJoinedHoweverAServerNumbersThem(t *testing.T) {
	const a, b = `"arguments":"{\"path\":\"a\"}"`, `"arguments":"{\"path\":\"b\"}"`
	for name, fragments := range map[string][]string{
		"interleaved": {
			`{"index":0,"id":"x","function":{"name":"read","arguments":"{\"path\""}}`, `{"index":1,"id":"y","function":{"name":"read"}}`,
			`{"index":0,"function":{"arguments":":\"a\"}"}}`, `{"index":1,"function":{` + b + `}}`,
		},
		"no index":         {`{"id":"x","function":{"name":"read"}}`, `{"function":{` + a + `}}`, `{"id":"y","function":{"name":"read",` + b + `}}`},
		"no index, no ID":  {`{"function":{"name":"read",` + a + `}}`, `{"function":{"name":"read",` + b + `}}`},
		"always index 0":   {`{"index":0,"id":"x","function":{"name":"read",` + a + `}}`, `{"index":0,"id":"y","function":{"name":"read",` + b + `}}`},
		"index 0, no ID":   {`{"index":0,"function":{"name":"read",` + a + `}}`, `{"index":0,"function":{"name":"read"}}`, `{"index":0,"function":{` + b + `}}`},
		"object arguments": {`{"index":1,"function":{"name":"read","arguments":{"path":"a"}}}`, `{"index":2,"function":{"name":"read","arguments":{"path":"b"}}}`},
		"repeated whole":   {`{"index":0,"id":"x","function":{"name":"read",` + a + `}}`, `{"index":0,"id":"x","function":{"name":"read",` + a + `}}`, `{"index":1,"function":{"name":"read",` + b + `}}`},
		"repeated name": {
			`{"index":0,"function":{"name":"read","arguments":"{\"path\""}}`, `{"index":0,"function":{"name":"read","arguments":":\"a\"}"}}`,
			`{"index":0,"function":{"name":"read","arguments":""}}`, `{"index":1,"function":{"name":"read",` + b + `}}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			var events []string
			for _, fragment := range fragments {
				events = append(events, `{"error":null,"choices":[{"delta":{"tool_calls":[`+fragment+`]}}]}`)
			}
			reply, _, err := generate(t, sse(append(events, "[DONE]")...).provider(fakellm.OpenAI), ask("go"))
			require.NoError(t, err)
			var got []string
			for _, call := range reply.Message.Calls {
				got = append(got, call.Name+string(call.Arguments))
			}
			assert.Equal(t, []string{`read{"path":"a"}`, `read{"path":"b"}`}, got)
		})
	}
}

func TestAnthropicResendsAPausedTurnAsItIs(t *testing.T) {
	wire := sse(`{"type":"content_block_start","content_block":{"type":"text","text":"Wait."}}`,
		`{"type":"message_delta","delta":{"stop_reason":"pause_turn"}}`, `{"type":"message_stop"}`)
	p, req := wire.provider(fakellm.Anthropic), ask("go")
	assert.Equal(t, model.Paused, advance(t, p, &req).Stop)
	advance(t, p, &req)
	assert.Contains(t, string(wire.sent), `{"role":"assistant","content":[{"type":"text","text":"Wait."}]}]`)
}

func TestCheckPairsFindsUnansweredCallsAndOrphanResults(t *testing.T) {
	user := model.NewMessage(model.User, "go")
	calls := model.Message{Role: model.Assistant, Calls: []model.ToolCall{{ID: "a"}, {ID: "b"}}}
	a, b := model.Message{Role: model.Tool, CallID: "a"}, model.Message{Role: model.Tool, CallID: "b"}
	require.NoError(t, model.CheckPairs([]model.Message{user, calls, a, b, user}))
	for _, messages := range [][]model.Message{{calls, a}, {calls, a, user, b}, {calls, b, a}, {user, a}, {calls, a, b, b}} {
		assert.Error(t, model.CheckPairs(messages))
	}
}

func TestTheEstimateCountsEveryPartOfARequest(t *testing.T) {
	long := strings.Repeat("x", 3000)
	for _, req := range []model.Request{
		{Instructions: long},
		{Tools: []model.ToolSpec{{Schema: json.RawMessage(long)}}},
		{Messages: []model.Message{model.NewMessage(model.User, long)}},
		{Messages: []model.Message{{Continuation: json.RawMessage(long)}}},
		{Messages: []model.Message{{Calls: []model.ToolCall{{Arguments: json.RawMessage(long)}}}}},
	} {
		assert.InDelta(t, 1000, model.EstimateTokens(req), 5)
	}
	image := model.Message{Parts: []model.Part{{Type: model.ImagePart, Data: make([]byte, 1<<20)}}}
	assert.Less(t, model.EstimateTokens(model.Request{Messages: []model.Message{image}}), 2000, "an image costs by its pixels, not its bytes")
	pdf := model.Message{Parts: []model.Part{{Type: model.FilePart, MediaType: "application/pdf", Data: make([]byte, 1<<20)}}}
	assert.InDelta(t, 12_000, model.EstimateTokens(model.Request{Messages: []model.Message{pdf}}), 1000, "a PDF costs by its pages")
}
