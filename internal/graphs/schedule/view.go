package schedule

import (
	"maps"
	"slices"
	"strings"

	"github.com/belay/belay/graph"
	"github.com/belay/belay/internal/graphs/template"
)

// View returns the state that a started node sees: the graph's initial state, plus
// the merged patches of the node's data ancestors. It leaves out keys that the
// node's expressions cannot read, so that the last node of a long chain costs no
// more than the first.
func (p *Progress) View(id string, entry graph.State) (graph.State, error) {
	i := p.Index[id]
	sources := &p.nodes[i].sources
	if sources.Sign() == 0 {
		return entry.With(nil), nil
	}
	visible := func(node int) bool { return sources.Bit(node) == 1 }
	keys, all := keysRead(p.body.Nodes[i])
	if all || p.inConflict(visible) {
		patch, err := p.merge(visible)
		return entry.With(patch), err
	}
	view := graph.State{}
	for _, key := range keys {
		value, found := entry[key]
		for _, writer := range slices.Backward(p.writers[key]) {
			if visible(writer) {
				value, found = p.nodes[writer].Patch[key], true
				break
			}
		}
		if found {
			view[key] = value
		}
	}
	return view, nil
}

// indexWrites adds a completed node's patch to p.writers and p.contested.
func (p *Progress) indexWrites(i int) {
	for key := range p.nodes[i].Patch {
		at, _ := slices.BinarySearchFunc(p.writers[key], i, func(a, b int) int { return p.Rank[a] - p.Rank[b] })
		writers := slices.Insert(p.writers[key], at, i)
		p.writers[key] = writers
		if at > 0 && p.conflicts(writers[at-1], i) || at+1 < len(writers) && p.conflicts(i, writers[at+1]) {
			p.contested[key] = true
		}
	}
}

// conflicts reports whether it is an error for two nodes to write the same key.
// first must come before second in topological order.
func (p *Progress) conflicts(first, second int) bool {
	return p.body.Merge != graph.DeclarationOrder && p.Ancestors[second].Bit(first) == 0
}

// inConflict reports whether merging the patches of the visible nodes would fail.
func (p *Progress) inConflict(visible func(int) bool) bool {
	for key := range p.contested {
		last := -1
		for _, writer := range p.writers[key] {
			if !visible(writer) {
				continue
			}
			if last >= 0 && p.conflicts(last, writer) {
				return true
			}
			last = writer
		}
	}
	return false
}

// keysRead returns the keys of the state that a node can read. It sets all instead
// if the node may read any key.
func keysRead(n graph.Node) (keys []string, all bool) {
	var templates []string
	switch {
	case n.Tool != "":
		templates = arguments(n).Texts() // Invalid arguments are reported when they are filled in.
	case n.Agent != nil:
		templates = []string{n.Agent.Prompt}
	case n.Plan != nil:
		templates = []string{n.Plan.Goal}
	case n.Approval != nil:
		templates = []string{n.Approval.Show}
	case n.Kind() != "set" && n.Sleep == 0:
		return nil, true
	}
	sources := append(slices.Collect(maps.Values(n.Set)), n.When)
	for _, text := range templates {
		_, rest, _ := strings.Cut(text, "${")
		sources = append(sources, rest)
	}
	for _, source := range sources {
		read, all := template.KeysRead(source)
		if all {
			return nil, true
		}
		keys = append(keys, read...)
	}
	return keys, false
}
