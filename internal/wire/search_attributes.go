package wire

// The search attributes of a run, all of the type Keyword.
const (
	HarnessAttribute = "BelayHarness"
	TenantAttribute  = "BelayTenant"
	SessionAttribute = "BelaySession"
	StateAttribute   = "BelayState"
)

// These are the values of [StateAttribute] that are not a run's status.
const (
	AwaitingWorker = "awaiting_worker"
	Paused         = "paused"
)

// Index holds the values of the search attributes that cannot be derived from a run's
// key.
type Index struct {
	Harness string `json:"harness"`
	Session string `json:"session"`
}
