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

// Revised is the name of the [WakeUp] that tells a run that its plan has changed.
const Revised = "(revised)"

// Opened is what a driver needs to know about its graph before it starts.
type Opened struct {
	// Planning is true if a planner still has to write the graph.
	Planning bool `json:"planning,omitempty"`
	// Streaming is true if nodes can start before the planner has finished.
	Streaming bool `json:"streaming,omitempty"`
}

// Advance asks which nodes to start next.
type Advance struct {
	// Ended lists the nodes whose steps have returned or been cancelled since the last
	// Advance.
	Ended []string `json:"ended,omitempty"`
	// Hold prevents any new node from starting.
	Hold bool `json:"hold,omitempty"`
}

// NextNodes answers an [Advance]: the nodes to start, the nodes to cancel, and whether
// the graph has finished.
type NextNodes struct {
	Start  []string `json:"start,omitempty"`
	Cancel []string `json:"cancel,omitempty"`
	Done   bool     `json:"done,omitempty"`
}

// LeaderReply is the unparsed reply of a team's leader, with the members that it may
// name.
type LeaderReply struct {
	Text    Text     `json:"text"`
	Members []string `json:"members"`
}

// Delegation is a parsed [LeaderReply]. Only one field is set.
type Delegation struct {
	Assignments []Assignment `json:"assignments,omitempty"`
	Answer      Text         `json:"answer,omitzero"`
	// Fault says why the reply was not valid, in words for the leader.
	Fault string `json:"fault,omitempty"`
}

// Assignment gives a task to a member. Member is an index into the team's members.
type Assignment struct {
	Member int  `json:"member"`
	Task   Text `json:"task,omitzero"`
}
