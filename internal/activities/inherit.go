package activities

import (
	"context"
	"slices"

	"github.com/belay/belay/approvals"
)

// narrowed is the policy of a child that has a harness of its own. Its rules can
// ask or deny, but allow only what its parent would: not what that leaves to a
// default that asks.
type narrowed struct{ parent, own []approvals.Policy }

// Decide implements [approvals.Policy].
func (n narrowed) Decide(ctx context.Context, call approvals.Call) (approvals.Decision, error) {
	if both := approvals.Decide(ctx, call, slices.Concat(n.parent, n.own)...); both.Action != approvals.Allow {
		return both, nil
	}
	return approvals.Decide(ctx, call, n.parent...), nil
}
