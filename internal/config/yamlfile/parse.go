package yamlfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"sort"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

const (
	maxDepth    = 400
	maxExpanded = 4 * MaxBytes
)

// Parse parses one YAML or JSON document and returns its root. Errors use name as
// the file name.
func Parse(name string, data []byte) (Node, error) {
	root := Node{file: name}
	if len(data) > MaxBytes {
		return Node{}, root.Errorf("the file is over the limit of 1 MB")
	}
	data = bytes.TrimPrefix(data, []byte("\uFEFF"))

	var err error
	// JSON gets its own parser, because YAML parsers refuse some valid JSON, such as
	// escaped surrogate pairs.
	if utf8.Valid(data) && json.Valid(data) {
		root.value, err = root.fromJSON(data)
	} else {
		root.value, err = root.fromYAML(data)
	}
	if err != nil {
		return Node{}, err
	}
	root.line = 1
	return root, nil
}

func (n Node) onLine(line int) Node {
	n.line = line
	return n
}

func (n Node) repeated(first entry) error {
	return n.Errorf("this key is already set on line %d", first.line)
}

func (n Node) tooDeep() error {
	n.step = nil
	return n.Errorf("values are nested more than %d deep", maxDepth)
}

type jsonReader struct {
	*json.Decoder
	data         []byte
	offset, line int
}

func (n Node) fromJSON(data []byte) (*value, error) {
	reader := jsonReader{Decoder: json.NewDecoder(bytes.NewReader(data)), data: data, line: 1}
	reader.UseNumber()
	root, err := reader.read(n, 0)
	return root.value, err
}

func (r *jsonReader) next() (json.Token, error) {
	token, err := r.Token()
	end := int(r.InputOffset())
	r.line += bytes.Count(r.data[r.offset:end], []byte("\n"))
	r.offset = end
	return token, err
}

func (r *jsonReader) read(at Node, depth int) (entry, error) {
	token, err := r.next()
	if err != nil {
		return entry{}, at.onLine(r.line).Errorf("%w", err)
	}
	switch token := token.(type) {
	case nil:
		return entry{r.line, unquoted("null")}, nil
	case string:
		return entry{r.line, &value{kind: text, written: token}}, nil
	case bool, json.Number:
		return entry{r.line, unquoted(fmt.Sprint(token))}, nil
	}
	if depth >= maxDepth {
		return entry{}, at.onLine(r.line).tooDeep()
	}
	line, v := r.line, &value{kind: list}
	if token == json.Delim('{') {
		v = &value{kind: mapping, fields: map[string]entry{}}
	}
	for r.More() {
		if err := r.readChild(at, v, depth+1); err != nil {
			return entry{}, err
		}
	}
	_, err = r.next()
	return entry{line, v}, err
}

func (r *jsonReader) readChild(at Node, parent *value, depth int) error {
	if parent.kind == list {
		item, err := r.read(at.item(len(parent.items)), depth)
		if err == nil {
			parent.add(item)
		}
		return err
	}
	key, err := r.read(at, depth)
	if err != nil {
		return err
	}
	at = at.field(key.value.written).onLine(key.line)
	if first, ok := parent.fields[key.value.written]; ok {
		return at.repeated(first)
	}
	field, err := r.read(at, depth)
	if err == nil {
		parent.set(key.value.written, entry{key.line, field.value})
	}
	return err
}

func (n Node) fromYAML(data []byte) (*value, error) {
	documents, err := parseYAML(data)
	if err != nil {
		return nil, n.syntaxError(data, err)
	}
	if len(documents) == 0 {
		return unquoted(""), nil
	}
	if len(documents) > 1 {
		return nil, n.onLine(documents[1].Line).Errorf("a second document starts here, and a file holds only one")
	}
	reader := yamlReader{anchors: map[*yaml.Node]*value{}}
	return reader.read(n.onLine(documents[0].Line), documents[0].Content[0], 0)
}

// parseYAML returns the documents that are not empty.
func parseYAML(data []byte) (documents []*yaml.Node, err error) {
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		if document.Content[0].Tag != "!!null" {
			documents = append(documents, &document)
		}
	}
}

var yamlPrefix = regexp.MustCompile(`^yaml: (line \d+: )?`)

// syntaxError adds a line number and advice to a YAML parser's error. The parser
// reports no line, or one near the start of the enclosing block. So this searches
// for the shortest prefix of the file that fails with the same error, and reports
// its last line.
func (n Node) syntaxError(data []byte, cause error) error {
	ends := []int{0}
	for line := range bytes.Lines(data) {
		ends = append(ends, ends[len(ends)-1]+len(line))
	}
	line := sort.Search(len(ends)-1, func(lines int) bool {
		_, err := parseYAML(data[:ends[lines]])
		return err != nil && err.Error() == cause.Error()
	})
	problem := yamlPrefix.ReplaceAllString(cause.Error(), "")
	switch {
	case strings.Contains(problem, "cannot start any token"), strings.Contains(problem, "tab character"):
		problem += " (indent with spaces, not tabs, and quote text that starts with @, ` or %)"
	case strings.Contains(problem, "not allowed in this context"), strings.Contains(problem, "expected key"):
		problem += ` (check the indentation, and quote the whole of any text that holds ": " or starts with a quote)`
	case strings.Contains(problem, "UTF-8"):
		problem += " (save the file as UTF-8)"
	}
	return n.onLine(line).Errorf("not valid YAML or JSON: %s", problem)
}

type yamlReader struct {
	anchors map[*yaml.Node]*value
	// aliased is the total size of the values that aliases have expanded to so far.
	aliased int
}

func (r *yamlReader) read(at Node, node *yaml.Node, depth int) (v *value, err error) {
	if depth > maxDepth {
		return nil, at.tooDeep()
	}
	if node.Style&yaml.TaggedStyle != 0 && node.Tag != "!!str" {
		return nil, at.Errorf("YAML reads %s as a tag: quote text that starts with !", quote(node.Tag))
	}
	switch {
	case node.Kind == yaml.AliasNode:
		return r.readAlias(at, node, depth)
	case node.Kind == yaml.MappingNode:
		v, err = r.readMap(at, node, depth)
	case node.Kind == yaml.SequenceNode:
		v, err = r.readList(at, node, depth)
	case node.Style == 0:
		v = unquoted(node.Value)
	default:
		v = &value{kind: text, written: node.Value}
	}
	if node.Anchor != "" {
		r.anchors[node] = v
	}
	return v, err
}

func (r *yamlReader) readAlias(at Node, node *yaml.Node, depth int) (*value, error) {
	v, ok := r.anchors[node.Alias]
	if !ok {
		return nil, at.Errorf("the alias *%s refers to a value that holds it", node.Value)
	}
	r.aliased += v.size + len(v.written)
	if r.aliased > maxExpanded {
		return nil, at.Errorf("aliases expand the file to over 4 MB")
	}
	if depth+v.height > maxDepth {
		return nil, at.tooDeep()
	}
	return v, nil
}

func (r *yamlReader) readList(at Node, node *yaml.Node, depth int) (*value, error) {
	v := &value{kind: list}
	for i, child := range node.Content {
		item, err := r.read(at.item(i).onLine(child.Line), child, depth+1)
		if err != nil {
			return nil, err
		}
		v.add(entry{child.Line, item})
	}
	return v, nil
}

func (r *yamlReader) readMap(at Node, node *yaml.Node, depth int) (*value, error) {
	v := &value{kind: mapping, fields: map[string]entry{}}
	var merged []entry
	for pair := range slices.Chunk(node.Content, 2) {
		key := pair[0]
		if key.Kind != yaml.ScalarNode {
			return nil, at.onLine(key.Line).Errorf("a key must be plain text: quote a value that starts with {")
		}
		place := at.field(key.Value).onLine(key.Line)
		if first, ok := v.fields[key.Value]; ok {
			return nil, place.repeated(first)
		}
		field, err := r.read(place, pair[1], depth+1)
		switch {
		case err != nil:
			return nil, err
		case key.Tag != "!!merge":
			v.set(key.Value, entry{key.Line, field})
		case field.kind == list:
			merged = append(merged, field.items...)
		default:
			merged = append(merged, entry{key.Line, field})
		}
	}
	for _, source := range merged {
		if source.value.kind != mapping {
			return nil, at.onLine(source.line).Errorf("<< merges maps, not %s", source.value.describe())
		}
		for _, key := range source.value.keys {
			if _, ok := v.fields[key]; !ok {
				v.set(key, source.value.fields[key])
			}
		}
	}
	return v, nil
}
