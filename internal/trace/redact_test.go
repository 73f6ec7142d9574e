package trace

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestSecretsInTextAreRedacted(t *testing.T) {
	filler := strings.Repeat("x", 24)
	for text, want := range map[string]string{
		"DB_PASSWORD=hunter2 make":                   "DB_PASSWORD=[redacted] make",
		`export API_KEY="two words"; ls`:             "export API_KEY=[redacted]; ls",
		"PGPASSWORD=hunter2 psql":                    "PGPASSWORD=[redacted] psql",
		`{"clientSecret": "hunter2", "n": 1}`:        `{"clientSecret": [redacted], "n": 1}`,
		`{"token":"hunter2"}`:                        `{"token":[redacted]}`,
		"password: hunter2\nuser: me":                "password: [redacted]\nuser: me",
		"login --token hunter2 --verbose":            "login --token [redacted] --verbose",
		"curl -H 'Authorization: Basic abc=' x.test": "curl -H 'Authorization: [redacted]' x.test",
		"curl -u me:hunter2 x.test":                  "curl -u me:[redacted] x.test",
		"x.test/?access_token=hunter2&page=2":        "x.test/?access_token=[redacted]&page=2",
		"postgres://me:hun@ter2@db.test/app":         "postgres://me:[redacted]@db.test/app",
		"use sk-" + filler + " or ghp_" + filler:     "use [redacted] or [redacted]",
		"a\n-----BEGIN RSA PRIVATE KEY-----\nabc":    "a\n[redacted]",
	} {
		assert.Equal(t, want, excerpt(text))
	}
}

func TestOrdinaryTextIsKept(t *testing.T) {
	for _, text := range []string{
		"go test ./auth/... -run TestToken", "max_tokens=100", "if token == nil {", "Token::Number(1)", "cat keys.txt",
		"--- PASS: TestSplit (0.00s)", "http://localhost:8080/a@b", "task-0123456789abcdefgh", "bypass=true", "author: me",
	} {
		assert.Equal(t, text, excerpt(text))
	}
}

func TestASecretAcrossTheCutIsRedacted(t *testing.T) {
	kept := excerpt(strings.Repeat(" ", maxTextBytes-12) + "sk-" + strings.Repeat("Z", 40) + strings.Repeat(" ", 9000))
	assert.NotContains(t, kept, "Z")
	assert.True(t, strings.HasSuffix(kept, "…"))
}

func TestArgumentsLoseWhatSecretNamesHold(t *testing.T) {
	assert.JSONEq(t, `{
		"apiKey": "[redacted]", "max_tokens": 12345678901234567890, "key": "colour", "credentials": "[redacted]",
		"argv": ["--password", "[redacted]", "PASS=[redacted]"],
		"headers": [{"name": "X-Api-Key", "value": "[redacted]"}, {"name": "Accept", "value": "text/plain"}]
	}`, string(redactJSON(json.RawMessage(`{
		"apiKey": "a", "max_tokens": 12345678901234567890, "key": "colour", "credentials": {"pin": 1234},
		"argv": ["--password", "b", "PASS=c"],
		"headers": [{"name": "X-Api-Key", "value": "d"}, {"name": "Accept", "value": "text/plain"}]
	}`))))
}

func TestVeryManyArgumentsAreCutAndStayJSON(t *testing.T) {
	kept := redactJSON(json.RawMessage(`{"n":[` + strings.Repeat("1,", maxArgumentBytes) + `1]}`))
	assert.True(t, json.Valid(kept))
	assert.Less(t, len(kept), maxArgumentBytes+100)
}
