// Package support shows a tool whose effect must never be repeated. Its agent refunds
// orders: it pays small amounts by itself, asks for approval for large ones, and never
// pays a refund twice, even after a crash.
package support

import (
	"context"
	"fmt"

	"github.com/belay/belay/approvals"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
)

// Refund holds the arguments of the refund tool.
type Refund struct {
	Order string `json:"order" jsonschema:"The order's ID."`
	Cents int    `json:"cents" jsonschema:"The amount to pay back."`
}

// Payments is a payment service that records each refund under a reference chosen by
// the caller, so that the caller can look the refund up later.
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

// refundTool uses the call's key, which is the same on every attempt, as the payment's
// reference. After a crash or an uncertain result, Belay calls reconcile to look that
// reference up, and so learns whether the refund was paid.
func refundTool(payments Payments) harness.Tool {
	refund := func(ctx context.Context, in Refund) (string, error) {
		receipt, err := payments.Refund(ctx, harness.CallFrom(ctx).Key, in)
		if err != nil { // The refund may have been paid despite the error.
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
