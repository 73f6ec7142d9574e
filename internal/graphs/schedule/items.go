package schedule

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/config/expr"
	"github.com/belay/belay/internal/graphs/template"
	"github.com/belay/belay/internal/text/plainjson"
)

// A for_each runs as a graph with one node for each item, whose ID is the item's number from 1.
// Such a node is only a placeholder, so a correction can change the work of the items that have
// not finished. Its patch has one key, its ID, which holds all that the item's work wrote.

// MaxItems limits the list of a for_each.
const MaxItems = 10_000

// ItemKind is the kind of an item's node in reports.
const ItemKind = "item"

func beginItems(each graph.ForEach, items int) (*Progress, error) {
	g := graph.Graph{MaxConcurrency: each.MaxConcurrency, OnFailure: each.OnFailure}
	for i := range items {
		g.Nodes = append(g.Nodes, graph.Node{ID: strconv.Itoa(i + 1), Graph: &graph.Graph{}})
	}
	p, err := Begin(g)
	if err != nil {
		return nil, err
	}
	for i := range p.nodes {
		p.nodes[i].Kind = ItemKind
	}
	return p, nil
}

// ItemsState returns the state from which the graph of a for_each starts, and the number of items.
// The state holds the list under the key of the item. It leaves out the keys that no node can
// read, so that the cost of an item does not grow with the state or with the list.
func ItemsState(ctx context.Context, each graph.ForEach, seen graph.State) (graph.State, int, error) {
	program, err := expr.Compile(each.Items, "state")
	if err != nil {
		return nil, 0, withReason(graph.ReasonExpression, err)
	}
	list, err := program.Eval(ctx, expr.Vars{"state": template.ReadBy(each.Items, seen)})
	if err != nil {
		return nil, 0, withReason(graph.ReasonExpression, err)
	}
	var items []json.RawMessage
	if json.Unmarshal(list, &items) != nil || items == nil {
		return nil, 0, withReason(graph.ReasonExpression, fmt.Errorf("items must give a list, and %.80q gives %.40s", each.Items, list))
	}
	if len(items) > MaxItems {
		return nil, 0, withReason(graph.ReasonExpansionLimit, fmt.Errorf("the list has %d items, and a for_each takes at most %d", len(items), MaxItems))
	}
	state := maps.Clone(seen)
	maps.DeleteFunc(state, func(key string, _ json.RawMessage) bool {
		return !slices.ContainsFunc(each.Nodes, func(n graph.Node) bool { return mayRead(n, key) })
	})
	return state.With(graph.State{each.Key(): list}), len(items), nil
}

// ItemWork returns the node that does the work of the item with an ID. That is a nested graph,
// unless the for_each has a single node that needs no child run. Most have, and running that node
// directly saves a workflow for each item.
func ItemWork(each graph.ForEach, id string) graph.Node {
	if only := each.Nodes[0]; len(each.Nodes) == 1 && !HasChild(only) {
		return only
	}
	return graph.Node{ID: id, Graph: &graph.Graph{Nodes: each.Nodes}}
}

// HasChild reports whether a child run does a node's work.
func HasChild(n graph.Node) bool {
	_, nested := n.Body()
	return nested || n.Agent != nil
}

// ItemPatch returns the patch of an item's node, given what its work wrote.
func ItemPatch(id string, written graph.State) (graph.State, error) {
	value, err := plainjson.Marshal(written.With(nil))
	return graph.State{id: value}, err
}

// ItemResults returns the list that a finished for_each writes.
func (p *Progress) ItemResults() (json.RawMessage, error) {
	results := make([]json.RawMessage, len(p.nodes))
	for i, item := range p.nodes {
		var err error
		switch item.Status {
		case harness.NodeCompleted:
			results[i] = item.Patch[item.ID]
		case harness.NodeSkipped:
			results[i] = json.RawMessage("{}")
		default:
			if results[i], err = plainjson.Marshal(graph.Result{Error: cmp.Or(item.Error, "it did not run")}); err != nil {
				return nil, err
			}
		}
	}
	return plainjson.Marshal(results)
}
