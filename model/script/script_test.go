package script_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/model"
	"github.com/belay/belay/model/script"
)

const full = `
context_window: 4000
replies:
  - repeat: 1000
    tool_calls:
      - {name: read_file, arguments: {path: "a&b-{{round}}", start_line: "{{round}}"}}
  - text: All done now.
    delay: 1ms
    usage: {input_tokens: 7, output_tokens: 3}
  - error: {kind: overflow, message: too long}
conversations:
  - when: review
    replies: [{text: Reviewed.}, {text: Slow reply., delay: 1h}]
control:
  - {when: plan, text: A plan.}
  - {text: Accepted.}
finishing: {text: Out of budget.}
`

func write(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "script.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func request(path string, purpose model.Purpose, round int, task string) model.Request {
	return model.Request{Model: path, Purpose: purpose, Round: round, Messages: []model.Message{model.NewMessage(model.User, task)}}
}

func TestTheRequestAloneChoosesTheReply(t *testing.T) {
	p := script.New(script.Options{})
	for _, text := range []string{full, "\ufeff" + strings.ReplaceAll(full, "\n", "\r\n")} {
		path := write(t, text)
		for want, req := range map[string]model.Request{
			"All done now.":                   request(path, model.ForAgent, 1000, "go"),
			"Reviewed.":                       request(path, model.ForAgent, 0, "please review it"),
			"A plan.":                         request(path, model.ForControl, 0, "make a plan"),
			"Accepted.":                       request(path, model.ForControl, 0, "judge"),
			"Out of budget.":                  request(path, model.ForFinishing, 3, "go"),
			"Earlier rounds were summarised.": request(path, model.ForSummary, 3, "go"),
		} {
			for range 2 {
				reply, err := p.Generate(t.Context(), req, nil)
				require.NoError(t, err)
				assert.Equal(t, want, reply.Message.Text())
			}
		}
		can, err := p.Capabilities(t.Context(), path)
		require.NoError(t, err)
		assert.Equal(t, 4000, can.ContextWindow)
	}
}

func TestRepeatedCallsVaryByRound(t *testing.T) {
	reply, err := script.New(script.Options{}).Generate(t.Context(), request(write(t, full), model.ForAgent, 999, "go"), nil)
	require.NoError(t, err)
	assert.Equal(t, `{"path":"a&b-1000","start_line":1000}`, string(reply.Message.Calls[0].Arguments))
	assert.Positive(t, reply.Usage.InputTokens)
	assert.Positive(t, reply.Usage.OutputTokens)
}

func TestTextStreamsAndADelayCanBeCancelled(t *testing.T) {
	p, path := script.New(script.Options{}), write(t, full)
	var pieces []string
	reply, err := p.Generate(t.Context(), request(path, model.ForAgent, 1000, "go"), func(s string) { pieces = append(pieces, s) })
	require.NoError(t, err)
	assert.Equal(t, []string{"All ", "done ", "now."}, pieces)
	assert.Equal(t, &model.Usage{InputTokens: 7, OutputTokens: 3}, reply.Usage)

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err = p.Generate(ctx, request(path, model.ForAgent, 1, "review"), func(string) { cancel() })
	assert.ErrorIs(t, err, context.Canceled)
}

func TestAScriptCanFailAndCanRunOut(t *testing.T) {
	p, path := script.New(script.Options{}), write(t, full)
	_, err := p.Generate(t.Context(), request(path, model.ForAgent, 1001, "go"), nil)
	assert.Equal(t, &model.Error{Kind: model.Overflow, Message: "too long"}, err)

	_, err = p.Generate(t.Context(), request(path, model.ForAgent, 1002, "go"), nil)
	var failure *model.Error
	require.ErrorAs(t, err, &failure)
	assert.Equal(t, model.Permanent, failure.Kind)
	assert.Contains(t, failure.Message, "needs reply 1003, but there are only 1002")
}

func TestAFaultyFileIsNamedWithItsFault(t *testing.T) {
	p := script.New(script.Options{})
	for text, want := range map[string]string{
		"replies:\n  - txt: hi":                      "txt",
		"replies: [{delay: soon}]":                   "delay",
		"replies: [{}, {repeat: -1}]":                "replies[1]",
		"replies: [{tool_calls: [{arguments: {}}]}]": "name",
		"replies: [{error: {kind: odd}}]":            "odd",
		"replies: [{when: x}]":                       "when",
		"conversations: [{replies: []}]":             "when",
	} {
		path := write(t, text)
		_, err := p.Capabilities(t.Context(), path)
		require.ErrorContains(t, err, path)
		assert.Contains(t, strings.ReplaceAll(err.Error(), path, ""), want)
	}
	_, err := p.Capabilities(t.Context(), filepath.Join(t.TempDir(), "absent.yaml"))
	assert.ErrorContains(t, err, "absent.yaml")
}

func TestAChangedFileIsReadAgain(t *testing.T) {
	p, path := script.New(script.Options{}), write(t, "")
	for _, text := range []string{"one", "another"} {
		require.NoError(t, os.WriteFile(path, []byte("replies: [{text: "+text+"}]"), 0o600))
		reply, err := p.Generate(t.Context(), request(path, model.ForAgent, 0, "go"), nil)
		require.NoError(t, err)
		assert.Equal(t, text, reply.Message.Text())
	}
}

func ExampleNew() {
	p := script.New(script.Options{Script: &script.Script{Replies: []script.Reply{
		{ToolCalls: []script.Call{{Name: "lookup", Arguments: map[string]any{"id": "42"}}}},
		{Text: "Order 42 has shipped."},
	}}})
	reply, err := p.Generate(context.Background(), model.Request{Purpose: model.ForAgent, Round: 1}, nil)
	fmt.Println(reply.Message.Text(), err)
	// Output: Order 42 has shipped. <nil>
}
