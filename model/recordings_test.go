package model_test

import (
	"bytes"
	"encoding/json"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/testkit/fakellm"
	"github.com/belay/belay/internal/testkit/testenv"
	"github.com/belay/belay/model"
)

type recordedCall struct {
	Name      string
	Arguments json.RawMessage
}

type recordedResult struct {
	Status            int
	Text, Stop, Error string
	Calls             []recordedCall `json:"tool_calls"`
	CutOff            []string       `json:"cut_off_tool_calls"`
	Input             *int           `json:"input_tokens"`
	Output            int            `json:"output_tokens"`
	WithReasoning     int            `json:"output_tokens_with_reasoning"`
}

var recordedKinds = map[string]model.ErrorKind{
	"anthropic-error-401":         model.Permanent,
	"anthropic-error-400-context": model.Overflow,
	"azure-error-429":             model.Transient,
	"groq-error-midstream":        model.Mistake,
	"llamacpp-error-400-context":  model.Overflow,
	"mistral-error-401":           model.Permanent,
	"openai-error-400-context":    model.Overflow,
	"openrouter-error-midstream":  model.Permanent,
	"xai-error-400-auth":          model.Permanent,
}

var recordedAPIs = map[string]fakellm.API{
	"ollama": fakellm.Ollama, "openai-chat": fakellm.OpenAI, "openai-responses": fakellm.Responses, "anthropic": fakellm.Anthropic,
}

func TestRecordedRepliesGiveTheExpectedResultHoweverTheyAreSplit(t *testing.T) {
	wants, err := filepath.Glob(filepath.Join(testenv.Data(t, "recordings"), "*", "*.want.json"))
	require.NoError(t, err)
	require.Len(t, wants, 37)
	for _, path := range wants {
		stem, dir := strings.TrimSuffix(path, ".want.json"), filepath.Base(filepath.Dir(path))
		t.Run(dir+"/"+filepath.Base(stem), func(t *testing.T) {
			var want recordedResult
			data, err := os.ReadFile(path)
			require.NoError(t, err)
			require.NoError(t, json.Unmarshal(data, &want))
			wire := recording(t, stem)
			wire.status = want.Status
			for _, wire.maxRead = range []int{1, 7, 300, 1 << 20} {
				reply, streamed, err := generate(t, wire.provider(recordedAPIs[dir]), ask("go"))
				if want.Error != "" {
					assert.Contains(t, failure(t, err, recordedKinds[filepath.Base(stem)]).Message, want.Error)
					assert.Zero(t, reply.Message)
				} else {
					require.NoError(t, err)
					assert.Equal(t, want.Text, streamed)
					want.check(t, reply)
				}
				if want.Input == nil {
					assert.Nil(t, reply.Usage)
					continue
				}
				require.NotNil(t, reply.Usage)
				assert.Equal(t, *want.Input, reply.Usage.InputTokens)
				assert.Equal(t, max(want.Output, want.WithReasoning), reply.Usage.OutputTokens)
			}
			if want.Error == "" {
				// No prefix that stops short of the terminal marker is a reply.
				whole := bytes.TrimSpace(wire.body)
				for _, n := range []int{0, len(whole) / 3, len(whole) / 2, len(whole) - 2} {
					wire.body = whole[:n]
					_, _, err := generate(t, wire.provider(recordedAPIs[dir]), ask("go"))
					assert.Contains(t, failure(t, err, model.Transient).Message, "broke off its reply")
				}
			}
		})
	}
}

func (want recordedResult) check(t *testing.T, reply model.Reply) {
	t.Helper()
	assert.Equal(t, want.Text, reply.Message.Text())
	stop := model.Complete
	if want.Stop == "length" || strings.HasPrefix(want.Stop, "max_") {
		stop = model.Length
	}
	assert.Equal(t, stop, reply.Stop)
	require.Len(t, reply.Message.Calls, len(want.Calls)+len(want.CutOff))
	for i, call := range reply.Message.Calls {
		if i < len(want.Calls) {
			assert.Equal(t, want.Calls[i].Name, call.Name)
			assert.JSONEq(t, string(want.Calls[i].Arguments), string(call.Arguments))
			assert.Empty(t, call.Malformed)
		} else {
			assert.Equal(t, want.CutOff[i-len(want.Calls)], call.Name)
			assert.JSONEq(t, "{}", string(call.Arguments))
			assert.Contains(t, call.Malformed, "cut off")
		}
	}
}

func TestRecordedReasoningGoesBackWhole(t *testing.T) {
	for stem, marker := range map[string]string{
		"anthropic/anthropic-thinking-tool":     `"signature":"`,
		"anthropic/anthropic-redacted-thinking": `"data":"`,
		"openai-chat/openrouter-thinking-tool":  `"signature":"`,
		"openai-responses/openai-thinking-tool": `"encrypted_content":"`,
	} {
		t.Run(stem, func(t *testing.T) {
			wire := recording(t, filepath.Join(testenv.Data(t, "recordings"), stem))
			// The last copy before the final summary is the complete one.
			events, _, _ := strings.Cut(string(wire.body), "response.completed")
			opaque, _, _ := strings.Cut(events[strings.LastIndex(events, marker)+len(marker):], `"`)
			require.Greater(t, len(opaque), 100)

			provider, req := wire.provider(recordedAPIs[filepath.Dir(stem)]), ask("go")
			advance(t, provider, &req)
			advance(t, provider, &req)
			assert.Contains(t, string(wire.sent), marker+opaque+`"`)
			if strings.Contains(stem, "openrouter") {
				assert.Contains(t, string(wire.sent), `"text":"The user is asking for weather information in Florence, Italy. I have`)
			}
		})
	}
}

// canned is a transport that answers every chat request with the same bytes.
type canned struct {
	status  int
	header  http.Header
	body    []byte
	maxRead int
	sent    []byte
}

func recording(t *testing.T, stem string) *canned {
	t.Helper()
	for ext, contentType := range map[string]string{".sse": "text/event-stream", ".ndjson": "application/x-ndjson", ".json": "application/json"} {
		if body, err := os.ReadFile(stem + ext); err == nil {
			return &canned{status: http.StatusOK, header: http.Header{"Content-Type": {contentType}}, body: body}
		}
	}
	t.Fatalf("no recording at %s", stem)
	return nil
}

func (c *canned) provider(api fakellm.API) model.Provider {
	return connect(api, settings{url: "http://127.0.0.1:1", client: &http.Client{Transport: c}})
}

func (c *canned) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL.Path == "/api/show" {
		return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader("{}")), Request: req}, nil
	}
	var err error
	c.sent, err = io.ReadAll(req.Body)
	var body io.Reader = bytes.NewReader(c.body)
	if c.maxRead > 0 {
		body = splitReader{body, c.maxRead, rand.New(rand.NewPCG(1, uint64(c.maxRead)))}
	}
	return &http.Response{StatusCode: c.status, Header: c.header, Body: io.NopCloser(body), Request: req}, err
}

type splitReader struct {
	io.Reader
	most   int
	random *rand.Rand
}

func (r splitReader) Read(p []byte) (int, error) {
	return r.Reader.Read(p[:min(len(p), 1+r.random.IntN(r.most))])
}
