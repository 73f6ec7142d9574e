// Package schedule holds the rules by which a graph runs: which node may start,
// what it sees, and how the results merge. It does no I/O.
package schedule

import (
	"cmp"
	"fmt"
	"math/big"
	"time"

	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/dag"
)

// Outcome is how a node ended.
type Outcome struct {
	harness.NodeReport
	// Patch counts only if the node completed.
	Patch graph.State `json:"-"`
	// Halt ends the whole graph, whatever its joins and its failure policy.
	Halt bool `json:"halt,omitempty"`
}

// Progress is one run of a graph, as a value with no I/O. The caller starts what
// is [Progress.Ready], reports each end, and cancels what the [News] says to.
// Recording all the ends costs one step for each edge.
//
// It is not safe for concurrent use.
type Progress struct {
	body graph.Graph
	// sequence lets data pass through a skipped node.
	sequence bool
	*dag.Shape
	nodes []standing
	// queue holds the nodes whose joins are met, in that order, and finished
	// those that have ended.
	queue, finished []int
	running         int
	halted          bool
	news            News

	// writers holds, for each key, the completed nodes that wrote it, in
	// topological order. A key is contested if two of them clash.
	writers   map[string][]int
	contested map[string]bool
}

type standing struct {
	Outcome
	// met and lost count the predecessors that ended well and badly for the join.
	met, lost int
	// winners are the predecessors that met the join.
	winners []dag.Edge
	// sources is the set of its data ancestors, by way of winners.
	sources big.Int
	// wanted counts the successors that still have a use for the node. A node
	// that had some and has none left is dropped.
	wanted  int
	dropped bool
	// released holds the predecessors for which this node has no more use.
	released map[int]bool
}

// News is what has changed in a [Progress].
type News struct {
	// Ended also holds the nodes that will now never run.
	Ended []harness.NodeReport
	// Cancel holds the running nodes that are no longer wanted. Each must still
	// be given to [Progress.Finish].
	Cancel []string
}

// BeginWithin is [Begin] for the graph within a node. A repeat has no nodes of
// its own: each pass is another graph.
func BeginWithin(n graph.Node) (*Progress, error) {
	if n.Repeat != nil {
		return Begin(graph.Graph{})
	}
	body, _ := n.Body()
	p, err := Begin(body)
	if err == nil {
		p.sequence = n.Sequence != nil
	}
	return p, err
}

// Begin returns the progress of a graph in which nothing has started.
func Begin(g graph.Graph) (*Progress, error) {
	var nodes []dag.Node
	for _, n := range g.Nodes {
		nodes = append(nodes, dag.Node{ID: n.ID, InputsFrom: n.InputsFrom, DependsOn: n.DependsOn})
	}
	s, err := dag.New(nodes)
	if err != nil {
		return nil, because(graph.ReasonInvalid, err)
	}
	p := &Progress{body: g.WithDefaults(), Shape: s, nodes: make([]standing, len(g.Nodes)), writers: map[string][]int{}, contested: map[string]bool{}}
	for i, n := range g.Nodes {
		p.nodes[i].NodeReport = harness.NodeReport{ID: n.ID, Kind: n.Kind(), Status: harness.NodePending}
		if p.nodes[i].wanted = len(s.After[i]); len(s.Before[i]) == 0 {
			p.queue = append(p.queue, i)
		}
	}
	return p, nil
}

// Node returns the definition of a node and where it stands.
func (p *Progress) Node(id string) (graph.Node, harness.NodeStatus) {
	i, ok := p.Index[id]
	if !ok {
		return graph.Node{}, ""
	}
	return p.body.Nodes[i], p.nodes[i].Status
}

// Ready returns the nodes that may start now, within the graph's concurrency.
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

// Finish records the end of a running node, and works out what follows.
func (p *Progress) Finish(outcome Outcome) {
	i, ok := p.Index[outcome.ID]
	if !ok || p.nodes[i].Status != harness.NodeRunning {
		return
	}
	p.running--
	next := len(p.finished)
	p.end(i, outcome)
	for ; next < len(p.finished); next++ {
		p.spread(p.finished[next], outcome.FinishedAt)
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

// Reports returns where each node stands, in the order of declaration.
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

// Halt ends the nodes that have not started, and asks for the others' cancellation.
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
	p.forestall(i, harness.NodeCancelled, harness.ReasonCancelled, "the graph ended first", at)
}

// forestall ends a node, unless it has started.
func (p *Progress) forestall(i int, status harness.NodeStatus, reason, message string, at time.Time) {
	if p.nodes[i].Status == harness.NodePending {
		p.end(i, Outcome{NodeReport: harness.NodeReport{Status: status, Reason: reason, Error: message, FinishedAt: at}})
	}
}

func (p *Progress) end(i int, outcome Outcome) {
	outcome.ID, outcome.Kind = p.nodes[i].ID, p.nodes[i].Kind
	if p.nodes[i].Outcome = outcome; outcome.Status == harness.NodeCompleted {
		p.noteWrites(i)
	}
	p.finished = append(p.finished, i)
	p.news.Ended = append(p.news.Ended, p.report(i))
}

// spread tells a node's successors that it has ended.
func (p *Progress) spread(i int, at time.Time) {
	for _, next := range p.After[i] {
		p.arrive(dag.Edge{Node: i, Data: next.Data}, next.Node, at)
	}
	if p.nodes[i].Halt || p.body.OnFailure == graph.Stop && p.failsGraph(i) {
		p.Halt(at)
	}
}

// failsGraph needs to look only at the last nodes: a failure that no join
// absorbs blocks all the way to one.
func (p *Progress) failsGraph(i int) bool {
	return len(p.After[i]) == 0 && (p.nodes[i].Status == harness.NodeFailed || p.nodes[i].Status == harness.NodeBlocked)
}

func (p *Progress) arrive(from dag.Edge, to int, at time.Time) {
	n, join, predecessor := &p.nodes[to], p.body.Nodes[to].Join, &p.nodes[from.Node]
	needed := cmp.Or(int(join), len(p.Before[to]))
	skipMeets := join == graph.All && (!from.Data || p.sequence)
	switch {
	case n.met == needed:
	case predecessor.Status == harness.NodeCompleted, predecessor.Status == harness.NodeSkipped && skipMeets:
		if n.winners = append(n.winners, from); from.Data {
			n.sources.Or(&n.sources, &predecessor.sources).SetBit(&n.sources, from.Node, 1)
		}
		if n.met++; n.met == needed {
			p.queue = append(p.queue, to)
			p.dismissLosers(to, at)
		}
	case join == graph.All:
		p.forestall(to, harness.NodeBlocked, graph.ReasonBlocked, fmt.Sprintf("it needs %s, whose status is %s", predecessor.ID, predecessor.Status), at)
	default:
		if n.lost++; len(p.Before[to])-n.lost < needed {
			p.forestall(to, harness.NodeFailed, graph.ReasonJoinUnmet,
				fmt.Sprintf("it needs %d of its %d predecessors, and %d did not complete", needed, len(p.Before[to]), n.lost), at)
		}
	}
}

func (p *Progress) dismissLosers(i int, at time.Time) {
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

// release records that one successor has no more use for a node.
func (p *Progress) release(i, successor int, at time.Time) {
	n, by := &p.nodes[i], &p.nodes[successor]
	if by.released[i] {
		return
	}
	if by.released == nil {
		by.released = map[int]bool{}
	}
	by.released[i] = true
	if n.wanted--; n.wanted > 0 {
		return
	}
	n.dropped = true
	p.cancel(i, at)
	for _, predecessor := range p.Before[i] {
		p.release(predecessor.Node, i, at)
	}
}
