package yamlfile

import (
	"bytes"
	"cmp"
	"math/big"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/belay/belay/internal/text/plainjson"
)

type kind int

const (
	null kind = iota
	boolean
	number
	text
	list
	mapping
)

// value is a parsed YAML or JSON value. It does not record its position in the
// file, because YAML aliases can make one value appear in several places.
type value struct {
	kind    kind
	written string // a scalar as the file has it
	literal string // a boolean or a number as JSON
	items   []entry
	keys    []string
	fields  map[string]entry

	// size is the approximate size of the value in bytes, and height is its depth of
	// nesting. Both count aliases as if they were expanded.
	size, height int
	// removedKeys holds the keys given to [Node.Without], which the user may have meant by an unknown one.
	removedKeys []string
}

// entry is an item of a list or a field of a map, with the line that it is on.
type entry struct {
	line  int
	value *value
}

func (v *value) add(item entry) {
	v.items = append(v.items, item)
	v.grow(1, item.value)
}

func (v *value) set(key string, field entry) {
	v.keys = append(v.keys, key)
	v.fields[key] = field
	v.grow(1+len(key), field.value)
}

func (v *value) grow(overhead int, child *value) {
	v.size += overhead + child.size + len(child.written)
	v.height = max(v.height, child.height+1)
}

// decimal does not match a number with a leading zero, because YAML 1.1 reads that
// as octal and YAML 1.2 does not. Such a scalar is treated as text.
var (
	decimal = regexp.MustCompile(`^(?:\+|(-))?(0|[1-9]\d*(?:_\d+)*)?(?:\.(\d*))?([eE][-+]?\d+)?$`)
	radix   = regexp.MustCompile(`^0(x[0-9a-fA-F]{1,16}|o[0-7]{1,22})$`)
)

// unquoted returns the value of a scalar that was written without quotes, which
// may be null, a boolean, a number or text.
func unquoted(written string) *value {
	v := &value{kind: text, written: written}
	switch written {
	case "", "~", "null", "Null", "NULL":
		v.kind = null
	case "true", "True", "TRUE", "false", "False", "FALSE":
		v.kind, v.literal = boolean, strings.ToLower(written)
	default:
		if m := decimal.FindStringSubmatch(written); m != nil && m[2]+m[3] != "" {
			whole := cmp.Or(strings.ReplaceAll(m[2], "_", ""), "0")
			v.kind, v.literal = number, m[1]+strings.TrimSuffix(whole+"."+m[3], ".")+m[4]
		} else if radix.MatchString(written) {
			n, _ := new(big.Int).SetString(written, 0)
			v.kind, v.literal = number, n.String()
		}
	}
	return v
}

func (v *value) describe() string {
	switch v.kind {
	case list:
		return "a list"
	case mapping:
		return "a map"
	case text:
		return "the text " + quote(v.written)
	}
	return strings.Trim(quote(v.written), `"`)
}

func (v *value) appendJSON(out []byte) []byte {
	switch v.kind {
	case null:
		return append(out, "null"...)
	case text:
		return appendString(out, v.written)
	case list:
		out = append(out, '[')
		for i, item := range v.items {
			if i > 0 {
				out = append(out, ',')
			}
			out = item.value.appendJSON(out)
		}
		return append(out, ']')
	case mapping:
		out = append(out, '{')
		for i, key := range v.keys {
			if i > 0 {
				out = append(out, ',')
			}
			out = v.fields[key].value.appendJSON(append(appendString(out, key), ':'))
		}
		return append(out, '}')
	}
	return append(out, v.literal...)
}

func appendString(out []byte, s string) []byte {
	quoted, _ := plainjson.Marshal(s) // a string always encodes
	return append(out, quoted...)
}

func (v *value) yaml() ([]byte, error) {
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := encoder.Encode(v.yamlNode()); err != nil {
		return nil, err
	}
	err := encoder.Close()
	return out.Bytes(), err
}

func (v *value) yamlNode() *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Value: cmp.Or(v.literal, "null")}
	switch v.kind {
	case text:
		return yamlString(v.written)
	case list:
		node = &yaml.Node{Kind: yaml.SequenceNode}
		for _, item := range v.items {
			node.Content = append(node.Content, item.value.yamlNode())
		}
	case mapping:
		node = &yaml.Node{Kind: yaml.MappingNode}
		for _, key := range v.keys {
			node.Content = append(node.Content, yamlString(key), v.fields[key].value.yamlNode())
		}
	}
	return node
}

func yamlString(s string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: s}
	// Quote text that would be read back as another type or as a merge key. Also quote
	// text with leading space or unusual line breaks, which the encoder's block style
	// would lose.
	if unquoted(s).kind != text || s == "<<" || strings.TrimLeft(s, " \t\n") != s || strings.ContainsAny(s, "\u0085\u2028\u2029") {
		node.Style = yaml.DoubleQuotedStyle
	}
	return node
}
