// Package redact removes what looks like a secret from text that leaves Belay, as in a trace or a notice.
package redact

import (
	"regexp"
	"strings"
)

// Placeholder stands for a secret.
const Placeholder = "[redacted]"

const (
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

// IsSecretName reports whether a value that has this name is likely to be a secret.
func IsSecretName(name string) bool { return secretKey.MatchString(name) }

// Text returns a text with a placeholder for each secret.
func Text(text string) string {
	for _, secret := range secrets {
		text = secret.ReplaceAllStringFunc(text, func(match string) string {
			if strings.HasPrefix(match, "PASS: ") { // Test runners print this, and it is not a password.
				return match
			}
			return secret.ReplaceAllString(match, "${1}"+Placeholder)
		})
	}
	return urlPassword.ReplaceAllString(text, "${1}"+Placeholder+"@")
}
