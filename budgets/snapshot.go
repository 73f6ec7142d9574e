package budgets

// Snapshot is the state of a budget at one moment.
type Snapshot struct {
	ModelCalls Resource[int]   `json:"model_calls"`
	ToolCalls  Resource[int]   `json:"tool_calls"`
	Tokens     Resource[int]   `json:"tokens"`
	Cost       Resource[Money] `json:"cost"`
	Revisions  Resource[int]   `json:"revisions"`
	// UnknownUsageCalls counts the attempts at model calls that were charged an estimate,
	// because their provider did not report all their usage.
	UnknownUsageCalls int `json:"unknown_usage_calls"`
}

// Resource is the state of one limit in a [Snapshot]. Its pointer fields are nil
// if the resource is unlimited.
type Resource[T ~int | ~int64] struct {
	Limit    *T `json:"limit"`
	Used     T  `json:"used"`
	Reserved T  `json:"reserved"`
	// Remaining is Limit minus Used and Reserved, and is never negative.
	Remaining *T `json:"remaining"`
	// FinishingReserved is the part of Remaining that is set aside for a finishing
	// call (see [Limits.FinishingCalls]). OrdinaryRemaining is the rest, which other
	// calls can spend.
	FinishingReserved T  `json:"finishing_reserved"`
	OrdinaryRemaining *T `json:"ordinary_remaining"`
}
