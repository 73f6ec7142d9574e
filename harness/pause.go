package harness

import "time"

// Pause says why a run is paused. A run pauses when it meets something that time or a
// person can mend, such as an outage or a bad key. It keeps the status [Running], holds
// no worker, and tries again from time to time.
type Pause struct {
	// Reason is a [model.Cause], [ReasonModelUnavailable], or one of the Pause constants.
	Reason string `json:"reason"`
	// Detail says what went wrong, and what would mend it.
	Detail string `json:"detail"`
	// RunID is the run that is paused, which may be a child.
	RunID string    `json:"run_id"`
	Since time.Time `json:"since"`
	// RetryAt is when the run will try again.
	RetryAt time.Time `json:"retry_at"`
}

// These are the reasons for a [Pause] that do not come from a model.
const (
	// PauseToolUnavailable means that an ability could not start, or that a tool could
	// not reach its service, such as an MCP server.
	PauseToolUnavailable = "tool_unavailable"
	// PauseQuota means that the run's tenant or user has reached a [budgets.Quota].
	PauseQuota = "quota"
	// PauseWorkerUnable means that the worker lacks something that the run needs, such
	// as its harness or its model's provider.
	PauseWorkerUnable = "worker_unable"
)
