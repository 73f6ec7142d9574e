package trace

import "github.com/belay/belay/harness"

const (
	nodeStarted  harness.EventType = "node.started"
	nodeFinished harness.EventType = "node.finished"
)

type nodeEvent struct {
	ID     string `json:"id"`
	Kind   string `json:"kind"`
	Status string `json:"status"`
	Reason string `json:"reason"`
	Error  string `json:"error"`
}

func (b *builder) node(e harness.Event, node nodeEvent) {
	s := b.step(e, NodeStep, node.ID)
	s.Name, s.Summary = line(node.ID), line(node.Kind)
	if e.Type == nodeStarted {
		return
	}
	s.end(e.Time, stateIf(node.Status == "completed"))
	s.Outcome, s.Reason, s.Error = node.Status, line(node.Reason), excerpt(node.Error)
	if node.Status == "skipped" || node.Status == "blocked" {
		s.State = Skipped
	}
}
