package schedule

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/graphs/dag"
	"github.com/belay/belay/internal/text/plainjson"
)

// Patch returns the merged patches of all the completed nodes, except those that
// were dropped because a join went ahead without them.
func (p *Progress) Patch() (graph.State, error) {
	return p.merge(func(i int) bool { return !p.nodes[i].dropped })
}

// merge applies, in topological order, the patches of the completed nodes for
// which include is true.
func (p *Progress) merge(include func(int) bool) (graph.State, error) {
	merged, writers := graph.State{}, map[string]int{}
	for _, i := range p.Order {
		n := &p.nodes[i]
		if n.Status != harness.NodeCompleted || !include(i) {
			continue
		}
		for _, key := range slices.Sorted(maps.Keys(n.Patch)) {
			if last, written := writers[key]; written && p.conflicts(last, i) {
				return nil, withReason(graph.ReasonMergeConflict, fmt.Errorf(
					"%s and %s both write %.80q, and neither comes before the other: order them, or set merge: declaration_order",
					p.nodes[last].ID, n.ID, key))
			}
			merged[key], writers[key] = n.Patch[key], i
		}
	}
	return merged, nil
}

// Failure reports whether a finished graph has failed, and returns the outcome of
// the node to blame. That is a node that halted the graph, or else the first
// failed node, or else the first blocked node. Its Gravity is that of the gravest failure.
func (p *Progress) Failure() (cause Outcome, failed bool) {
	if i := slices.IndexFunc(p.Order, func(i int) bool { return p.nodes[i].Halt }); i >= 0 {
		return p.nodes[p.Order[i]].Outcome, true
	}
	if !slices.ContainsFunc(p.Order, p.failsGraph) {
		return cause, false
	}
	// A failure is tolerated if all that it leads to is a settled join.
	tolerated := make([]bool, len(p.nodes))
	for _, i := range slices.Backward(p.Order) {
		tolerated[i] = len(p.After[i]) > 0 && !slices.ContainsFunc(p.After[i], func(next dag.Edge) bool {
			return p.body.Nodes[next.Node].Join != graph.Settled && !tolerated[next.Node]
		})
	}
	var gravity Gravity
	for _, status := range []harness.NodeStatus{harness.NodeFailed, harness.NodeBlocked} {
		for _, i := range p.Order {
			n := p.nodes[i]
			if n.Status != status || n.dropped || tolerated[i] {
				continue
			}
			if !failed {
				cause, failed = n.Outcome, true
			}
			gravity = Gravity{MayHaveApplied: gravity.MayHaveApplied || n.MayHaveApplied, Final: gravity.Final || n.Final}
		}
	}
	cause.Gravity = gravity
	return cause, failed
}

// Revise returns the progress of the revised graph g, with the starts and ends so
// far replayed on it. It fails if g changes or removes a node that has started or
// ended. The result's [Progress.News] leaves out the nodes that had already ended.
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
			return nil, withReason(graph.ReasonPlanInvalid, fmt.Errorf("%s is %s, so it can no longer change or go", n.ID, n.Status))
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

// sameJSON reports whether two nodes are equal, whatever the order of the keys in their arguments.
func sameJSON(a, b graph.Node) bool {
	var values [2]any
	for i, n := range []graph.Node{a, b} {
		encoded, err := json.Marshal(n)
		if err != nil || plainjson.Decode(encoded, &values[i]) != nil {
			return false
		}
	}
	return reflect.DeepEqual(values[0], values[1])
}
