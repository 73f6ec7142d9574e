package acp

import (
	"context"
	"time"

	protocol "github.com/coder/acp-go-sdk"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/conversation"
	"github.com/belay/belay/internal/cli/exit"
	"github.com/belay/belay/internal/cli/launch"
	"github.com/belay/belay/internal/cli/terminal"
)

// prompt hands a message to the agent, and waits until the run ends or asks a question.
func (s *session) prompt(ctx context.Context, blocks []protocol.ContentBlock) (protocol.StopReason, error) {
	message, err := readMessage(blocks)
	if err != nil {
		return "", exit.Usage(err)
	}
	s.feed.releaseNotes()
	waiting, supersede := context.WithCancel(s.ctx)
	defer supersede()

	s.mu.Lock()
	s.supersede()
	s.supersede = supersede
	t, err := s.handOver(ctx, message)
	s.mu.Unlock()
	switch {
	case t == nil && ctx.Err() != nil:
		return protocol.StopReasonCancelled, nil
	case t == nil:
		return protocol.StopReasonEndTurn, err
	}

	t.requests.offer()
	select {
	case <-t.done:
		if ctx.Err() == nil {
			return t.stopReason()
		}
	case <-t.requests.questionAsked():
		return protocol.StopReasonEndTurn, nil
	case <-ctx.Done():
		// The run's last updates must come before the response.
		select {
		case <-t.done:
		case <-waiting.Done():
		case <-time.After(app.CancelTimeout):
		}
	}
	return protocol.StopReasonCancelled, nil
}

// handOver runs a command, answers a question, steers the run or starts one. It returns the turn
// to wait for, or nil if there is nothing more to do. The caller must hold mu.
func (s *session) handOver(ctx context.Context, message message) (*turn, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	t, err := s.joinableTurn(ctx)
	if err != nil {
		return nil, err
	}
	var going *belay.Run
	if t != nil {
		going = t.run
	}
	outcome, err := s.conversation.Interpret(ctx, message.text, going)
	if err == nil && outcome.Choose != nil {
		err = s.conversation.PrintChoices(ctx, outcome.Choose)
	}
	switch {
	case err != nil:
		s.app.Screen.Error(err)
		return t, nil
	case outcome.Started != nil:
		s.start(outcome.Started)
		return s.turn, nil
	case outcome.Message == "" && message.text != "":
		return t, nil // This prompt has replaced any earlier one, so it waits for the run instead.
	}

	if t != nil {
		input, err := s.inputFor(ctx, t, outcome.Message, message.files)
		if err != nil {
			return nil, err
		}
		sent := conversation.Sent{Input: input, Err: input.Send(ctx, t.run)}
		if sent.Err == nil {
			t.requests.markAnswered(input.RequestID)
			return t, nil
		} else if !sent.CameTooLate() {
			return nil, sent.Err
		}
		<-t.done
	}
	run, err := s.conversation.Send(ctx, outcome.Message, message.files...)
	if err != nil {
		return nil, err
	}
	s.start(run)
	return s.turn, nil
}

// joinableTurn returns the turn whose run can take a message, or nil if a new run must. That may be
// a run that another program has started in the session. The caller must hold mu.
func (s *session) joinableTurn(ctx context.Context) (*turn, error) {
	if t := s.going(); t != nil && !t.cancelled {
		return t, nil
	} else if t != nil {
		select {
		case <-t.done:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	history, err := s.conversation.History(ctx, 1)
	if err != nil || len(history.Runs) == 0 {
		return nil, err
	}
	last := history.Runs[len(history.Runs)-1]
	if last.Info.Result != nil {
		return nil, nil
	}
	s.feed.say("A run that was started elsewhere is going in this session: " + terminal.OneLine(last.Info.Title))
	s.start(last.Run)
	return s.turn, nil
}

// inputFor returns a message as the answer to the run's question or, if it has none, as steering.
func (s *session) inputFor(ctx context.Context, t *turn, text string, files []launch.Attachment) (conversation.Input, error) {
	if question, isAsked := t.requests.question(); isAsked {
		if len(files) > 0 {
			return conversation.Input{}, exit.Usagef("the answer to a question can only be text: send the files afterwards")
		}
		answer, _ := conversation.Answer(question, text) // Any text answers a question.
		return answer, nil
	}
	client, err := s.app.OpenOwnRuns(ctx)
	if err != nil {
		return conversation.Input{}, err
	}
	parts, err := launch.Upload(ctx, client, string(s.id), files)
	return conversation.Steering(text, belay.WithAttachments(parts...)), err
}
