package graph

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

// shape is the edges among a graph's nodes, which it knows by their positions.
type shape struct {
	index         map[string]int
	before, after [][]edge
	// order is topological, with ties broken by declaration, and rank is each
	// node's place in it.
	order, rank []int
	// ancestors holds a set of positions for each node.
	ancestors []big.Int
}

type edge struct {
	node int
	data bool
}

// shapeOf refuses duplicate IDs and edges, unknown nodes and cycles. An error's
// path starts at a node's position.
func shapeOf(nodes []Node) (*shape, error) {
	s := &shape{index: make(map[string]int, len(nodes)), before: make([][]edge, len(nodes)), after: make([][]edge, len(nodes))}
	for i, n := range nodes {
		if _, taken := s.index[n.ID]; taken {
			return nil, fielderr.At(fmt.Errorf("two nodes have the ID %q", n.ID), i, "id")
		}
		s.index[n.ID] = i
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

func (s *shape) connect(nodes []Node, id string, to int, data bool, seen map[string]bool) error {
	from, known := s.index[id]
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
	s.before[to], s.after[from] = append(s.before[to], edge{from, data}), append(s.after[from], edge{to, data})
	return nil
}

func (s *shape) sort(nodes []Node) error {
	waiting, free := make([]int, len(nodes)), &positions{}
	for i := range nodes {
		if waiting[i] = len(s.before[i]); waiting[i] == 0 {
			heap.Push(free, i)
		}
	}
	s.ancestors, s.rank = make([]big.Int, len(nodes)), make([]int, len(nodes))
	for free.Len() > 0 {
		i := heap.Pop(free).(int)
		s.rank[i], s.order = len(s.order), append(s.order, i)
		for _, next := range s.after[i] {
			set := &s.ancestors[next.node]
			set.Or(set, &s.ancestors[i]).SetBit(set, i, 1)
			if waiting[next.node]--; waiting[next.node] == 0 {
				heap.Push(free, next.node)
			}
		}
	}
	if len(s.order) == len(nodes) {
		return nil
	}
	return s.cycle(nodes, waiting)
}

// cycle follows waiting nodes, each of which waits for another, until one recurs.
func (s *shape) cycle(nodes []Node, waiting []int) error {
	var ids []string
	visited := map[int]int{}
	i := slices.IndexFunc(waiting, func(n int) bool { return n > 0 })
	for ; visited[i] == 0; i = s.before[i][slices.IndexFunc(s.before[i], func(e edge) bool { return waiting[e.node] > 0 })].node {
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
