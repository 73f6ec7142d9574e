package trace

import "github.com/belay/belay/harness"

const (
	nodeStarted  harness.EventType = "node.started"
	nodeFinished harness.EventType = "node.finished"
)

type nodeEvent struct {
	ID     string `json:"id"`
	Status string `json:"status"`
	Error  string `json:"error"`
}

func (b *builder) node(e harness.Event, node nodeEvent) {
	s := b.step(e, NodeStep, node.ID)
	s.Name = node.ID
	if e.Type == nodeStarted {
		return
	}
	s.end(e.Time, stateIf(node.Error == ""))
	s.Outcome, s.Error = node.Status, excerpt(node.Error)
	if node.Status == string(Skipped) {
		s.State = Skipped
	}
}
