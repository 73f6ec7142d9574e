package binding

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/model"
)

// order sorts middleware so that every Before and After holds. Middleware that is
// not constrained keeps the order in which it was declared.
func order(all []harness.Middleware) ([]harness.Middleware, error) {
	for _, m := range all {
		for _, id := range slices.Concat(m.Before, m.After) {
			if !slices.ContainsFunc(all, func(other harness.Middleware) bool { return other.ID == id }) {
				return nil, fmt.Errorf("middleware %q refers to %q, which does not exist", m.ID, id)
			}
		}
	}
	var sorted []harness.Middleware
	for left := slices.Clone(all); len(left) > 0; {
		next := slices.IndexFunc(left, func(m harness.Middleware) bool {
			return !slices.ContainsFunc(left, func(other harness.Middleware) bool {
				return slices.Contains(m.After, other.ID) || slices.Contains(other.Before, m.ID)
			})
		})
		if next < 0 {
			var ids []string
			for _, m := range left {
				ids = append(ids, m.ID)
			}
			return nil, fmt.Errorf("the before and after of middleware %q form a cycle", ids)
		}
		sorted = append(sorted, left[next])
		left = slices.Delete(left, next, next+1)
	}
	return sorted, nil
}

// Rewrite passes a copy of a request through the middleware, and returns the result.
// Changes to anything but the instructions, messages and tools are ignored.
func (s *Set) Rewrite(ctx context.Context, req model.Request) (model.Request, error) {
	for _, m := range s.middleware {
		if m.Request == nil {
			continue
		}
		draft := req
		draft.Messages, draft.Tools = Copy(req.Messages), slices.Clone(req.Tools)
		for i := range draft.Tools {
			draft.Tools[i].Schema = slices.Clone(draft.Tools[i].Schema)
		}
		err := m.Request(ctx, &draft)
		if err == nil {
			err = s.check(req, draft)
		}
		if err != nil {
			return req, fmt.Errorf("middleware %q: %w", m.ID, err)
		}
		req.Instructions, req.Messages, req.Tools = draft.Instructions, draft.Messages, draft.Tools
	}
	return req, nil
}

// check reports a change to a request that middleware is not allowed to make.
func (s *Set) check(before, after model.Request) error {
	if !strings.Contains(after.Instructions, s.Instructions) {
		return errors.New("it dropped the host's instructions")
	}
	if len(after.Messages) == 0 {
		return errors.New("it left no message")
	}
	for _, tool := range after.Tools {
		if !slices.ContainsFunc(before.Tools, func(offered model.ToolSpec) bool { return offered.Name == tool.Name }) {
			return fmt.Errorf("it added the tool %q", tool.Name)
		}
	}
	return model.CheckPairs(after.Messages)
}

// RewritesRequests reports whether any middleware changes requests.
func (s *Set) RewritesRequests() bool {
	return slices.ContainsFunc(s.middleware, func(m harness.Middleware) bool { return m.Request != nil })
}

// FiltersOutput reports whether any middleware changes tool output.
func (s *Set) FiltersOutput() bool {
	return slices.ContainsFunc(s.middleware, func(m harness.Middleware) bool { return m.Output != nil })
}

// Filter passes a tool's output through the middleware.
func (s *Set) Filter(ctx context.Context, tool, text string) (string, error) {
	for _, m := range s.middleware {
		if m.Output == nil {
			continue
		}
		if err := recoverPanic(func() (err error) { text, err = m.Output(ctx, tool, text); return err }); err != nil {
			return "", fmt.Errorf("middleware %q: %w", m.ID, err)
		}
	}
	return text, nil
}

// Observe gives each observer its own copy of a message.
func (s *Set) Observe(ctx context.Context, message model.Message) {
	for _, m := range s.middleware {
		if m.Observe != nil {
			m.Observe(ctx, Copy([]model.Message{message})[0])
		}
	}
}

// Copy returns messages that share no memory with the originals.
func Copy(messages []model.Message) []model.Message {
	copies := slices.Clone(messages)
	for i := range copies {
		m := &copies[i]
		m.Parts, m.Calls, m.Continuation = slices.Clone(m.Parts), slices.Clone(m.Calls), slices.Clone(m.Continuation)
		for j := range m.Parts {
			m.Parts[j].Data = slices.Clone(m.Parts[j].Data)
		}
		for j := range m.Calls {
			m.Calls[j].Arguments = slices.Clone(m.Calls[j].Arguments)
		}
	}
	return copies
}
