package wire

// The activities of graphs, plans and teams, each with its input and result.
const (
	OpenGraph      = "belay.OpenGraph"    // struct{} → Opened
	AdvanceGraph   = "belay.AdvanceGraph" // Advance → NextNodes
	RunNode        = "belay.RunNode"      // the node's ID → harness.NodeStatus
	CloseGraph     = "belay.CloseGraph"   // struct{} → Text
	RunPass        = "belay.RunPass"      // the pass, from 1 → whether it ran
	WritePlan      = "belay.WritePlan"    // the attempt, from 1 → whether to try again
	ReadDelegation = "belay.ReadOrders"   // LeaderReply → Delegation
)

// SignalRevise changes a running plan. Its text is the revision, as JSON.
const SignalRevise = "revise"

// Revised stands for a request in the [WakeUp] that tells a run that its plan
// has changed.
const Revised = "(revised)"

// Opened is what a driver needs to know of its graph.
type Opened struct {
	// Planning says that a planner has still to write it, and Streaming that
	// nodes can start before the planner has finished.
	Planning  bool `json:"planning,omitempty"`
	Streaming bool `json:"streaming,omitempty"`
}

// Advance tells a graph which nodes' work has returned or been cancelled.
type Advance struct {
	Ended []string `json:"ended,omitempty"`
	// Hold asks that no node start.
	Hold bool `json:"hold,omitempty"`
}

// NextNodes is what a graph's driver does next.
type NextNodes struct {
	Start  []string `json:"start,omitempty"`
	Cancel []string `json:"cancel,omitempty"`
	Done   bool     `json:"done,omitempty"`
}

// LeaderReply is what the leader of a team said.
type LeaderReply struct {
	Text    Text     `json:"text"`
	Members []string `json:"members"`
}

// Delegation is a leader's reply as it was understood. One field is set.
type Delegation struct {
	Assignments []Assignment `json:"assignments,omitempty"`
	Answer      Text         `json:"answer,omitzero"`
	// Fault tells the leader what was wrong with it.
	Fault string `json:"fault,omitempty"`
}

// Assignment is a task for a member, by position.
type Assignment struct {
	Member int  `json:"member"`
	Task   Text `json:"task,omitzero"`
}
