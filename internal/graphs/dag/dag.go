// Package dag checks and sorts a directed acyclic graph. [New] takes nodes that
// name their predecessors, and returns a [Shape] with their edges, order and
// ancestors.
package dag

import (
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"

	"github.com/belay/belay/internal/config/fielderr"
	"github.com/belay/belay/internal/text/suggest"
)

// Node names its predecessors. It receives data from those in InputsFrom, and only
// waits for those in DependsOn.
type Node struct {
	ID                    string
	InputsFrom, DependsOn []string
}

// Shape holds the edges of a graph. It identifies each node by its index in the
// slice that was passed to [New].
type Shape struct {
	// Index maps a node's ID to its index.
	Index map[string]int
	// Before and After hold the edges to each node's predecessors and successors.
	Before, After [][]Edge
	// Order lists the nodes in topological order, with ties broken by the order of
	// declaration. Rank gives each node's position in Order.
	Order, Rank []int
	// Ancestors holds a bit set for each node, in which bit i is set if node i is an
	// ancestor.
	Ancestors []big.Int
}

// Edge is a link to a predecessor or a successor. Data is set if the link comes
// from InputsFrom.
type Edge struct {
	Node int
	Data bool
}

// New returns the shape of the nodes. Duplicate IDs, duplicate edges, unknown
// nodes and cycles are errors, whose field path starts with the index of the node
// at fault.
func New(nodes []Node) (*Shape, error) {
	s := &Shape{Index: make(map[string]int, len(nodes)), Before: make([][]Edge, len(nodes)), After: make([][]Edge, len(nodes))}
	for i, n := range nodes {
		if _, taken := s.Index[n.ID]; taken {
			return nil, fielderr.At(fmt.Errorf("two nodes have the ID %q", n.ID), i, "id")
		}
		s.Index[n.ID] = i
	}
	for i, n := range nodes {
		seen := map[string]bool{}
		for at, id := range slices.Concat(n.InputsFrom, n.DependsOn) {
			data := at < len(n.InputsFrom)
			if err := s.connect(nodes, id, i, data, seen); err != nil && data {
				return nil, fielderr.At(err, i, "inputs_from", at)
			} else if err != nil {
				return nil, fielderr.At(err, i, "depends_on", at-len(n.InputsFrom))
			}
		}
	}
	return s, s.sort(nodes)
}

func (s *Shape) connect(nodes []Node, id string, to int, data bool, seen map[string]bool) error {
	from, known := s.Index[id]
	switch {
	case !known:
		ids := make([]string, len(nodes))
		for i, n := range nodes {
			ids[i] = n.ID
		}
		return fmt.Errorf("unknown node %.80q: %s", id, suggest.For(id, ids))
	case from == to:
		return errors.New("a node cannot wait for itself")
	case seen[id]:
		return fmt.Errorf("%q is named twice: inputs_from already orders, so name it once", id)
	}
	seen[id] = true
	s.Before[to], s.After[from] = append(s.Before[to], Edge{from, data}), append(s.After[from], Edge{to, data})
	return nil
}

// sort fills in Order, Rank and Ancestors by Kahn's algorithm, always taking the
// earliest declared node that is free.
func (s *Shape) sort(nodes []Node) error {
	waiting := make([]int, len(nodes)) // how many predecessors of each node are not yet in Order
	var free []int                     // the nodes that wait for none, sorted
	for i := range nodes {
		waiting[i] = len(s.Before[i])
		if waiting[i] == 0 {
			free = append(free, i)
		}
	}
	s.Ancestors, s.Rank = make([]big.Int, len(nodes)), make([]int, len(nodes))
	for len(free) > 0 {
		i := free[0]
		free = free[1:]
		s.Rank[i], s.Order = len(s.Order), append(s.Order, i)
		for _, next := range s.After[i] {
			set := &s.Ancestors[next.Node]
			set.Or(set, &s.Ancestors[i]).SetBit(set, i, 1)
			waiting[next.Node]--
			if waiting[next.Node] == 0 {
				at, _ := slices.BinarySearch(free, next.Node)
				free = slices.Insert(free, at, next.Node)
			}
		}
	}
	if len(s.Order) == len(nodes) {
		return nil
	}
	return s.cycle(nodes, waiting)
}

// cycle returns an error that shows one cycle. Every node that sort left waiting
// has a predecessor that is also waiting, so following those links must eventually
// return to a visited node.
func (s *Shape) cycle(nodes []Node, waiting []int) error {
	var ids []string
	visited := map[int]int{}
	i := slices.IndexFunc(waiting, func(n int) bool { return n > 0 })
	for ; visited[i] == 0; i = s.Before[i][slices.IndexFunc(s.Before[i], func(e Edge) bool { return waiting[e.Node] > 0 })].Node {
		ids = append(ids, nodes[i].ID)
		visited[i] = len(ids)
	}
	ids = ids[visited[i]-1:]
	if len(ids) > 20 {
		ids = append(ids[:20], "…")
	}
	return fielderr.At(fmt.Errorf("there is a cycle, in which each waits for the next: %s -> %s; to loop, use repeat",
		strings.Join(ids, " -> "), nodes[i].ID), i)
}
