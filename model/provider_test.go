package model_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/testkit/fakellm"
	"github.com/belay/belay/model"
	"github.com/belay/belay/model/anthropic"
	"github.com/belay/belay/model/ollama"
	"github.com/belay/belay/model/openai"
)

var readTool = model.ToolSpec{
	Name: "read", Description: "Read a file.",
	Schema: json.RawMessage(`{"type":"object","properties":{"path":{"type":"string"},"anything":true}}`),
}

type settings struct {
	url, key string
	client   *http.Client
	idle     time.Duration
}

func connect(api fakellm.API, s settings) model.Provider {
	key := cmp.Or(s.key, fakellm.Key)
	openAI := openai.Options{BaseURL: s.url + "/v1", APIKey: key, HTTPClient: s.client, IdleTimeout: s.idle}
	switch api {
	case fakellm.Ollama:
		return ollama.New(ollama.Options{BaseURL: s.url, HTTPClient: s.client, IdleTimeout: s.idle})
	case fakellm.OpenAI:
		return openai.New(openAI)
	case fakellm.Responses:
		return openai.NewResponses(openAI)
	}
	return anthropic.New(anthropic.Options{BaseURL: s.url, APIKey: key, HTTPClient: s.client, IdleTimeout: s.idle})
}

// serve returns an adapter and the fake behind it, which gives replies in order.
func serve(t *testing.T, api fakellm.API, opts fakellm.Options, replies ...fakellm.Reply) (model.Provider, *fakellm.Server) {
	t.Helper()
	server := fakellm.Start(t, opts, fakellm.InOrder(replies...))
	return server.Providers()[string(api)], server
}

func forAPIs(t *testing.T, apis []fakellm.API, test func(*testing.T, fakellm.API)) {
	t.Helper()
	for _, api := range apis {
		t.Run(string(api), func(t *testing.T) {
			t.Parallel()
			test(t, api)
		})
	}
}

func ask(text string) model.Request {
	return model.Request{
		Model: "fake", Instructions: "Be brief.", Tools: []model.ToolSpec{readTool}, MaxOutputTokens: 1000,
		Messages: []model.Message{model.NewMessage(model.User, text)},
	}
}

func generate(t *testing.T, p model.Provider, req model.Request) (reply model.Reply, streamed string, err error) {
	var text strings.Builder
	reply, err = p.Generate(t.Context(), req, func(piece string) { text.WriteString(piece) })
	return reply, text.String(), err
}

// advance runs one round as Belay does: it stores the reply and answers its calls.
func advance(t require.TestingT, p model.Provider, req *model.Request) model.Reply {
	reply, err := p.Generate(context.Background(), *req, nil)
	require.NoError(t, err)
	stored, err := json.MarshalIndent(reply.Message, "", " ")
	require.NoError(t, err)
	var message model.Message
	require.NoError(t, json.Unmarshal(stored, &message))
	req.Round++
	req.Messages = append(req.Messages, message)
	for i := range message.Calls {
		message.Calls[i].ID = fmt.Sprintf("r%04dc%03d", req.Round, i)
		req.Messages = append(req.Messages, model.Message{Role: model.Tool, CallID: message.Calls[i].ID, Failed: i%2 == 1})
	}
	return reply
}

func failure(t *testing.T, err error, kind model.ErrorKind) *model.Error {
	t.Helper()
	var e *model.Error
	require.ErrorAs(t, err, &e)
	assert.Equal(t, kind, e.Kind, e.Message)
	assert.NotContains(t, e.Message, "\n")
	return e
}

func TestAReplyCarriesTextCallsAndUsage(t *testing.T) {
	forAPIs(t, fakellm.APIs, func(t *testing.T, api fakellm.API) {
		usage := model.Usage{InputTokens: 100, OutputTokens: 20}
		if api != fakellm.Ollama {
			usage.CacheReadTokens, usage.CacheWriteTokens = 60, 30
		}
		p, server := serve(t, api, fakellm.Options{}, fakellm.Reply{
			Thinking: "Hm.", Text: []string{"Reading ", "both."}, Usage: &usage,
			Calls: []fakellm.Call{{ID: "a", Name: "read", Arguments: `{"path": "é"}`}, {ID: "b", Name: "read"}},
		})
		reply, streamed, err := generate(t, p, ask("go"))
		require.NoError(t, err)
		assert.Equal(t, "Reading both.", streamed)
		assert.Equal(t, streamed, reply.Message.Text())
		assert.Equal(t, []model.ToolCall{
			{ProviderID: "a", Name: "read", Arguments: json.RawMessage(`{"path":"é"}`)},
			{ProviderID: "b", Name: "read", Arguments: json.RawMessage(`{}`)},
		}, reply.Message.Calls)
		assert.Equal(t, model.Complete, reply.Stop)
		assert.Equal(t, &usage, reply.Usage)
		assert.Empty(t, reply.Warnings)

		seen := server.Requests()[0]
		assert.Equal(t, "Be brief.", seen.Instructions)
		assert.Equal(t, []string{"read"}, seen.Tools)
		assert.Equal(t, 1000, seen.MaxOutputTokens)
	})
}

func TestUsageThatWasNotReportedIsNotZero(t *testing.T) {
	forAPIs(t, fakellm.APIs, func(t *testing.T, api fakellm.API) {
		p, _ := serve(t, api, fakellm.Options{}, fakellm.Reply{Text: []string{"hi"}, NoUsage: true, Length: true})
		reply, _, err := generate(t, p, ask("go"))
		require.NoError(t, err)
		assert.Nil(t, reply.Usage)
		assert.Equal(t, model.Length, reply.Stop)
	})
}

func TestBrokenArgumentsAreNeverRepaired(t *testing.T) {
	forAPIs(t, fakellm.APIs, func(t *testing.T, api fakellm.API) {
		for _, c := range []struct {
			arguments, why string
			length         bool
		}{
			{`{"path":"a","content":"hal`, "cut off", true},
			{`{"path":"a","content":"hal`, "cut off", false},
			{` `, "cut off", true},
			{`{path: 'a'}`, "not valid JSON", false},
			{`{"path":"a"}{"path":"b"}`, "not valid JSON", false},
			{`["a"]`, "not a JSON object", false},
			{`"a"`, "not a JSON object", false},
		} {
			broken := fakellm.CallTool("read", c.arguments)
			broken.Length = c.length
			p, _ := serve(t, api, fakellm.Options{}, broken, fakellm.Say("Sorry."))
			req := ask("go")
			if api == fakellm.Ollama {
				_, _, err := generate(t, p, req)
				assert.Contains(t, failure(t, err, model.Mistake).Message, "error parsing tool call")
				continue
			}
			call := advance(t, p, &req).Message.Calls[0]
			assert.Contains(t, call.Malformed, c.why)
			assert.JSONEq(t, "{}", string(call.Arguments))
			advance(t, p, &req)
		}
	})
}

func TestReasoningTagsAreKeptOutOfTheAnswer(t *testing.T) {
	forAPIs(t, []fakellm.API{fakellm.Ollama, fakellm.OpenAI}, func(t *testing.T, api fakellm.API) {
		for content, want := range map[string]string{
			"<think>x</think>ok":          "ok",
			"\n<think>é < b</think>\n\nü": "ü",
			"<think>never closed":         "",
			"  <thin ice":                 "  <thin ice",
			"<thi":                        "<thi",
			"Write <think>x</think> so.":  "Write <think>x</think> so.",
		} {
			p, _ := serve(t, api, fakellm.Options{}, fakellm.Say(content), fakellm.Say(strings.Split(content, "")...))
			for range 2 {
				reply, streamed, err := generate(t, p, ask("go"))
				require.NoError(t, err)
				assert.Equal(t, want, reply.Message.Text())
				assert.Equal(t, want, streamed)
			}
		}
	})
}

func TestImagesAndFilesReachTheModel(t *testing.T) {
	forAPIs(t, fakellm.APIs, func(t *testing.T, api fakellm.API) {
		p, server := serve(t, api, fakellm.Options{}, fakellm.Say("Seen."))
		send := func(parts ...model.Part) error {
			req := ask("look")
			req.Messages[0].Parts = append(req.Messages[0].Parts, parts...)
			_, _, err := generate(t, p, req)
			return err
		}
		require.NoError(t, send(
			model.Part{Type: model.ImagePart, MediaType: "image/png", Data: []byte("pixels")},
			model.Part{Type: model.FilePart, Name: "a.csv", MediaType: "text/csv", Data: []byte("x,y")}))
		seen := server.Requests()[0]
		assert.Equal(t, 1, seen.Last().Media)
		assert.Contains(t, string(seen.Body), "cGl4ZWxz")
		assert.Equal(t, "look\nFile \"a.csv\":\nx,y", seen.Last().Text)

		err := send(model.Part{Type: model.FilePart, Name: "a.pdf", MediaType: "application/pdf", Data: []byte("%PDF")})
		if api == fakellm.Ollama {
			assert.Contains(t, failure(t, err, model.Permanent).Message, "a.pdf")
		} else {
			require.NoError(t, err)
			assert.Equal(t, 1, server.Requests()[1].Last().Media)
		}
		err = send(model.Part{Type: model.FilePart, Name: "a.zip", MediaType: "application/zip", Data: []byte{0xff}})
		assert.Contains(t, failure(t, err, model.Permanent).Message, "a.zip")
	})
}

func TestEffortIsSentInEachAPIsTerms(t *testing.T) {
	want := map[fakellm.API][2]string{
		fakellm.Ollama:    {`"think":true`, `"think":false`},
		fakellm.OpenAI:    {`"reasoning_effort":"high"`, `"reasoning_effort":"none"`},
		fakellm.Responses: {`"reasoning":{"effort":"high"}`, `"reasoning":{"effort":"none"}`},
		fakellm.Anthropic: {`"thinking":{"type":"adaptive"},"output_config":{"effort":"high"}`, `"thinking":{"type":"disabled"}`},
	}
	forAPIs(t, fakellm.APIs, func(t *testing.T, api fakellm.API) {
		p, server := serve(t, api, fakellm.Options{}, fakellm.Say("ok"))
		for _, effort := range []string{"high", "none", ""} {
			req := ask("go")
			req.Effort = effort
			advance(t, p, &req)
		}
		seen := server.Requests()
		assert.Contains(t, string(seen[0].Body), want[api][0])
		assert.Contains(t, string(seen[1].Body), want[api][1])
		assert.NotRegexp(t, `think|effort`, string(seen[2].Body))
	})
}
