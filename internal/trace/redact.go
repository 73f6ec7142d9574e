package trace

import (
	"cmp"
	"encoding/json"
	"regexp"
	"strings"

	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/text/plainjson"
)

const (
	redacted = "[redacted]"

	maxLineBytes     = 200
	maxTextBytes     = 2000
	maxArgumentBytes = 32 << 10
	// lookahead is how many bytes are searched beyond those that will be kept, so
	// that a secret which crosses the cut is still recognised.
	lookahead = 1000

	// secretName matches the end of a name under which a secret is kept.
	secretName = `(?:passw(?:or)?d|passphrase|secrets?|token|credentials?|authorization|cookies?|(?:\b|_)(?:pass|auth)|` +
		`(?:api|access|private|secret|signing|encryption|license|account|master|ssh)[-_ ]?keys?|_key)`
	secretValue = `(?:"[^"\n]*"?|'[^'\n]*'?|[^\s"'&;,=][^\s"'&;]*)`
)

var secretKey = regexp.MustCompile(`(?i)` + secretName + `$`)

// secrets are the patterns to redact. The first group of each match is kept, and the
// rest is replaced.
var secrets = []*regexp.Regexp{
	regexp.MustCompile(`(?s)()-----BEGIN [A-Z ]*PRIVATE KEY.*?(?:-----END [A-Z ]*-----|$)`),
	regexp.MustCompile(`(?i)((?:authorization|cookie): *)[^"'\n]+`),
	regexp.MustCompile(`(?i)(\bbearer +)[\w.~+/=-]{8,}`),
	regexp.MustCompile(`(?i)(` + secretName + `\\?["']?(?:[ \t]*(?::=|=)[ \t]*|:[ \t]+|["']:))\\?` + secretValue),
	regexp.MustCompile(`(?i)(--[\w-]*` + secretName + ` +)` + secretValue),
	regexp.MustCompile(`((?:\s-u|--user)[ =]["']?[^\s:"']+:)[^\s"']+`),
	regexp.MustCompile(`()\b(?:sk-|[sr]k_(?:live|test)_|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|npm_|hf_|AIza|ya29\.)[\w-]{16,}`),
	regexp.MustCompile(`()\b(?:A[KS]IA[A-Z0-9]{16}|eyJ[\w-]{8,}\.[\w.-]{8,})`),
}

var urlPassword = regexp.MustCompile(`(://[^\s/:@]*:)[^\s/]+@`)

func redact(text string) string {
	for _, secret := range secrets {
		text = secret.ReplaceAllStringFunc(text, func(match string) string {
			if strings.HasPrefix(match, "PASS: ") { // Test runners print this, and it is not a password.
				return match
			}
			return secret.ReplaceAllString(match, "${1}"+redacted)
		})
	}
	return urlPassword.ReplaceAllString(text, "${1}"+redacted+"@")
}

// excerpt returns the start of a text, without its secrets.
func excerpt(text string) string {
	kept := redact(clip.Head(text, maxTextBytes+lookahead))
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
				value[i] = redacted
			}
			flag, _ := item.(string)
			hide = strings.HasPrefix(flag, "--") && secretKey.MatchString(flag)
		}
	case map[string]any:
		// Headers and variables often come as {"name": …, "value": …}.
		label, _ := value["name"].(string)
		if label == "" {
			label, _ = value["key"].(string)
		}
		for name, item := range value {
			if secretKey.MatchString(name) || name == "value" && secretKey.MatchString(label) {
				value[name] = redacted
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
