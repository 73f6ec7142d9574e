package ollama

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"

	"github.com/ollama/ollama/api"

	"github.com/belay/belay/internal/providers/transport"
	"github.com/belay/belay/model"
)

// Generate implements [model.Provider].
func (p *Provider) Generate(ctx context.Context, req model.Request, onText func(string)) (model.Reply, error) {
	d, err := p.describe(ctx, req.Model)
	if err != nil {
		return model.Reply{}, err
	}
	var chat *api.ChatRequest
	s := stream{text: transport.NewText(req.Tools, onText), onThinking: req.OnThinking}
	_, err = p.endpoint.Negotiate(ctx, req, &p.refusals, func(ctx context.Context, features *transport.Features) (err error) {
		if chat, err = chatRequest(req, d, features); err != nil {
			return err
		}
		s.watchdog = transport.WatchdogOf(ctx)
		err = p.client.Chat(ctx, chat, s.add)
		switch {
		case s.last.Done:
			return nil
		case err == nil:
			return transport.ErrCut
		default:
			return missingModel(req.Model, streamError(err))
		}
	})
	if err != nil {
		return model.Reply{}, err
	}
	return s.reply(chat)
}

// streamError interprets an error from the SDK, which returns plain text both for
// an error that the server sent and for a line that was cut short.
func streamError(err error) error {
	if _, ok := errors.AsType[net.Error](err); ok || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, bufio.ErrTooLong) {
		return err
	}
	if text := err.Error(); strings.HasPrefix(text, "{") && !json.Valid([]byte(text)) {
		return transport.ErrCut
	}
	return transport.ParseFailure([]byte(err.Error()))
}

type stream struct {
	watchdog   *transport.Watchdog
	text       *transport.Text
	thinking   transport.Pieces
	onThinking transport.Listener
	calls      []model.ToolCall
	last       api.ChatResponse
}

func (s *stream) add(line api.ChatResponse) error {
	s.last = line
	s.watchdog.Output(line.Message.Thinking + line.Message.Content)
	s.onThinking.Send(line.Message.Thinking)
	s.text.Write(line.Message.Content)
	s.thinking.Add(line.Message.Thinking)
	for _, call := range line.Message.ToolCalls {
		arguments := call.Function.Arguments.String()
		s.watchdog.Output(call.Function.Name + arguments)
		s.calls = append(s.calls, transport.NewCall(call.ID, call.Function.Name, arguments, false))
	}
	return nil
}

func (s *stream) reply(chat *api.ChatRequest) (model.Reply, error) {
	reply := model.Reply{Stop: model.Complete}
	if s.last.DoneReason == "length" {
		reply.Stop = model.Length
	}
	reply.Message = s.text.Finish(s.calls, reply.Stop)
	if m := s.last.Metrics; m.PromptEvalCount+m.EvalCount > 0 {
		reply.Usage = &model.Usage{InputTokens: m.PromptEvalCount, OutputTokens: m.EvalCount}
		if m.PromptEvalCachedCount != nil {
			reply.Usage.CacheReadTokens = *m.PromptEvalCachedCount
		}
		reply.Warnings = truncationWarning(chat, m.PromptEvalCount)
	}
	var err error
	if s.thinking.Len() > 0 {
		reply.Message.Continuation, err = json.Marshal(continuation{Thinking: s.thinking.String()})
	}
	return reply, err
}

// truncationWarning detects a server that ignored "truncate": false. The result is
// only a warning, because some versions leave cached tokens out of their count.
func truncationWarning(chat *api.ChatRequest, counted int) []string {
	const (
		implausibleBytesPerToken = 9
		smallestWindow           = 2048
	)
	size := 0
	for _, m := range chat.Messages {
		size += len(m.Content)
	}
	if counted == 0 || size <= smallestWindow*4 || size < counted*implausibleBytesPerToken {
		return nil
	}
	return []string{fmt.Sprintf("Ollama counted only %d tokens in a prompt of %d bytes, so it may have truncated the prompt: update Ollama, or lower --context-window", counted, size)}
}
