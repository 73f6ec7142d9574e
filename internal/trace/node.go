package trace

import (
	"slices"

	"github.com/belay/belay/harness"
)

func (b *builder) node(e harness.Event, node harness.NodeReport) {
	s := b.step(e, NodeStep, node.ID)
	s.Name, s.Summary = line(node.ID), line(node.Kind)
	if e.Type == harness.NodeStarted {
		s.callID = node.CallID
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

// NodeRows returns what one node of a graph run did: its tool call, or the steps of its child run.
func NodeRows(run *Step, id string) []Row {
	at := slices.IndexFunc(run.Steps, func(s *Step) bool { return s.Kind == NodeStep && s.ID == id })
	if at < 0 {
		return nil
	}
	node := run.Steps[at]
	for _, s := range run.Steps[at:] {
		if s.Kind == ToolStep && s.ID == node.callID {
			return []Row{newRow(s, node, 0)}
		}
	}
	return Rows(node)
}
