// Package schedule holds the rules for running a graph: which nodes may start,
// what state each one sees, and how their patches are merged. It does no I/O.
// Start at [Progress].
package schedule

import (
	"cmp"
	"fmt"
	"math/big"
	"time"

	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/graphs/dag"
)

// Outcome is how a node ended.
type Outcome struct {
	harness.NodeReport
	// Patch is what the node wrote. It is used only if the node completed.
	Patch graph.State `json:"-"`
	// Halt ends the whole graph, regardless of its joins and its OnFailure setting.
	Halt bool `json:"halt,omitempty"`
	Gravity
}

// Gravity limits what the nodes that enclose a failed node may do about its failure.
type Gravity struct {
	// MayHaveApplied rules out a retry, and Final rules out allow_failure too.
	MayHaveApplied bool `json:"may_have_applied,omitempty"`
	Final          bool `json:"final,omitempty"`
}

// Progress tracks one run of a graph. The caller repeats these steps until
// [Progress.Done]:
//
//  1. Start the nodes that [Progress.Ready] returns, and call [Progress.Start] for
//     each.
//  2. When a node ends, call [Progress.Finish].
//  3. Cancel the nodes that [Progress.News] lists.
//
// When a node ends, each of its successors updates its join. The successor may
// then become ready, or end without running, which updates its own successors in
// turn. Over the whole run, each edge is visited once in this way.
//
// A join of "any" or N can be met while some predecessors are unfinished. Those
// that met it are its winners, and the others its losers. A loser that no other
// successor needs is dropped: it is cancelled, its patch is ignored, and it stops
// needing its own predecessors.
//
// A Progress is not safe for concurrent use.
type Progress struct {
	body graph.Graph
	// sequence is set for the body of a sequence node, in which a skipped node passes
	// data on instead of blocking its successor.
	sequence bool
	*dag.Shape
	nodes []nodeProgress
	// queue holds the nodes whose joins are met, in the order in which that happened.
	// finished holds the nodes that have ended, in order.
	queue, finished []int
	running         int
	halted          bool
	news            News

	// writers holds, for each key, the completed nodes that wrote it, in topological
	// order. contested holds the keys for which two writers conflict.
	writers   map[string][]int
	contested map[string]bool
}

// nodeProgress is the state of one node in a Progress.
type nodeProgress struct {
	Outcome
	// met counts the ended predecessors that count towards the node's join, and lost
	// counts those that do not.
	met, lost int
	// winners holds the edges from the predecessors that are counted in met.
	winners []dag.Edge
	// sources is a bit set of the node's data ancestors, following only the edges in
	// winners.
	sources big.Int
	// neededBy counts the successors that still need the node. dropped is set when the
	// count falls to zero. A node that has no successors is never dropped.
	neededBy int
	dropped  bool
	// released holds the predecessors that this node no longer needs.
	released map[int]bool
}

// News lists the changes in a [Progress] that its caller must act on.
type News struct {
	// Ended holds the nodes that have ended, including those that ended without
	// running.
	Ended []harness.NodeReport
	// Cancel holds the running nodes that are no longer needed. The caller must cancel
	// each one, and still report its end to [Progress.Finish].
	Cancel []string
}

// BeginWithin is like [Begin], for the graph that is nested in a node. For a
// repeat it begins an empty graph, because each pass runs as a separate graph. For a
// for_each it begins a graph with one node for each of that many items.
func BeginWithin(n graph.Node, items int) (*Progress, error) {
	if n.Repeat != nil {
		return Begin(graph.Graph{})
	} else if n.ForEach != nil {
		return beginItems(*n.ForEach, items)
	}
	body, _ := n.Body()
	p, err := Begin(body)
	if err == nil {
		p.sequence = n.Sequence != nil
	}
	return p, err
}

// Begin returns the progress of a graph before any node has started.
func Begin(g graph.Graph) (*Progress, error) {
	var nodes []dag.Node
	for _, n := range g.Nodes {
		nodes = append(nodes, dag.Node{ID: n.ID, InputsFrom: n.InputsFrom, DependsOn: n.DependsOn})
	}
	s, err := dag.New(nodes)
	if err != nil {
		return nil, withReason(graph.ReasonInvalid, err)
	}
	p := &Progress{body: g.WithDefaults(), Shape: s, nodes: make([]nodeProgress, len(g.Nodes)), writers: map[string][]int{}, contested: map[string]bool{}}
	for i, n := range g.Nodes {
		p.nodes[i].NodeReport = harness.NodeReport{ID: n.ID, Kind: n.Kind(), Status: harness.NodePending}
		p.nodes[i].neededBy = len(s.After[i])
		if len(s.Before[i]) == 0 {
			p.queue = append(p.queue, i)
		}
	}
	return p, nil
}

// Node returns a node's definition and status. The status is empty if there is no
// such node.
func (p *Progress) Node(id string) (graph.Node, harness.NodeStatus) {
	i, ok := p.Index[id]
	if !ok {
		return graph.Node{}, ""
	}
	return p.body.Nodes[i], p.nodes[i].Status
}

// Ready returns the nodes that may start now without exceeding the graph's
// MaxConcurrency.
func (p *Progress) Ready() (ids []string) {
	for len(p.queue) > 0 && p.nodes[p.queue[0]].Status != harness.NodePending {
		p.queue = p.queue[1:]
	}
	for _, i := range p.queue {
		if p.running+len(ids) >= p.body.MaxConcurrency {
			break
		}
		if p.nodes[i].Status == harness.NodePending {
			ids = append(ids, p.nodes[i].ID)
		}
	}
	return ids
}

// Running returns how many nodes have started and not ended.
func (p *Progress) Running() int { return p.running }

// Start marks a node that is ready as running.
func (p *Progress) Start(id string) {
	p.nodes[p.Index[id]].Status = harness.NodeRunning
	p.running++
}

// Finish records the end of a running node, and updates the nodes that depend on
// it. It ignores a node that is not running.
func (p *Progress) Finish(outcome Outcome) {
	i, ok := p.Index[outcome.ID]
	if !ok || p.nodes[i].Status != harness.NodeRunning {
		return
	}
	p.running--
	next := len(p.finished)
	p.end(i, outcome)
	// This happens only to a node that is taken over from an earlier run, in which its
	// other predecessors had failed.
	if n := &p.nodes[i]; p.body.Nodes[i].Join == graph.Settled && n.met+n.lost < len(p.Before[i]) {
		p.releaseLosers(i, outcome.FinishedAt)
	}
	for ; next < len(p.finished); next++ {
		p.notifySuccessors(p.finished[next], outcome.FinishedAt)
	}
}

// Done reports whether every node has ended.
func (p *Progress) Done() bool { return len(p.finished) == len(p.nodes) }

// News returns what has changed since it was last called.
func (p *Progress) News() News {
	news := p.news
	p.news = News{}
	return news
}

// Reports returns the status of every node, in the order of declaration.
func (p *Progress) Reports() []harness.NodeReport {
	reports := make([]harness.NodeReport, len(p.nodes))
	for i := range p.nodes {
		reports[i] = p.report(i)
	}
	return reports
}

func (p *Progress) report(i int) harness.NodeReport {
	n := p.nodes[i]
	if n.dropped && (n.Status == harness.NodeCompleted || n.Status == harness.NodeCancelled) {
		n.Reason, n.Error = graph.ReasonJoinLost, "a join went ahead without it"
	}
	return n.NodeReport
}

// Halt ends the nodes that have not started, and adds the running ones to
// [News.Cancel].
func (p *Progress) Halt(at time.Time) {
	if p.halted {
		return
	}
	p.halted = true
	for _, i := range p.Order {
		p.cancel(i, at)
	}
}

func (p *Progress) cancel(i int, at time.Time) {
	if p.nodes[i].Status == harness.NodeRunning {
		p.news.Cancel = append(p.news.Cancel, p.nodes[i].ID)
	}
	p.endPending(i, harness.NodeCancelled, harness.ReasonCancelled, "the graph ended first", at)
}

// endPending ends a node with the given status, if the node has not started.
func (p *Progress) endPending(i int, status harness.NodeStatus, reason, message string, at time.Time) {
	if p.nodes[i].Status == harness.NodePending {
		p.end(i, Outcome{NodeReport: harness.NodeReport{Status: status, Reason: reason, Error: message, FinishedAt: at}})
	}
}

func (p *Progress) end(i int, outcome Outcome) {
	outcome.ID, outcome.Kind = p.nodes[i].ID, p.nodes[i].Kind
	p.nodes[i].Outcome = outcome
	if outcome.Status == harness.NodeCompleted {
		p.indexWrites(i)
	}
	p.finished = append(p.finished, i)
	p.news.Ended = append(p.news.Ended, p.report(i))
}

// notifySuccessors updates the joins that wait for a node that has ended, and
// halts the graph if that end requires it.
func (p *Progress) notifySuccessors(i int, at time.Time) {
	for _, next := range p.After[i] {
		p.updateJoin(dag.Edge{Node: i, Data: next.Data}, next.Node, at)
	}
	if p.nodes[i].Halt || p.body.OnFailure == graph.Stop && p.failsGraph(i) {
		p.Halt(at)
	}
}

// failsGraph reports whether a node's end makes the whole graph fail. Only nodes
// without successors matter, because any other failure is either tolerated by a
// join or passed on until it reaches such a node.
func (p *Progress) failsGraph(i int) bool {
	return len(p.After[i]) == 0 && (p.nodes[i].Status == harness.NodeFailed || p.nodes[i].Status == harness.NodeBlocked)
}

// updateJoin counts the end of one predecessor towards the join of the node to. It
// queues that node if the join is met, and ends it if the join can no longer be
// met.
func (p *Progress) updateJoin(from dag.Edge, to int, at time.Time) {
	n, join, predecessor := &p.nodes[to], p.body.Nodes[to].Join, &p.nodes[from.Node]
	needed := cmp.Or(int(join), len(p.Before[to]))
	skipMeets := join == graph.All && (!from.Data || p.sequence)
	switch {
	case n.met == needed, n.released[from.Node] && join == graph.Settled:
	case join == graph.Settled:
		if predecessor.Status == harness.NodeCompleted {
			p.addWinner(from, to)
		} else {
			n.lost++
		}
		if n.met+n.lost == len(p.Before[to]) {
			p.queue = append(p.queue, to)
		}
	case predecessor.Status == harness.NodeCompleted, predecessor.Status == harness.NodeSkipped && skipMeets:
		p.addWinner(from, to)
		if n.met == needed {
			p.queue = append(p.queue, to)
			p.releaseLosers(to, at)
		}
	case join == graph.All:
		p.endPending(to, harness.NodeBlocked, graph.ReasonBlocked, fmt.Sprintf("it needs %s, whose status is %s", predecessor.ID, predecessor.Status), at)
	default:
		n.lost++
		if len(p.Before[to])-n.lost < needed {
			p.endPending(to, harness.NodeFailed, graph.ReasonJoinUnmet,
				fmt.Sprintf("it needs %d of its %d predecessors, and %d did not complete", needed, len(p.Before[to]), n.lost), at)
		}
	}
}

func (p *Progress) addWinner(from dag.Edge, to int) {
	n := &p.nodes[to]
	n.winners = append(n.winners, from)
	if from.Data {
		n.sources.Or(&n.sources, &p.nodes[from.Node].sources).SetBit(&n.sources, from.Node, 1)
	}
	n.met++
}

// releaseLosers releases the predecessors that a node's join went ahead without.
func (p *Progress) releaseLosers(i int, at time.Time) {
	won := map[int]bool{}
	for _, winner := range p.nodes[i].winners {
		won[winner.Node] = true
	}
	for _, predecessor := range p.Before[i] {
		if !won[predecessor.Node] {
			p.release(predecessor.Node, i, at)
		}
	}
}

// release records that a successor no longer needs node i. If no successor does,
// it drops the node, which releases the node's own predecessors in turn.
func (p *Progress) release(i, successor int, at time.Time) {
	n, by := &p.nodes[i], &p.nodes[successor]
	if by.released[i] {
		return
	}
	if by.released == nil {
		by.released = map[int]bool{}
	}
	by.released[i] = true
	n.neededBy--
	if n.neededBy > 0 {
		return
	}
	n.dropped = true
	p.cancel(i, at)
	for _, predecessor := range p.Before[i] {
		p.release(predecessor.Node, i, at)
	}
}
