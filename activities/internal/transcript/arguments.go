package transcript

import (
	"bytes"
	"cmp"
	"encoding/json"

	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/internal/text/bigjson"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/model"
)

// Storable returns a call whose arguments are safe to store. If they are not JSON, or
// give one name twice, it replaces them and marks the call as malformed, so that it
// never runs. With a name given twice, a policy could read one value and the tool
// another.
func Storable(call model.ToolCall) model.ToolCall {
	var fault string
	switch {
	case !json.Valid(call.Arguments):
		fault = "the arguments are not JSON"
	case repeatsName(bigjson.Outline(call.Arguments, 0)):
		fault = "the arguments give one name twice"
	default:
		return call
	}
	call.Arguments, call.Malformed = json.RawMessage("{}"), cmp.Or(call.Malformed, fault)
	return call
}

func repeatsName(data []byte) bool { return countTokens(data) != countTokens(step.Canonical(data)) }

func countTokens(data []byte) (n int) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	for _, err := decoder.Token(); err == nil; _, err = decoder.Token() {
		n++
	}
	return n
}

// subjectSourceBytes is more of a string than a subject can come from, even if all of it is escaped.
const subjectSourceBytes = 4 << 10

// Subject returns a few words that say what a call is about: its command, pattern or
// path, or else its first argument if that is a string.
func Subject(args json.RawMessage) string {
	args = bigjson.Outline(args, subjectSourceBytes)
	var usual struct{ Command, Pattern, Path string }
	_ = json.Unmarshal(args, &usual) // An argument of another type is not a subject.
	if subject := cmp.Or(usual.Command, usual.Pattern, usual.Path); subject != "" {
		return clip.Line(subject, maxSubjectBytes)
	}
	decoder := json.NewDecoder(bytes.NewReader(args))
	for range 2 { // Skip the opening brace and the first name.
		_, _ = decoder.Token()
	}
	first, _ := decoder.Token()
	text, _ := first.(string)
	return clip.Line(text, maxSubjectBytes)
}
