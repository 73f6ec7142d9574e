package trace

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/text/plainjson"
	"github.com/belay/belay/internal/text/redact"
)

const (
	maxLineBytes     = 200
	maxTextBytes     = 2000
	maxArgumentBytes = 32 << 10
	// lookahead is how many bytes are searched beyond those that will be kept, so
	// that a secret which crosses the cut is still recognised.
	lookahead = 1000
)

// excerpt returns the start of a text, without its secrets.
func excerpt(text string) string {
	kept := redact.Text(clip.Head(text, maxTextBytes+lookahead))
	if len(kept) > maxTextBytes || len(text) > maxTextBytes+lookahead {
		return clip.Head(kept, maxTextBytes) + "…"
	}
	return kept
}

// line is an [excerpt] that fits on one line.
func line(text string) string { return clip.Line(excerpt(text), maxLineBytes) }

// redactJSON returns a call's arguments with each string reduced to an [excerpt], and
// with the values of secret keys removed. If the result is still too large, it
// returns the start of the result as a JSON string.
func redactJSON(arguments json.RawMessage) json.RawMessage {
	var value any
	if plainjson.Decode(arguments, &value) != nil {
		return nil
	}
	clean := encode(redactValue(value))
	if len(clean) > maxArgumentBytes {
		return encode(clip.Head(string(clean), maxArgumentBytes) + "…")
	}
	return clean
}

func redactValue(value any) any {
	switch value := value.(type) {
	case string:
		return excerpt(value)
	case []any:
		hide := false // hide is set after a flag such as --token.
		for i, item := range value {
			value[i] = redactValue(item)
			if hide {
				value[i] = redact.Placeholder
			}
			flag, _ := item.(string)
			hide = strings.HasPrefix(flag, "--") && redact.IsSecretName(flag)
		}
	case map[string]any:
		// Headers and variables often come as {"name": …, "value": …}.
		label, _ := value["name"].(string)
		if label == "" {
			label, _ = value["key"].(string)
		}
		for name, item := range value {
			if redact.IsSecretName(name) || name == "value" && redact.IsSecretName(label) {
				value[name] = redact.Placeholder
			} else {
				value[name] = redactValue(item)
			}
		}
	}
	return value
}

func encode(value any) json.RawMessage {
	encoded, _ := plainjson.Marshal(value) // The value was decoded from JSON, so it can be encoded.
	return encoded
}

// gist summarises redacted arguments in one line.
func gist(arguments json.RawMessage) string {
	var usual struct{ Command, Pattern, Path, Prompt, Question string }
	_ = json.Unmarshal(arguments, &usual) // Any other shape is shown as it is.
	whole := strings.TrimPrefix(string(arguments), "{}")
	return clip.Line(cmp.Or(usual.Command, usual.Pattern, usual.Path, usual.Prompt, usual.Question, whole), maxLineBytes)
}
