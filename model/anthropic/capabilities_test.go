package anthropic_test

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/model"
	"github.com/belay/belay/model/anthropic"
)

// olderModel describes only "old", which thinks on a budget. It answers a
// request with that request's thinking setting.
func olderModel(t *testing.T) (*anthropic.Provider, *atomic.Int32) {
	t.Helper()
	described := new(atomic.Int32)
	mux := http.NewServeMux()
	mux.HandleFunc("GET /v1/models/old", func(w http.ResponseWriter, _ *http.Request) {
		described.Add(1)
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"max_input_tokens":1000000,"max_tokens":64000,
			"capabilities":{"thinking":{"supported":true,"types":{"enabled":{"supported":true}}}}}`)
	})
	mux.HandleFunc("POST /v1/messages", func(w http.ResponseWriter, r *http.Request) {
		var body struct{ Thinking json.RawMessage }
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&body))
		text, err := json.Marshal(string(body.Thinking))
		assert.NoError(t, err)
		_, _ = io.WriteString(w, `data: {"type":"content_block_start","content_block":{"type":"text","text":`+string(text)+"}}\n\n"+`data: {"type":"message_stop"}`)
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return anthropic.New(anthropic.Options{BaseURL: server.URL}), described
}

func TestAModelIsDescribedOnceOrElseAssumedRecent(t *testing.T) {
	p, described := olderModel(t)
	for range 2 {
		can, err := p.Capabilities(t.Context(), "old")
		require.NoError(t, err)
		assert.Equal(t, model.Capabilities{ContextWindow: 200_000, MaxContextWindow: 1_000_000, MaxOutputTokens: 64_000, Tools: true, Thinking: true}, can)
	}
	assert.EqualValues(t, 1, described.Load())

	can, err := p.Capabilities(t.Context(), "unlisted")
	require.NoError(t, err)
	assert.Equal(t, model.Capabilities{ContextWindow: 200_000, Tools: true, Images: true, Thinking: true}, can)
}

func TestAThinkingBudgetIsSetOnlyWhereItIsValid(t *testing.T) {
	p, _ := olderModel(t)
	thinking := func(maxTokens int, messages ...model.Message) string {
		reply, err := p.Generate(t.Context(), model.Request{Model: "old", Effort: "high", MaxOutputTokens: maxTokens, Messages: messages}, nil)
		require.NoError(t, err)
		return reply.Message.Text()
	}
	task := model.NewMessage(model.User, "go")
	call := model.Message{Role: model.Assistant, Calls: []model.ToolCall{{ID: "abcdefghi", Name: "read"}}}
	assert.JSONEq(t, `{"type":"enabled","budget_tokens":4000}`, thinking(8000, task))
	assert.Empty(t, thinking(1000, task), "no room for the smallest budget")
	assert.Empty(t, thinking(8000, task, call, model.Message{Role: model.Tool, CallID: "abcdefghi"}), "the turn began without thinking")
}
