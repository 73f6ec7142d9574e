// Package dag orders nodes that name the nodes they wait for.
package dag

import (
	"container/heap"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"

	"github.com/belay/belay/internal/fielderr"
	"github.com/belay/belay/internal/yamlfile"
)

// Node waits for others: for the data of some, and only for the end of the rest.
type Node struct {
	ID                    string
	InputsFrom, DependsOn []string
}

// Shape is the edges among some nodes, which it knows by their positions.
type Shape struct {
	Index         map[string]int
	Before, After [][]Edge
	// Order is topological, with ties broken by declaration, and Rank is each
	// node's place in it.
	Order, Rank []int
	// Ancestors holds a set of positions for each node.
	Ancestors []big.Int
}

// Edge leads to or from a position.
type Edge struct {
	Node int
	Data bool
}

// New refuses duplicate IDs and edges, unknown nodes and cycles. An error's
// path starts at a node's position.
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
		return fmt.Errorf("unknown node %.80q: %s", id, yamlfile.Suggest(id, ids))
	case from == to:
		return errors.New("a node cannot wait for itself")
	case seen[id]:
		return fmt.Errorf("%q is named twice: inputs_from already orders, so name it once", id)
	}
	seen[id] = true
	s.Before[to], s.After[from] = append(s.Before[to], Edge{from, data}), append(s.After[from], Edge{to, data})
	return nil
}

func (s *Shape) sort(nodes []Node) error {
	waiting, free := make([]int, len(nodes)), &positions{}
	for i := range nodes {
		if waiting[i] = len(s.Before[i]); waiting[i] == 0 {
			heap.Push(free, i)
		}
	}
	s.Ancestors, s.Rank = make([]big.Int, len(nodes)), make([]int, len(nodes))
	for free.Len() > 0 {
		i := heap.Pop(free).(int)
		s.Rank[i], s.Order = len(s.Order), append(s.Order, i)
		for _, next := range s.After[i] {
			set := &s.Ancestors[next.Node]
			set.Or(set, &s.Ancestors[i]).SetBit(set, i, 1)
			if waiting[next.Node]--; waiting[next.Node] == 0 {
				heap.Push(free, next.Node)
			}
		}
	}
	if len(s.Order) == len(nodes) {
		return nil
	}
	return s.cycle(nodes, waiting)
}

// cycle follows waiting nodes, each of which waits for another, until one recurs.
func (s *Shape) cycle(nodes []Node, waiting []int) error {
	var ids []string
	visited := map[int]int{}
	i := slices.IndexFunc(waiting, func(n int) bool { return n > 0 })
	for ; visited[i] == 0; i = s.Before[i][slices.IndexFunc(s.Before[i], func(e Edge) bool { return waiting[e.Node] > 0 })].Node {
		ids = append(ids, nodes[i].ID)
		visited[i] = len(ids)
	}
	if ids = ids[visited[i]-1:]; len(ids) > 20 {
		ids = append(ids[:20], "…")
	}
	return fielderr.At(fmt.Errorf("there is a cycle, in which each waits for the next: %s -> %s; to loop, use repeat",
		strings.Join(ids, " -> "), nodes[i].ID), i)
}

// positions is a heap.
type positions []int

func (p positions) Len() int           { return len(p) }
func (p positions) Less(i, j int) bool { return p[i] < p[j] }
func (p positions) Swap(i, j int)      { p[i], p[j] = p[j], p[i] }
func (p *positions) Push(x any)        { *p = append(*p, x.(int)) }

func (p *positions) Pop() any {
	last := (*p)[len(*p)-1]
	*p = (*p)[:len(*p)-1]
	return last
}
