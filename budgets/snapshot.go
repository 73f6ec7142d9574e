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
