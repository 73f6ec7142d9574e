package openai

import (
	"bytes"
	"cmp"
	"encoding/json"
	"strings"

	"github.com/belay/belay/internal/providers/transport"
)

type callFragment struct {
	Index    *int   `json:"index"`
	ID       string `json:"id"`
	Function struct {
		Name string `json:"name"`
		// Arguments is usually a string that holds a piece of JSON, but some
		// servers send the object itself.
		Arguments json.RawMessage `json:"arguments"`
	} `json:"function"`
	ExtraContent json.RawMessage `json:"extra_content"`
}

type joinedCall struct {
	id, name  string
	arguments transport.Pieces
	extra     json.RawMessage
	// renamed is set if the name came again after the arguments had begun.
	renamed bool
}

// callJoiner builds tool calls from their fragments. OpenAI numbers the calls, but
// other servers leave out the index or the ID, give every call the index 0, or
// repeat the name in each fragment.
type callJoiner struct {
	calls   []*joinedCall
	byIndex map[int]*joinedCall
	byID    map[string]*joinedCall
}

// add takes the next fragment, and returns the text that it adds to a call.
func (j *callJoiner) add(f callFragment) (added string) {
	if j.byIndex == nil {
		j.byIndex, j.byID = map[int]*joinedCall{}, map[string]*joinedCall{}
	}
	var piece string
	if json.Unmarshal(f.Function.Arguments, &piece) != nil {
		piece = string(f.Function.Arguments)
	}
	call := j.current(f)
	switch {
	case call == nil && f.Function.Name+f.ID+piece == "":
		return ""
	case call != nil && f.ID != "" && f.ID == call.id && call.hasWholeArguments(piece):
		piece = "" // The server has sent the whole call a second time.
	case call == nil || call.endsAt(f, piece):
		next := &joinedCall{}
		if call != nil && call.renamed {
			next.name = call.name
		}
		call = next
		j.calls = append(j.calls, call)
	}
	if call.name == "" {
		added = f.Function.Name
	}
	call.renamed = piece == "" && f.Function.Name != "" && call.arguments.Len() > 0
	call.id, call.name = cmp.Or(call.id, f.ID), cmp.Or(f.Function.Name, call.name)
	call.arguments.Add(piece)
	if present(f.ExtraContent) {
		call.extra = f.ExtraContent
	}
	if f.Index != nil {
		j.byIndex[*f.Index] = call
	}
	if f.ID != "" {
		j.byID[f.ID] = call
	}
	return added + piece
}

// current returns the call that a fragment would continue.
func (j *callJoiner) current(f callFragment) *joinedCall {
	switch {
	case f.Index != nil:
		return j.byIndex[*f.Index]
	case j.byID[f.ID] != nil:
		return j.byID[f.ID]
	case len(j.calls) > 0:
		return j.calls[len(j.calls)-1]
	}
	return nil
}

// hasWholeArguments reports whether the call's arguments are complete, and the same as text.
func (c *joinedCall) hasWholeArguments(text string) bool {
	return c.arguments.Len() == len(text) && c.arguments.String() == text && json.Valid([]byte(text))
}

// endsAt reports whether a fragment starts a new call, although its index or its
// position suggests that it continues c.
func (c *joinedCall) endsAt(f callFragment, piece string) bool {
	name := f.Function.Name
	if name != "" && c.name != "" && (name != c.name || f.ID != "" && c.id != "" && f.ID != c.id) {
		return true
	}
	return (name != "" || c.renamed) && strings.HasPrefix(piece, "{") &&
		c.arguments.EndsWith('}') && json.Valid([]byte(c.arguments.String()))
}

// detailJoiner builds OpenRouter's reasoning_details. Their text arrives in pieces,
// but a signature is valid only for the whole text.
type detailJoiner []*joinedDetail

type joinedDetail struct {
	fields map[string]json.RawMessage
	text   []byte
}

// textFields maps a detail's type, as JSON, to its field that arrives in pieces.
var textFields = map[string]string{`"reasoning.text"`: "text", `"reasoning.summary"`: "summary"}

func (j *detailJoiner) add(detail json.RawMessage) error {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(detail, &fields); err != nil {
		return err
	}
	var piece string
	field := textFields[string(fields["type"])]
	if present(fields[field]) {
		if err := json.Unmarshal(fields[field], &piece); err != nil {
			return err
		}
	}
	n := len(*j)
	if n == 0 || field == "" || !(*j)[n-1].continuesWith(fields) {
		*j = append(*j, &joinedDetail{fields: map[string]json.RawMessage{}})
	}
	last := (*j)[len(*j)-1]
	last.text = append(last.text, piece...)
	for name, value := range fields {
		if last.fields[name] == nil || present(value) && string(value) != `""` {
			last.fields[name] = value
		}
	}
	return nil
}

func (d *joinedDetail) continuesWith(fields map[string]json.RawMessage) bool {
	return bytes.Equal(d.fields["type"], fields["type"]) && bytes.Equal(d.fields["index"], fields["index"])
}

func (j detailJoiner) joined() ([]json.RawMessage, error) {
	var details []json.RawMessage
	for _, d := range j {
		var err error
		if field := textFields[string(d.fields["type"])]; field != "" {
			if d.fields[field], err = json.Marshal(string(d.text)); err != nil {
				return nil, err
			}
		}
		detail, err := json.Marshal(d.fields)
		if err != nil {
			return nil, err
		}
		details = append(details, detail)
	}
	return details, nil
}
