package harness

import "time"

// The events of graphs, each with the type of its data.
const (
	NodeStarted  EventType = "node.started"  // [NodeReport]
	NodeFinished EventType = "node.finished" // [NodeReport]; a node that never ran has no start
	PlanRevised  EventType = "plan.revised"  // [PlanRevision]
)

// NodeStatus is where a node of a graph stands.
type NodeStatus string

// The statuses of a node. All but the first two are final.
const (
	NodePending   NodeStatus = "pending"
	NodeRunning   NodeStatus = "running"
	NodeCompleted NodeStatus = "completed"
	NodeSkipped   NodeStatus = "skipped" // its condition was false
	NodeFailed    NodeStatus = "failed"
	NodeBlocked   NodeStatus = "blocked" // something that it needs did not complete
	NodeCancelled NodeStatus = "cancelled"
)

// NodeReport says where a node stands. A node that is a run of its own has the
// ID of its graph's run, a slash and ID.
type NodeReport struct {
	ID     string     `json:"id"`
	Kind   string     `json:"kind"`
	Status NodeStatus `json:"status"`
	// Reason is a short code, and Error explains it.
	Reason     string    `json:"reason,omitempty"`
	Error      string    `json:"error,omitempty"`
	StartedAt  time.Time `json:"started_at,omitzero"`
	FinishedAt time.Time `json:"finished_at,omitzero"`
}

// PlanRevision says that a plan was accepted or changed.
type PlanRevision struct {
	// Version is the base of the next revision.
	Version int `json:"version"`
	// Steps holds the IDs of all the plan's steps.
	Steps []string `json:"steps"`
}
