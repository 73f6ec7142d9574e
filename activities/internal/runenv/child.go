package runenv

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/belay/belay/approvals"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/model"
)

// SubagentSpec returns the spec of a subagent, which has its parent's settings and a
// task of its own.
func (s *Setup) SubagentSpec(task harness.Task) (store.Spec, error) {
	if s.childDepth <= 0 {
		return store.Spec{}, errors.New("subagents cannot be nested any deeper")
	}
	spec := s.Spec.Inherited()
	spec.Input = model.NewMessage(model.User, task.Prompt).Parts
	if len(spec.Input) == 0 {
		return spec, errors.New("the subagent's prompt is empty")
	}
	spec.Subagent, spec.Inherits = true, task.Harness == ""
	spec.Harness, spec.Instructions, spec.Grants = cmp.Or(task.Harness, spec.Harness), task.Instructions, task.Grants
	spec.OwnWorktree = task.Worktree
	return spec, nil
}

// SubagentName returns the name of the child run that a tool call delegates to.
func SubagentName(callID string) string { return "task-" + callID }

// childPolicy is the policy of a child that has a harness of its own. The child's
// rules can ask or deny, but they can allow only what the parent would allow too.
type childPolicy struct{ parent, own []approvals.Policy }

// Decide implements [approvals.Policy].
func (p childPolicy) Decide(ctx context.Context, call approvals.Call) (approvals.Decision, error) {
	both := approvals.Decide(ctx, call, slices.Concat(p.parent, p.own)...)
	if both.Action != approvals.Allow {
		return both, nil
	}
	// The parent may have no rule for the call, and ask about it by default.
	return approvals.Decide(ctx, call, p.parent...), nil
}
