package ledger

import (
	"cmp"

	"github.com/belay/belay/budgets"
)

// Snapshot returns the ledger's state.
func (l *Ledger) Snapshot() budgets.Snapshot {
	var (
		tokens     int
		cost       budgets.Money
		heldCalls  = *cmp.Or(l.Limits.FinishingCalls, new(0)) - l.FinishingCalls
		heldTokens = *cmp.Or(l.Limits.FinishingTokens, new(0)) - l.FinishingTokens
	)
	for _, claim := range l.Reservations {
		tokens += claim.InputTokens + claim.OutputTokens
		cost += dearest(claim.Price, claim.InputTokens, claim.OutputTokens)
		if claim.Finishing {
			heldCalls--
			heldTokens -= claim.InputTokens + claim.OutputTokens
		}
	}
	return budgets.Snapshot{
		ModelCalls:        resource(l.Limits.ModelCalls, l.ModelCalls, len(l.Reservations), heldCalls),
		ToolCalls:         resource(l.Limits.ToolCalls, l.ToolCalls, 0, 0),
		Tokens:            resource(l.Limits.Tokens, l.Usage.Total(), tokens, heldTokens),
		Cost:              resource(l.Limits.Cost, l.Cost, cost, 0),
		Revisions:         resource(l.revisionLimit(), l.Revisions, 0, 0),
		UnknownUsageCalls: l.UnknownUsageCalls,
	}
}

func resource[T amount](limit *T, used, reserved, held T) budgets.Resource[T] {
	r := budgets.Resource[T]{Used: used, Reserved: reserved}
	if bound(limit) == infinite {
		return r
	}
	remaining := max(0, *limit-used-reserved)
	r.Limit, r.Remaining = new(*limit), &remaining
	r.FinishingReserved = min(max(held, 0), remaining)
	r.OrdinaryRemaining = new(remaining - r.FinishingReserved)
	return r
}

func available[T amount](r budgets.Resource[T], finishing bool) T {
	if finishing {
		return bound(r.Remaining)
	}
	return bound(r.OrdinaryRemaining)
}

// amount is a count or a sum of money.
type amount interface{ ~int | ~int64 }

// infinite stands for no limit, and leaves room to add to it.
const infinite = 1 << 62

func bound[T amount](limit *T) T {
	if limit == nil || *limit == budgets.Unlimited {
		return infinite
	}
	return *limit
}
