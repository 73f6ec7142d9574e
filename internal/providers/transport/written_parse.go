package transport

import (
	"bytes"
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/belay/belay/internal/text/plainjson"
	"github.com/belay/belay/model"
)

var (
	// betweenCalls matches the tags and separators around calls. Models often
	// leave out one tag of a pair, so the pairs are not checked.
	betweenCalls = regexp.MustCompile(`^(?:[\s;]|</?(?:minimax:)?tool_call>|</?function_calls>|\[TOOL_CALLS\]|<\|python_tag\|>)*`)

	functionOpen  = regexp.MustCompile(`^<(?:function=|invoke name=")([\w.-]+)"?>\s*`)
	functionClose = regexp.MustCompile(`^\s*</(?:function|invoke)>`)
	parameterOpen = regexp.MustCompile(`^\s*<parameter(?:=| name=")([^<>"\s]+)"?>`)
	// A value may itself contain a closing tag, so the real one is recognised by
	// the tag that follows it.
	parameterClose = regexp.MustCompile(`</parameter>(\s*(?:<parameter[= ]|</function>|</invoke>))`)

	// mistralName matches Mistral's newer format up to the brace that opens the arguments.
	mistralName = regexp.MustCompile(`^([\w.-]+)(?:\[CALL_ID\]\w+)?(?:\[ARGS\]\s*)?\{`)
)

// parseCalls reads complete calls from the start of text. It returns them and the
// text that it could not read.
func parseCalls(text string) (calls []model.ToolCall, rest string) {
	for {
		text = text[len(betweenCalls.FindString(text)):]
		next, after := parseCall(text)
		if len(next) == 0 {
			return calls, text
		}
		calls, text = append(calls, next...), after
	}
}

// parseCall reads one call, or one JSON list of calls, from the start of text.
func parseCall(text string) (calls []model.ToolCall, rest string) {
	if open := functionOpen.FindStringSubmatch(text); open != nil {
		arguments, rest := cutXMLArguments(text[len(open[0]):])
		end := functionClose.FindString(rest)
		if end == "" {
			return nil, text
		}
		return wellFormed(open[1], arguments), rest[len(end):]
	}
	if name := mistralName.FindStringSubmatch(text); name != nil {
		arguments, rest, _ := cutJSON(text[len(name[0])-len("{"):])
		return wellFormed(name[1], arguments), rest
	}
	value, rest, _ := cutJSON(text)
	return jsonCalls(value), rest
}

// wellFormed returns a list of one call, or nil unless arguments is an object.
func wellFormed(name string, arguments []byte) []model.ToolCall {
	call := NewCall("", name, string(arguments), false)
	if len(arguments) == 0 || call.Malformed != "" {
		return nil
	}
	return []model.ToolCall{call}
}

// cutJSON splits text after the JSON value that it starts with.
func cutJSON(text string) (value json.RawMessage, rest string, ok bool) {
	decoder := json.NewDecoder(strings.NewReader(text))
	if decoder.Decode(&value) != nil {
		return nil, text, false
	}
	return value, text[decoder.InputOffset():], true
}

// cutXMLArguments reads the body of a function element, which is a JSON object or
// a series of parameter elements. The markup has no types, so every parameter is
// a string. Belay converts each one later, when it checks the tool's schema.
func cutXMLArguments(text string) (arguments []byte, rest string) {
	if value, rest, ok := cutJSON(text); ok {
		return value, rest
	}
	values := map[string]string{}
	for open := parameterOpen.FindStringSubmatch(text); open != nil; open = parameterOpen.FindStringSubmatch(text) {
		name, body := open[1], text[len(open[0]):]
		end := parameterClose.FindStringSubmatchIndex(body)
		_, repeated := values[name]
		// If a closing tag is missing, the value would swallow the next parameter.
		if end == nil || repeated || strings.Contains(body[:end[0]], "<parameter") {
			return nil, text
		}
		values[name], text = trimOneLineBreak(body[:end[0]]), body[end[2]:]
	}
	arguments, _ = plainjson.Marshal(values) // Strings always encode.
	return arguments, text
}

// trimOneLineBreak removes the line breaks that put a value on its own lines. Any
// other white space may matter, as in a file's content.
func trimOneLineBreak(value string) string {
	lineBreak := "\n"
	if strings.HasPrefix(value, "\r\n") {
		lineBreak = "\r\n"
	}
	return strings.TrimSuffix(strings.TrimPrefix(value, lineBreak), lineBreak)
}

// jsonCall has the fields of a call in JSON, under each of the names that models use.
type jsonCall struct {
	ID, Type                    string
	Name, Tool                  string
	Arguments, Parameters, Args json.RawMessage
	// Function and ToolCalls wrap calls as OpenAI's API does.
	Function  json.RawMessage
	ToolCalls json.RawMessage `json:"tool_calls"`
}

// jsonCalls reads a call, or a list of calls, in JSON. It returns nil if the value
// has any field that a call does not have.
func jsonCalls(value json.RawMessage) []model.ToolCall {
	if !bytes.HasPrefix(value, []byte("[")) {
		value = json.RawMessage("[" + string(value) + "]")
	}
	var list []jsonCall
	decoder := json.NewDecoder(bytes.NewReader(value))
	decoder.DisallowUnknownFields()
	if decoder.Decode(&list) != nil {
		return nil
	}
	var calls []model.ToolCall
	for _, written := range list {
		// If a value is present under two names, the result is not valid JSON.
		call := wellFormed(cmp.Or(written.Name, written.Tool), slices.Concat(written.Arguments, written.Parameters, written.Args))
		if wrapped := slices.Concat(written.Function, written.ToolCalls); len(wrapped) > 0 {
			call = jsonCalls(wrapped)
		}
		if call == nil {
			return nil
		}
		calls = append(calls, call...)
	}
	return calls
}
