package modelcall

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"sync"

	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/activities/internal/window"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/binding"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/model"
)

// fit returns a request of at most room tokens, with the messages that the harness's context
// builder chooses.
func (b *conversationRequest) fit(ctx context.Context, room int) (model.Request, error) {
	contents, err := b.contents(ctx)
	if err != nil {
		return model.Request{}, err
	}
	run, builder := b.attempt.Run, b.env.Definition.Context.Builder
	if builder == nil {
		builder = harness.Summarize{}
	}
	s := &contextServices{request: b, bounds: boundsFor(b.env, run, b.model, room), contents: contents}
	_, s.trusted = builder.(harness.Summarize)

	messages, err := builder.Messages(ctx, harness.Conversation{
		Identity: run.Identity, RunID: run.Key.RunID(), Room: s.bounds.Tokens, Estimate: s.estimate,
		Reference: s.reference, History: s.history, Summarized: s.summarized, CallModel: s.callModel,
	})
	switch {
	case s.err != nil:
		// A wait or a retry must reach the workflow, even if the builder has swallowed it.
		return model.Request{}, s.err
	case err != nil:
		return model.Request{}, step.UserCodeError("the context builder", err)
	case !s.trusted:
		if messages, err = s.check(messages); err != nil {
			return model.Request{}, err
		}
	}
	return model.Request{
		Instructions: s.contents.Instructions, Tools: s.contents.Tools, Messages: messages,
		Round: run.Round, OutputSchema: outputSchema(b.env.Definition), CacheKey: cacheKey(run),
	}, nil
}

// contextServices implements the functions of a [harness.Conversation].
type contextServices struct {
	request *conversationRequest
	bounds  window.Bounds
	// trusted is set for Belay's own builder, whose messages need neither a copy nor a check.
	trusted bool

	mu       sync.Mutex
	contents window.Contents
	// err is the first error. Every later call returns it too.
	err error
}

func (s *contextServices) current() window.Contents {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.contents
}

func (s *contextServices) serve(f func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil {
		s.err = f()
	}
	return s.err
}

// requestWith returns a request with some messages and nothing else of the conversation.
func (s *contextServices) requestWith(messages []model.Message) model.Request {
	c := s.current()
	return window.Contents{Instructions: c.Instructions, Tools: c.Tools, Recent: messages}.Request()
}

func (s *contextServices) estimate(messages []model.Message) int {
	return s.bounds.Estimate(s.requestWith(messages))
}

func (s *contextServices) reference() []model.Message {
	bare := s.current().Merged()
	bare.Recent = nil
	return bare.Request().Messages
}

func (s *contextServices) history() []model.Message { return binding.Copy(s.current().Recent) }

func (s *contextServices) summarized(ctx context.Context) (messages []model.Message, err error) {
	b := s.request
	err = s.serve(func() (err error) {
		for {
			fits := s.bounds.Holds(s.contents)
			if !fits && len(s.contents.Turn.Updates) > 0 {
				if merged := s.contents.Merged(); s.bounds.Holds(merged) {
					s.contents, fits = merged, true
				}
			}
			n := 0
			if !fits || s.bounds.Threshold > 0 {
				n = s.bounds.ToSummarise(s.contents)
			}
			if fits && n == 0 {
				messages = s.contents.Request().Messages
				return nil
			}
			// This summarises at least one round or fails, so the loop ends.
			if err := compactOlder(ctx, b.env, b.attempt, b.model.Name, s.bounds, s.contents, n); err != nil {
				return err
			}
			if s.contents, err = b.contents(ctx); err != nil {
				return err
			}
		}
	})
	if !s.trusted {
		messages = binding.Copy(messages)
	}
	return messages, err
}

func (s *contextServices) callModel(ctx context.Context, role, instructions, text string) (reply model.Reply, err error) {
	env, a := s.request.env, s.request.attempt
	part := fmt.Sprintf("context/%x", sha256.Sum256(fmt.Appendf(nil, "%q %q %s", role, instructions, text)))
	// The record belongs to the run and not the step, since a builder asks again for each request.
	record := store.Record[model.Reply](part)
	err = s.serve(func() (err error) {
		if reply, err = record.Get(ctx, a.Store.Reader, a.Run.Key); !errors.Is(err, store.ErrNotFound) {
			return err
		}
		reply, err = CallOutsideConversation(ctx, env, a, Prompt{
			Part: part, Role: cmp.Or(role, harness.MainRole), Purpose: model.ForControl, Instructions: instructions, Text: text,
		})
		if err != nil {
			return err
		}
		return a.Update(ctx, func(tx *store.RunTx) error { return record.Put(ctx, tx.Tx, a.Run.Key, reply) })
	})
	return reply, err
}

// check returns a builder's messages in the form that providers take, if they are valid.
func (s *contextServices) check(messages []model.Message) ([]model.Message, error) {
	if err := checkMessages(messages); err != nil {
		return nil, step.UserCodeError("the context builder", err)
	}
	req := s.requestWith(messages)
	if tokens := s.bounds.Estimate(req); tokens > s.bounds.Tokens {
		return nil, step.Fail(harness.ReasonContextOverflow,
			"the context builder's request takes about %d tokens, and does not fit the room for %d tokens in %s", tokens, s.bounds.Tokens, s.request.model.Name)
	}
	return req.Messages, nil
}
