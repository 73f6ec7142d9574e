package ollama_test

import (
	"encoding/json"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/testkit/testenv"
	"github.com/belay/belay/model"
	"github.com/belay/belay/model/ollama"
)

// realServer starts Ollama with one model, "tiny", whose weights are random.
func realServer(t *testing.T) *ollama.Provider {
	t.Helper()
	program, python := testenv.Program(t, "ollama"), testenv.Program(t, "python3")
	generator, home := testenv.Data(t, "tools", "tiny-gguf"), t.TempDir()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	address := listener.Addr().String()
	require.NoError(t, listener.Close())

	command := func(name string, args ...string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), name, args...)
		cmd.Env = []string{
			"PATH=" + os.Getenv("PATH"), "HOME=" + home,
			"OLLAMA_HOST=" + address, "OLLAMA_MODELS=" + filepath.Join(home, "models"), "OLLAMA_NO_CLOUD=1",
		}
		// An interrupt lets the server stop its runners.
		cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(os.Interrupt) }, 30*time.Second
		return cmd
	}
	server := command(program, "serve")
	require.NoError(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })

	p := ollama.New(ollama.Options{BaseURL: "http://" + address})
	require.Eventually(t, func() bool {
		_, err := p.Models(t.Context())
		return err == nil
	}, 2*time.Minute, 100*time.Millisecond)
	for _, cmd := range []*exec.Cmd{
		command(python, generator, home),
		command(program, "create", "tiny", "-f", filepath.Join(home, "Modelfile")),
	} {
		out, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", out)
	}
	return p
}

func TestARealServer(t *testing.T) {
	p := realServer(t)
	request := func(name, text string) model.Request {
		req := ask(name, text)
		req.ContextWindow, req.MaxOutputTokens = 2048, 8
		return req
	}

	t.Run("describes its model", func(t *testing.T) {
		names, err := p.Models(t.Context())
		require.NoError(t, err)
		assert.Equal(t, []string{"tiny:latest"}, names)
		can, err := p.Capabilities(t.Context(), "tiny")
		require.NoError(t, err)
		assert.Equal(t, model.Capabilities{ContextWindow: 32768, MaxContextWindow: 32768, Tools: true}, can)
	})
	t.Run("streams and reports usage", func(t *testing.T) {
		req := request("tiny", "hello")
		req.Effort = "high"
		req.Tools = []model.ToolSpec{{Name: "read", Schema: json.RawMessage(`{"type":"object","properties":{"any":true}}`)}}
		req.Messages = append(req.Messages,
			model.Message{Role: model.Assistant, Calls: []model.ToolCall{{ID: "abcdefghi", Name: "read", Arguments: json.RawMessage(`{"any":1}`)}}},
			model.Message{Role: model.Tool, CallID: "abcdefghi"})
		var pieces []string
		reply, err := p.Generate(t.Context(), req, func(piece string) { pieces = append(pieces, piece) })
		require.NoError(t, err)
		assert.Greater(t, len(pieces), 1)
		assert.Equal(t, strings.Join(pieces, ""), reply.Message.Text())
		assert.Equal(t, model.Length, reply.Stop)
		require.NotNil(t, reply.Usage)
		assert.Greater(t, reply.Usage.InputTokens, 100)
		assert.Equal(t, 8, reply.Usage.OutputTokens)
	})
	t.Run("refuses an overlong prompt", func(t *testing.T) {
		_, err := p.Generate(t.Context(), request("tiny", strings.Repeat("word ", 2000)), nil)
		var failure *model.Error
		require.ErrorAs(t, err, &failure)
		assert.Equal(t, model.Overflow, failure.Kind, failure.Message)
	})
	t.Run("lacks a model", func(t *testing.T) {
		_, err := p.Generate(t.Context(), request("absent", "hello"), nil)
		assert.Equal(t, &model.Error{Kind: model.Permanent, Cause: model.BadModel, Message: `model "absent" is not in Ollama: run "ollama pull absent"`}, err)
	})
}
