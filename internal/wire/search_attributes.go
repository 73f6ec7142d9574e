package wire

import (
	"github.com/belay/belay/internal/runid"
)

// The search attributes of a run, all of the type Keyword.
const (
	HarnessAttribute = "BelayHarness"
	TenantAttribute  = "BelayTenant"
	SessionAttribute = "BelaySession"
	StateAttribute   = "BelayState"
)

// AwaitingWorker is the one value of [StateAttribute] that is not a run's status.
const AwaitingWorker = "awaiting_worker"

// Index holds the values of search attributes that a run's key does not give.
type Index struct {
	Harness string `json:"harness"`
	Session string `json:"session"`
}

// Waiting is a run's wait for a person.
type Waiting struct {
	Run  runid.Key `json:"run"`
	Wait Wait      `json:"wait"`
	// Over says that the wait has ended.
	Over bool `json:"over,omitempty"`
	// Unanswered says that it ended by the input timeout, which cancels the tree.
	Unanswered bool `json:"unanswered,omitempty"`
}
