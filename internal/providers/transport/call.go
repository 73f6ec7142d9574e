package transport

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strings"

	"github.com/belay/belay/model"
)

const cutOffByLimit = "the arguments were cut off by the limit on output tokens"

// NewCall returns a tool call, which is Malformed unless its arguments are one
// whole JSON object. cut says that a limit ended the reply during this call.
func NewCall(providerID, name, arguments string, cut bool) model.ToolCall {
	call := model.ToolCall{ProviderID: providerID, Name: name, Arguments: json.RawMessage("{}")}
	arguments = strings.TrimSpace(arguments)
	var quoted string
	if strings.HasPrefix(arguments, `"`) && json.Unmarshal([]byte(arguments), &quoted) == nil && strings.HasPrefix(quoted, "{") {
		arguments = strings.TrimSpace(quoted) // The object has been encoded twice.
	}
	var compact bytes.Buffer
	err := json.Compact(&compact, []byte(arguments))
	switch {
	case name == "":
		call.Malformed = "the call names no tool"
	case err == nil && arguments[0] == '{':
		call.Arguments = compact.Bytes()
	case cut:
		call.Malformed = cutOffByLimit
	case arguments == "" || arguments == "null":
		// This is how some models call a tool that takes no arguments.
	case err == nil:
		call.Malformed = "the arguments are not a JSON object"
	case errors.Is(json.NewDecoder(strings.NewReader(arguments)).Decode(new(json.RawMessage)), io.ErrUnexpectedEOF):
		call.Malformed = "the arguments were cut off before their end"
	default:
		call.Malformed = "the arguments are not valid JSON: " + err.Error()
	}
	return call
}
