package harness

import "time"

// These are the events of graphs. The comment beside each names the type of its data.
const (
	NodeStarted  EventType = "node.started"  // [NodeReport]
	NodeFinished EventType = "node.finished" // [NodeReport]. A node that never ran has no NodeStarted.
	PlanRevised  EventType = "plan.revised"  // [PlanRevision]
)

// NodeStatus is the state of one node of a graph.
type NodeStatus string

// These are the statuses of a node. All except NodePending and NodeRunning are final.
const (
	NodePending   NodeStatus = "pending"
	NodeRunning   NodeStatus = "running"
	NodeCompleted NodeStatus = "completed"
	NodeSkipped   NodeStatus = "skipped" // its condition was false
	NodeFailed    NodeStatus = "failed"
	NodeBlocked   NodeStatus = "blocked" // something that it needs did not complete
	NodeCancelled NodeStatus = "cancelled"
)

// NodeReport describes the state of a node. If the node runs as a child run, the
// child's ID is the ID of the graph's run, a slash, and the node's ID.
type NodeReport struct {
	ID     string     `json:"id"`
	Kind   string     `json:"kind"`
	Status NodeStatus `json:"status"`
	// Reason is a short code, and Error explains it.
	Reason     string    `json:"reason,omitempty"`
	Error      string    `json:"error,omitempty"`
	StartedAt  time.Time `json:"started_at,omitzero"`
	FinishedAt time.Time `json:"finished_at,omitzero"`
	// Retries counts the node's tries after the first. Each try has an event that starts the node.
	Retries int `json:"retries,omitempty"`
	// KeptFrom is set if the node did not run here, because an earlier run that this one
	// continues had done its work. It is the ID of that run's root.
	KeptFrom string `json:"kept_from,omitempty"`
	// CallID is set in the event that starts a tool node. It is the ID of the node's tool call.
	CallID string `json:"call_id,omitempty"`
}

// PlanRevision says that a plan was accepted or changed.
type PlanRevision struct {
	// Version is the plan's version, which the next revision must give as its base.
	Version int `json:"version"`
	// Steps holds the IDs of all the plan's steps.
	Steps []string `json:"steps"`
}
