package budgets

// Snapshot is the state of a budget at one moment.
type Snapshot struct {
	ModelCalls Resource[int]   `json:"model_calls"`
	ToolCalls  Resource[int]   `json:"tool_calls"`
	Tokens     Resource[int]   `json:"tokens"`
	Cost       Resource[Money] `json:"cost"`
	Revisions  Resource[int]   `json:"revisions"`
	// UnknownUsageCalls counts the calls that reported no usage and were
	// charged as reserved.
	UnknownUsageCalls int `json:"unknown_usage_calls"`
}

// Resource is one line of a [Snapshot]. The pointers are nil if it is unlimited.
type Resource[T ~int | ~int64] struct {
	Limit    *T `json:"limit"`
	Used     T  `json:"used"`
	Reserved T  `json:"reserved"`
	// Remaining is the limit less what is used and reserved, and at least zero.
	Remaining *T `json:"remaining"`
	// FinishingReserved is what is still held back for a finishing call, and
	// OrdinaryRemaining is what that leaves for all others.
	FinishingReserved T  `json:"finishing_reserved"`
	OrdinaryRemaining *T `json:"ordinary_remaining"`
}

// Snapshot returns the ledger's state.
func (l *Ledger) Snapshot() Snapshot {
	var (
		tokens     int
		cost       Money
		heldCalls  = valueOr(l.Limits.FinishingCalls, 0) - l.FinishingCalls
		heldTokens = valueOr(l.Limits.FinishingTokens, 0) - l.FinishingTokens
	)
	for _, claim := range l.Reservations {
		tokens += claim.InputTokens + claim.OutputTokens
		cost += claim.Price.ceiling(claim.InputTokens, claim.OutputTokens)
		if claim.Finishing {
			heldCalls--
			heldTokens -= claim.InputTokens + claim.OutputTokens
		}
	}
	return Snapshot{
		ModelCalls:        resource(l.Limits.ModelCalls, l.ModelCalls, len(l.Reservations), heldCalls),
		ToolCalls:         resource(l.Limits.ToolCalls, l.ToolCalls, 0, 0),
		Tokens:            resource(l.Limits.Tokens, l.Usage.Total(), tokens, heldTokens),
		Cost:              resource(l.Limits.Cost, l.Cost, cost, 0),
		Revisions:         resource(l.revisionLimit(), l.Revisions, 0, 0),
		UnknownUsageCalls: l.UnknownUsageCalls,
	}
}

func resource[T amount](limit *T, used, reserved, held T) Resource[T] {
	r := Resource[T]{Used: used, Reserved: reserved}
	if bound(limit) == infinite {
		return r
	}
	remaining := max(0, *limit-used-reserved)
	r.Limit, r.Remaining = new(*limit), &remaining
	r.FinishingReserved = min(max(held, 0), remaining)
	r.OrdinaryRemaining = new(remaining - r.FinishingReserved)
	return r
}

func (r Resource[T]) available(finishing bool) T {
	if finishing {
		return bound(r.Remaining)
	}
	return bound(r.OrdinaryRemaining)
}
