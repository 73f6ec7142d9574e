package trace

import "github.com/belay/belay/harness"

func (b *builder) node(e harness.Event, node harness.NodeReport) {
	s := b.step(e, NodeStep, node.ID)
	s.Name, s.Summary = line(node.ID), line(node.Kind)
	if e.Type == harness.NodeStarted {
		return
	}
	s.end(e.Time, stateIf(node.Status == harness.NodeCompleted))
	s.Outcome, s.Reason, s.Error = string(node.Status), line(node.Reason), excerpt(node.Error)
	if node.KeptFrom != "" {
		s.Summary = line(node.Kind + ", kept from " + node.KeptFrom)
	}
	if node.Status == harness.NodeSkipped || node.Status == harness.NodeBlocked {
		s.State = Skipped
	}
}
