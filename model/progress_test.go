package model_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/belay/belay/internal/providers/meter"
	"github.com/belay/belay/internal/testkit/fakellm"
	"github.com/belay/belay/model"
)

const (
	idle = 10 * time.Minute
	// A slow stream repeats one frame this often, at this interval, and then breaks off.
	repeats, interval = 100, 70 * time.Second
)

// slowStream is a transport whose reply sends opening, and then repeats a frame.
type slowStream struct{ opening, frame string }

func (s slowStream) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL.Path == "/api/show" {
		return (&canned{}).RoundTrip(req)
	}
	body, w := io.Pipe()
	go func() {
		_, _ = io.WriteString(w, s.opening)
		for range repeats {
			select {
			case <-time.After(interval):
				_, _ = io.WriteString(w, s.frame)
			case <-req.Context().Done():
			}
		}
		w.CloseWithError(context.Cause(req.Context()))
	}()
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: body, Request: req}, nil
}

// follow returns how long an adapter reads the stream, and what it measures.
func (s slowStream) follow(t *testing.T, api fakellm.API) (took time.Duration, output meter.Reading) {
	synctest.Test(t, func(t *testing.T) {
		var m meter.Meter
		began := time.Now()
		p := connect(api, settings{url: "http://127.0.0.1:1", client: &http.Client{Transport: s}, idle: idle})
		_, err := p.Generate(meter.NewContext(t.Context(), &m), ask("go"), nil)
		_ = failure(t, err, model.Transient)
		took, output = time.Since(began), m.Read()
	})
	return took, output
}

func data(event string) string { return "data: " + event + "\n\n" }

func chatDelta(delta string) string { return data(`{"choices":[{"delta":` + delta + `}]}`) }

func blockStart(kind string) string {
	return data(`{"type":"content_block_start","content_block":{"type":"` + kind + `"}}`)
}

func blockDelta(delta string) string {
	return data(`{"type":"content_block_delta","delta":` + delta + `}`)
}

func itemEvent(stage, kind string) string {
	return data(`{"type":"response.output_item.` + stage + `","item":{"type":"` + kind + `"}}`)
}

const (
	comment = ": PROCESSING\n\n"
	ping    = "event: ping\ndata: {\"type\":\"ping\"}\n\n"
)

func TestKeepAlivesCountAsSilence(t *testing.T) {
	for api, streams := range map[fakellm.API][]slowStream{
		fakellm.OpenAI: {
			{chatDelta(`{"content":"hi"}`), comment},
			{"", "\n"},
			{"", data(`{"choices":[]}`)},
			{"", chatDelta(`{"role":"assistant","content":"","reasoning_content":""}`)},
			{"", chatDelta(`{"content":" "}`)},
			{chatDelta(`{"tool_calls":[{"index":0,"function":{"name":"read"}}]}`), chatDelta(`{"tool_calls":[{"index":0,"function":{"name":"read","arguments":""}}]}`)},
		},
		fakellm.Responses: {
			{"", comment},
			{"", data(`{"type":"response.in_progress"}`)},
			{itemEvent("added", "message"), data(`{"type":"response.output_text.delta","delta":""}`)},
			{itemEvent("added", "reasoning") + itemEvent("done", "reasoning"), data(`{"type":"keepalive"}`)},
		},
		fakellm.Anthropic: {
			{"", ping},
			{blockStart("text"), blockDelta(`{"text":""}`)},
			{blockStart("thinking") + data(`{"type":"content_block_stop"}`), ping},
			{blockStart("thinking"), ""},
		},
		fakellm.Ollama: {{"", `{"message":{"role":"assistant","content":""}}` + "\n"}},
	} {
		for _, stream := range streams {
			took, output := stream.follow(t, api)
			assert.Equal(t, idle, took, "%s: %q", api, stream)
			assert.True(t, output.Accepted)
		}
	}
}

func TestAllOutputIsProgressAndIsCountedOnce(t *testing.T) {
	for api, streams := range map[fakellm.API][]slowStream{
		fakellm.OpenAI: {
			{"", chatDelta(`{"content":"word "}`)},
			{chatDelta(`{"content":"<think>"}`), chatDelta(`{"content":"word "}`)},
			{"", chatDelta(`{"reasoning_content":"word ","reasoning":"word "}`)},
			{"", chatDelta(`{"reasoning_details":[{"type":"reasoning.text","text":"word "}]}`)},
			{"", chatDelta(`{"content":[{"type":"thinking","thinking":[{"type":"text","text":"word "}]}]}`)},
			{"", chatDelta(`{"tool_calls":[{"index":0,"function":{"name":"read","arguments":"word "}}]}`)},
		},
		fakellm.Responses: {
			{"", data(`{"type":"response.reasoning_summary_text.delta","delta":"word "}`)},
			{"", data(`{"type":"response.function_call_arguments.delta","delta":"word "}`)},
			{"", data(`{"type":"response.output_item.done","item":{"type":"message","content":[{"text":"word "}]}}`)},
			{"", data(`{"type":"response.output_text.delta","delta":"word "}`) +
				data(`{"type":"response.output_item.done","item":{"type":"message","content":[{"text":"word "}]}}`)},
		},
		fakellm.Anthropic: {
			{blockStart("thinking"), blockDelta(`{"thinking":"word "}`)},
			{blockStart("tool_use"), blockDelta(`{"partial_json":"word "}`)},
		},
		fakellm.Ollama: {
			{"", `{"message":{"thinking":"word "}}` + "\n"},
			{"", `{"message":{"content":" ","tool_calls":[{"function":{"name":"read","arguments":{}}}]}}` + "\n"},
		},
	} {
		for _, stream := range streams {
			took, output := stream.follow(t, api)
			assert.Equal(t, repeats*interval, took, "%s: %q", api, stream)
			assert.Equal(t, repeats, output.Least, "%s: %q", api, stream)
			assert.Zero(t, output.Hidden)
		}
	}
}

func TestKeepAlivesExtendHiddenWorkButNotForEver(t *testing.T) {
	for api, streams := range map[fakellm.API][]slowStream{
		fakellm.Anthropic: {{blockStart("thinking"), ping}, {blockStart("tool_use"), ping}},
		fakellm.Responses: {{itemEvent("added", "reasoning"), comment}},
	} {
		for _, stream := range streams {
			took, output := stream.follow(t, api)
			assert.Equal(t, 6*idle, took, "%s: %q", api, stream)
			assert.Positive(t, output.Hidden)
		}
	}
}

// hangUp is a transport whose server closes the connection without answering.
type hangUp struct{}

func (hangUp) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL.Path == "/api/show" {
		return (&canned{}).RoundTrip(req)
	}
	return nil, io.EOF
}

func TestOnlyARequestThatAServerTookOnIsAccepted(t *testing.T) {
	forAPIs(t, fakellm.APIs, func(t *testing.T, api fakellm.API) {
		overloaded := `{"type":"error","error":"Overloaded"}`
		if api != fakellm.Ollama {
			overloaded = data(overloaded)
		}
		for name, wire := range map[string]http.RoundTripper{
			"a rate limit":         &canned{status: http.StatusTooManyRequests},
			"an outage":            &canned{status: http.StatusServiceUnavailable},
			"a wrong key":          &canned{status: http.StatusUnauthorized},
			"a closed connection":  hangUp{},
			"a sign-in page":       &canned{status: http.StatusOK, header: http.Header{"Content-Type": {"text/html"}}},
			"an error in a stream": &canned{status: http.StatusOK, body: []byte(overloaded)},
			"accepted, then cut":   &canned{status: http.StatusOK},
		} {
			var m meter.Meter
			p := connect(api, settings{url: "http://127.0.0.1:1", client: &http.Client{Transport: wire}})
			_, err := p.Generate(meter.NewContext(t.Context(), &m), ask("go"), nil)
			assert.Error(t, err, name)
			assert.Equal(t, strings.HasPrefix(name, "accepted"), m.Read().Accepted, name)
		}
	})
}
