package schedule

import (
	"fmt"
	"slices"

	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
)

// Kept returns the outcomes that a graph takes over when it continues this one, in the
// order in which their nodes ended. Replaying them in that order gives every join the
// winners that it had before. next is the graph that continues, and changedKeys are the
// keys to which it gives another initial value.
//
// Every completed node is kept, and it is an error if next changes one, or anything that
// it built on. A skipped node did nothing, so it is kept only while it is unchanged.
func (p *Progress) Kept(next *Progress, changedKeys []string) ([]Outcome, error) {
	var kept []Outcome
	undecided := map[int]bool{} // the skipped nodes whose conditions will be tested again
	for _, i := range p.finished {
		outcome := p.nodes[i].Outcome
		if outcome.Status != harness.NodeCompleted && outcome.Status != harness.NodeSkipped {
			continue
		}
		switch change := p.changeTo(i, next, changedKeys, undecided); {
		case change == "":
			kept = append(kept, outcome)
		case outcome.Status == harness.NodeSkipped:
			undecided[i] = true
		default:
			return nil, &ChangeError{Node: outcome.ID, Change: change}
		}
	}
	return kept, nil
}

// changeTo describes how next changes node i, or returns "" if it does not.
func (p *Progress) changeTo(i int, next *Progress, changedKeys []string, undecided map[int]bool) string {
	before := p.body.Nodes[i]
	switch after, status := next.Node(before.ID); {
	case status == "":
		return "removes it"
	case !sameJSON(before, after):
		return "changes it"
	}
	for _, key := range changedKeys {
		if mayRead(before, key) {
			return fmt.Sprintf("changes %.80q in the state, which it may have read", key)
		}
	}
	for _, edge := range p.nodes[i].winners {
		if undecided[edge.Node] {
			return fmt.Sprintf("changes %s, which it waited for", p.nodes[edge.Node].ID)
		}
	}
	return ""
}

// mayRead reports whether a node, or one that is nested in it, can read a key of the state.
func mayRead(n graph.Node, key string) bool {
	body, nested := n.Body()
	if nested && n.Plan == nil && (n.Repeat == nil || n.Repeat.Build == "") {
		conditions := graph.Node{When: n.When, Set: map[string]string{}}
		if n.Repeat != nil {
			conditions.Set["while"] = n.Repeat.While
		} else if n.ForEach != nil {
			conditions.Set["items"] = n.ForEach.Items
		}
		return mayRead(conditions, key) || slices.ContainsFunc(body.Nodes, func(inner graph.Node) bool { return mayRead(inner, key) })
	}
	keys, all := keysRead(n)
	return all || slices.Contains(keys, key)
}

// ChangeError says that a graph cannot continue another, because it changes a node that
// has finished.
type ChangeError struct {
	// Node is the node's path, and Change says what the new graph does to it.
	Node, Change string
}

func (e *ChangeError) Error() string {
	return fmt.Sprintf("node %s has finished, and the new graph %s", e.Node, e.Change)
}

// Replay ends nodes with the outcomes that [Progress.Kept] returned.
func (p *Progress) Replay(kept []Outcome) {
	// All of them start first, because a join cancels a loser that has not started.
	for _, outcome := range kept {
		p.Start(outcome.ID)
	}
	for _, outcome := range kept {
		p.Finish(outcome)
	}
}
