package yamlfile

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// Node is a position in a parsed file, together with the value at that position,
// if there is one. A struct field of type Node accepts any value, which can then
// be decoded later.
type Node struct {
	file  string
	line  int
	step  *step
	value *value
}

// step is the last element of a node's path, linked to the elements before it. The
// path is turned into a string only when an error needs it.
type step struct {
	parent *step
	key    string
	index  int // negative for a key
}

// At returns the node at a path of keys (strings) and indexes (ints) below n. If
// the file has no value there, the result has the line of the nearest ancestor
// that exists.
func (n Node) At(path ...any) Node {
	for _, part := range path {
		if index, ok := part.(int); ok {
			n = n.item(index)
		} else {
			n = n.field(fmt.Sprint(part))
		}
	}
	return n
}

func (n Node) field(key string) Node {
	child := Node{file: n.file, line: n.line, step: &step{parent: n.step, key: key, index: -1}}
	if n.IsMap() {
		if found, ok := n.value.fields[key]; ok {
			child.line, child.value = found.line, found.value
		}
	}
	return child
}

func (n Node) item(index int) Node {
	child := Node{file: n.file, line: n.line, step: &step{parent: n.step, index: index}}
	if n.IsList() && index >= 0 && index < len(n.value.items) {
		child.line, child.value = n.value.items[index].line, n.value.items[index].value
	}
	return child
}

// Exists reports whether the file has a value here other than null.
func (n Node) Exists() bool { return n.value != nil && n.value.kind != null }

// IsMap reports whether the value is a map.
func (n Node) IsMap() bool { return n.value != nil && n.value.kind == mapping }

// IsList reports whether the value is a list.
func (n Node) IsList() bool { return n.value != nil && n.value.kind == list }

// IsFalse reports whether the value is false.
func (n Node) IsFalse() bool { return n.value != nil && n.value.literal == "false" }

// Keys returns the keys of a map in the order of the file, or nil if the value is
// not a map.
func (n Node) Keys() []string {
	if !n.IsMap() {
		return nil
	}
	return slices.Clone(n.value.keys)
}

// Items returns the items of a list, or nil if the value is not a list.
func (n Node) Items() []Node {
	if !n.IsList() {
		return nil
	}
	items := make([]Node, len(n.value.items))
	for i := range items {
		items[i] = n.item(i)
	}
	return items
}

// Without returns a copy of a map node without the given keys. Use it to remove a
// key such as "type" before decoding the rest.
func (n Node) Without(keys ...string) Node {
	if !n.IsMap() {
		return n
	}
	rest := &value{kind: mapping, fields: map[string]entry{}, removedKeys: slices.Concat(n.value.removedKeys, keys)}
	for _, key := range n.value.keys {
		if !slices.Contains(keys, key) {
			rest.set(key, n.value.fields[key])
		}
	}
	n.value = rest
	return n
}

// MarshalJSON returns the value as JSON. Numbers keep their full precision.
func (n Node) MarshalJSON() ([]byte, error) { return n.json(), nil }

func (n Node) json() json.RawMessage {
	if n.value == nil {
		return json.RawMessage("null")
	}
	return n.value.appendJSON(nil)
}

// Errorf returns an [*Error] with this node's file, line and path.
func (n Node) Errorf(format string, args ...any) error {
	return &Error{File: n.file, Line: n.line, Path: n.path(), Err: fmt.Errorf(format, args...)}
}

// plainKey takes megabytes to compile, so that waits until it is needed.
var plainKey = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[\pL\pN_-]{1,60}$`) })

func (n Node) path() string {
	var parts []string
	for s := n.step; s != nil; s = s.parent {
		switch {
		case s.index >= 0:
			parts = append(parts, "["+strconv.Itoa(s.index)+"]")
		case plainKey().MatchString(s.key):
			parts = append(parts, "."+s.key)
		default:
			parts = append(parts, "["+quote(s.key)+"]")
		}
	}
	slices.Reverse(parts)
	return strings.TrimPrefix(strings.Join(parts, ""), ".")
}

// quote quotes and shortens text from the file, so that it fits in a one-line
// error.
func quote(text string) string {
	if runes := []rune(text); len(runes) > 60 {
		text = string(runes[:60]) + "…"
	}
	return strconv.Quote(text)
}

// RefuseBlanks reports a key that has no value. Use it on the maps in which treating such a key
// as absent would remove a restriction that the author meant to set.
func RefuseBlanks(restrictions ...Node) error {
	for _, node := range restrictions {
		for _, key := range node.Keys() {
			var text string
			if node.At(key).Decode(&text) == nil && text == "" {
				return node.At(key).Errorf("it has no value: give it one, or remove the key")
			}
		}
	}
	return nil
}
