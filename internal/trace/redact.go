package trace

import (
	"cmp"
	"encoding/json"
	"regexp"
	"strings"

	"github.com/belay/belay/internal/clip"
	"github.com/belay/belay/internal/plainjson"
)

const (
	redacted = "[redacted]"

	maxLineBytes     = 200
	maxTextBytes     = 2000
	maxArgumentBytes = 32 << 10
	// lookahead is how much is searched beyond what will be kept, so that a
	// secret across the cut is still recognised.
	lookahead = 1000

	// secretName matches the end of a name under which a secret is kept.
	secretName = `(?:passw(?:or)?d|passphrase|secrets?|token|credentials?|authorization|cookies?|(?:\b|_)(?:pass|auth)|` +
		`(?:api|access|private|secret|signing|encryption|license|account|master|ssh)[-_ ]?keys?|_key)`
	secretValue = `(?:"[^"\n]*"?|'[^'\n]*'?|[^\s"'&;,=][^\s"'&;]*)`
)

var secretKey = regexp.MustCompile(`(?i)` + secretName + `$`)

// secrets each keep their first group, and lose the rest of their match.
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
			if strings.HasPrefix(match, "PASS: ") { // as test runners print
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

// redactJSON returns a call's arguments with an [excerpt] of each string, and no
// value under a secret's name. If that is still large, it returns its start as a
// string.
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
		hide := false // after a flag such as --token
		for i, item := range value {
			if value[i] = redactValue(item); hide {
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
	encoded, _ := plainjson.Marshal(value) // It was JSON a moment ago.
	return encoded
}

// gist returns what redacted arguments are about, on one line.
func gist(arguments json.RawMessage) string {
	var usual struct{ Command, Pattern, Path, Prompt, Question string }
	_ = json.Unmarshal(arguments, &usual) // Any other shape is shown as it is.
	whole := strings.TrimPrefix(string(arguments), "{}")
	return clip.Line(cmp.Or(usual.Command, usual.Pattern, usual.Path, usual.Prompt, usual.Question, whole), maxLineBytes)
}
