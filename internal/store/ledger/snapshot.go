package ledger

import (
	"cmp"

	"github.com/belay/belay/budgets"
)

// Snapshot returns how much of each limit is used, reserved and remaining.
func (l *Ledger) Snapshot() budgets.Snapshot {
	var (
		reserved        = l.Reserved()
		finishingCalls  = *cmp.Or(l.Limits.FinishingCalls, new(0)) - l.FinishingCalls
		finishingTokens = *cmp.Or(l.Limits.FinishingTokens, new(0)) - l.FinishingTokens
	)
	for _, reservation := range l.Reservations {
		if reservation.Finishing {
			finishingCalls--
			finishingTokens -= reservation.InputTokens + reservation.OutputTokens
		}
	}
	return budgets.Snapshot{
		ModelCalls:        resource(l.Limits.ModelCalls, l.ModelCalls, len(l.Reservations), finishingCalls),
		ToolCalls:         resource(l.Limits.ToolCalls, l.ToolCalls, 0, 0),
		Tokens:            resource(l.Limits.Tokens, l.Usage.Total(), reserved.Tokens, finishingTokens),
		Cost:              resource(l.Limits.Cost, l.Cost, reserved.Cost, 0),
		Revisions:         resource(l.revisionLimit(), l.Revisions, 0, 0),
		UnknownUsageCalls: l.UnknownUsageCalls,
	}
}

// Reserved returns the most that the model calls in progress can use.
func (l *Ledger) Reserved() (total Amount) {
	for _, reservation := range l.Reservations {
		total.Tokens += reservation.InputTokens + reservation.OutputTokens
		total.Cost += maxCost(reservation.Price, reservation.InputTokens, reservation.OutputTokens)
	}
	return total
}

func resource[T amount](limit *T, used, reserved, forFinishing T) budgets.Resource[T] {
	r := budgets.Resource[T]{Used: used, Reserved: reserved}
	if limitOf(limit) == infinite {
		return r
	}
	remaining := max(0, *limit-used-reserved)
	r.Limit, r.Remaining = new(*limit), &remaining
	r.FinishingReserved = min(max(forFinishing, 0), remaining)
	r.OrdinaryRemaining = new(remaining - r.FinishingReserved)
	return r
}

func available[T amount](r budgets.Resource[T], finishing bool) T {
	if finishing {
		return limitOf(r.Remaining)
	}
	return limitOf(r.OrdinaryRemaining)
}

// amount is a count or a sum of money.
type amount interface{ ~int | ~int64 }

// infinite stands for no limit. It is small enough that adding to it does not overflow.
const infinite = 1 << 62

func limitOf[T amount](limit *T) T {
	if limit == nil || *limit == budgets.Unlimited {
		return infinite
	}
	return *limit
}
