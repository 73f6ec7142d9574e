package graph

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

// View returns what a started node sees: the entry state with the merged patches
// of its data ancestors. It leaves out keys that the node has no way to read, so
// that the last node of a long chain costs no more than the first.
func (p *Progress) View(id string, entry State) (State, error) {
	i := p.index[id]
	sources := &p.nodes[i].sources
	if sources.Sign() == 0 {
		return entry.With(nil), nil
	}
	visible := func(node int) bool { return sources.Bit(node) == 1 }
	keys, all := p.graph.Nodes[i].reads()
	if all || p.inConflict(visible) {
		patch, err := p.merge(visible)
		return entry.With(patch), err
	}
	view := State{}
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

// noteWrites indexes the patch of a node that has completed.
func (p *Progress) noteWrites(i int) {
	for key := range p.nodes[i].Patch {
		at, _ := slices.BinarySearchFunc(p.writers[key], i, func(a, b int) int { return p.rank[a] - p.rank[b] })
		writers := slices.Insert(p.writers[key], at, i)
		p.writers[key] = writers
		if at > 0 && p.clash(writers[at-1], i) || at+1 < len(writers) && p.clash(i, writers[at+1]) {
			p.contested[key] = true
		}
	}
}

// clash reports whether two nodes, given in topological order, may not write one key.
func (p *Progress) clash(first, second int) bool {
	return p.graph.Merge != DeclarationOrder && p.ancestors[second].Bit(first) == 0
}

// inConflict reports whether merging the visible nodes would fail.
func (p *Progress) inConflict(visible func(int) bool) bool {
	for key := range p.contested {
		last := -1
		for _, writer := range p.writers[key] {
			if !visible(writer) {
				continue
			}
			if last >= 0 && p.clash(last, writer) {
				return true
			}
			last = writer
		}
	}
	return false
}

// reads returns the keys of the state that a node can read, or that it can read all.
func (n Node) reads() (keys []string, all bool) {
	sources := append(slices.Collect(maps.Values(n.Set)), n.When)
	addTemplate := func(text string) (any, error) {
		_, rest, _ := strings.Cut(text, "${")
		sources = append(sources, rest)
		return nil, nil
	}
	switch {
	case n.Tool != "":
		args, _ := decodeArguments(n.Args) // Faulty ones fail the node when they are filled in.
		_, _ = mapStrings(args, addTemplate)
	case n.Agent != nil:
		_, _ = addTemplate(n.Agent.Prompt)
	case n.Plan != nil:
		_, _ = addTemplate(n.Plan.Goal)
	case n.Kind() != "set":
		return nil, true
	}
	for _, source := range sources {
		read, all := keysRead(source)
		if keys = append(keys, read...); all {
			return nil, true
		}
	}
	return keys, false
}

var stateUse = regexp.MustCompile(`\bstate\b(?:\.(\w+)\s*(\(|//)?|\["([\w-]+)"\]|\['([\w-]+)'\])?`)

// keysRead is [Node.reads] for an expression. When in doubt, it answers all.
func keysRead(source string) (keys []string, all bool) {
	for _, use := range stateUse.FindAllStringSubmatch(source, -1) {
		key, isMethod := use[1]+use[3]+use[4], use[2] != ""
		if key == "" || isMethod {
			return nil, true
		}
		keys = append(keys, key)
	}
	return keys, false
}

// readBy leaves out the keys that an expression cannot read, so that it does not
// pay for decoding them.
func (s State) readBy(source string) State {
	keys, all := keysRead(source)
	if all {
		return s.With(nil)
	}
	read := State{}
	for _, key := range keys {
		if value, ok := s[key]; ok {
			read[key] = value
		}
	}
	return read
}
