package schedule

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
)

// Patch returns the merged patches of all the nodes that have completed, less
// those that lost a join.
func (p *Progress) Patch() (graph.State, error) {
	return p.merge(func(i int) bool { return !p.nodes[i].dropped })
}

func (p *Progress) merge(counts func(int) bool) (graph.State, error) {
	merged, writers := graph.State{}, map[string]int{}
	for _, i := range p.Order {
		n := &p.nodes[i]
		if n.Status != harness.NodeCompleted || !counts(i) {
			continue
		}
		for _, key := range slices.Sorted(maps.Keys(n.Patch)) {
			if last, written := writers[key]; written && p.clash(last, i) {
				return nil, because(graph.ReasonMergeConflict, fmt.Errorf(
					"%s and %s both write %.80q, and neither comes before the other: order them, or set merge: declaration_order",
					p.nodes[last].ID, n.ID, key))
			}
			merged[key], writers[key] = n.Patch[key], i
		}
	}
	return merged, nil
}

// Failure returns the node for which a graph that is done has failed, if it has:
// one that halted it, or else the first that failed, or else the first blocked.
func (p *Progress) Failure() (cause Outcome, failed bool) {
	if i := slices.IndexFunc(p.Order, func(i int) bool { return p.nodes[i].Halt }); i >= 0 {
		return p.nodes[p.Order[i]].Outcome, true
	}
	if !slices.ContainsFunc(p.Order, p.failsGraph) {
		return cause, false
	}
	for _, status := range []harness.NodeStatus{harness.NodeFailed, harness.NodeBlocked} {
		for _, i := range p.Order {
			if n := p.nodes[i]; n.Status == status && !n.dropped {
				return n.Outcome, true
			}
		}
	}
	return cause, false
}

// Revise returns the progress of another graph, which must keep unchanged every
// node that has started or ended. Its news is what the change brings about.
func (p *Progress) Revise(g graph.Graph, at time.Time) (*Progress, error) {
	next, err := Begin(g)
	if err != nil {
		return nil, err
	}
	for i, n := range p.nodes {
		if n.Status == harness.NodePending {
			continue
		}
		if revised, _ := next.Node(n.ID); !sameJSON(revised, p.body.Nodes[i]) {
			return nil, because(graph.ReasonPlanInvalid, fmt.Errorf("%s is %s, so it can no longer change or go", n.ID, n.Status))
		}
		next.Start(n.ID)
	}
	for _, i := range p.finished {
		next.Finish(p.nodes[i].Outcome)
	}
	next.news.Ended = slices.DeleteFunc(next.news.Ended, func(report harness.NodeReport) bool {
		_, before := p.Node(report.ID)
		return before != "" && before != harness.NodePending
	})
	if p.halted {
		next.Halt(at)
	}
	return next, nil
}

func sameJSON(a, b graph.Node) bool {
	x, errX := json.Marshal(a)
	y, errY := json.Marshal(b)
	return errX == nil && errY == nil && bytes.Equal(x, y)
}
