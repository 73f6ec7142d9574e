// Package support is an agent that refunds orders: small amounts by itself, large
// ones with approval, and none twice.
package support

import (
	"context"
	"fmt"

	"github.com/belay/belay/approvals"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
)

// Refund is the arguments of the refund tool.
type Refund struct {
	Order string `json:"order" jsonschema:"The order's ID."`
	Cents int    `json:"cents" jsonschema:"The amount to pay back."`
}

// Payments is a payment service that files each refund under a reference.
type Payments interface {
	Refund(ctx context.Context, reference string, refund Refund) (receipt string, err error)
	Find(ctx context.Context, reference string) (receipt string, found bool, err error)
}

// Harness returns the support agent.
func Harness(payments Payments) harness.Definition {
	return harness.Definition{
		ID:           "support",
		Instructions: "Help customers with their orders. Refund only what they ask for.",
		Abilities:    []harness.Ability{refundTool(payments)},
		Policies: []approvals.Policy{approvals.Rules{
			{Tool: "refund", When: "args.cents <= 5000", Action: approvals.Allow},
		}},
		Budgets: budgets.Limits{ModelCalls: new(12)},
	}
}

func refundTool(payments Payments) harness.Tool {
	refund := func(ctx context.Context, in Refund) (string, error) {
		receipt, err := payments.Refund(ctx, harness.CallFrom(ctx).Key, in)
		if err != nil { // The money may have left all the same.
			return "", fmt.Errorf("%w: %w", harness.ErrUncertain, err)
		}
		return receipt, nil
	}
	reconcile := func(ctx context.Context, _ Refund) (string, error) {
		receipt, found, err := payments.Find(ctx, harness.CallFrom(ctx).Key)
		if err == nil && !found {
			return "", harness.ErrNotApplied
		}
		return receipt, err
	}
	return harness.NewTool("refund", "Pay an order back, in whole or in part.", harness.Destructive,
		refund, harness.Reconcile(reconcile), harness.Range("cents", 1, 100_000))
}
