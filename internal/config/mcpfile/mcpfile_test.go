package mcpfile_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/config/mcpfile"
)

func parseEntry(t *testing.T, entry string) mcpfile.Server {
	t.Helper()
	file, err := mcpfile.Parse("f.json", []byte(`{"mcpServers": {"s": `+entry+`}}`))
	require.NoError(t, err)
	require.Len(t, file.Servers, 1)
	return file.Servers[0]
}

func TestEachToolsSpellingOfAnEntryIsRead(t *testing.T) {
	const address = "https://example.com/mcp"
	for entry, want := range map[string]mcpfile.Server{
		`{"command": "npx", "args": ["-y", "a b", 8080], "alwaysAllow": ["x"], "timeout": 5}`:  {Command: []string{"npx", "-y", "a b", "8080"}},
		`{"type": "stdio", "command": "s", "env": {"N": 1, "B": true, "X": null}, "cwd": "d"}`: {Command: []string{"s"}, Env: map[string]string{"N": "1", "B": "true"}, Dir: "d"},
		`{"command": "npx -y orders", "args": []}`:                                             {Command: []string{"npx", "-y", "orders"}},
		`{"command": "/My Programs/orders"}`:                                                   {Command: []string{"/My Programs/orders"}},
		`{"type": "local", "command": ["uvx", "x"], "tools": ["*"]}`:                           {Command: []string{"uvx", "x"}},
		`{"command": "s", "disabled": false, "disabledTools": ["wipe"]}`:                       {Command: []string{"s"}, Exclude: []string{"wipe"}},
		`{"command": "s", "envFile": ".env", "includeTools": ["a"]}`:                           {Command: []string{"s"}, Include: []string{"a"}, Unsupported: []string{"envFile"}},

		`{"type": "http", "url": "@", "headers": {"X": "y"}}`: {URL: address, Headers: map[string]string{"X": "y"}},
		`{"type": "streamable-http", "url": "@"}`:             {URL: address},
		`{"transportType": "streamableHttp", "URL": " @ "}`:   {URL: address},
		`{"serverUrl": "@"}`:                                  {URL: address},
		`{"httpUrl": "@"}`:                                    {URL: address},
		`{"transport": "SSE", "url": "@"}`:                    {URL: address, SSE: true},
		`{"url": "@/sse?v=1"}`:                                {URL: address + "/sse?v=1", SSE: true},
		`{"type": "http", "url": "@/sse"}`:                    {URL: address + "/sse"},

		`{"url": "@", "oauth": {"clientId": "c", "callbackPort": 8080, "scopes": "a b"}}`: {URL: address, ClientID: "c", CallbackPort: 8080, Scopes: []string{"a", "b"}},
		`{"url": "@", "auth": {"CLIENT_ID": "c", "CLIENT_SECRET": "s", "scopes": ["a"]}}`: {URL: address, ClientID: "c", ClientSecret: "s", Scopes: []string{"a"}},
	} {
		want.ID = "s"
		assert.Equal(t, want, parseEntry(t, strings.ReplaceAll(entry, "@", address)), entry)
	}
}

func TestAFileIsReadAsEditorsSaveIt(t *testing.T) {
	for _, text := range []string{
		"\ufeff{\r\n\t\"mcpServers\": {\"a\": {\"url\": \"http://h//x\"}}\r\n}\r\n\r\n",
		"// ours\n{\"servers\": {\"a\": {\"url\": \"http://h//x\",}, /* none */}, \"inputs\": []}",
		`{"a": {"url": "http://h//x"}}`,
		`{"$schema": "s", "mcp_servers": {"off": {"disabled": true}, "a": {"url": "http://h//x"}, "no": {"enabled": false}}}`,
	} {
		file, err := mcpfile.Parse("f.json", []byte(text))
		require.NoError(t, err, text)
		assert.Equal(t, []mcpfile.Server{{ID: "a", URL: "http://h//x"}}, file.Servers, text)
	}
}

func TestAMistakeNamesItsPlaceAndNoValue(t *testing.T) {
	for text, want := range map[string]string{
		"{\n\"mcpServers\": {\n\"a\" \"hunter2\"}}": "f.json:3: not valid JSON",
		"\xff\xfe{\x00}\x00":                        "save it as UTF-8",
		`{"mcpServer": {"a": {"url": "hunter2"}}}`:  "no servers were found",
		`{"mcpServers": ["hunter2"]}`:               "no servers were found",
	} {
		_, err := mcpfile.Parse("f.json", []byte(text))
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
	for entry, want := range map[string]string{
		`{"command": "s", "args": "hunter2"}`:     "mcpServers.s.args: expected an array",
		`{"command": "s", "env": "K=hunter2"}`:    "expected an object",
		`{"command": "s", "disabled": "hunter2"}`: "true or false",
		`{"command": "s 'hunter2'"}`:              `put each argument in "args"`,
		`{"type": "ws", "url": "hunter2"}`:        "use stdio, http or sse",
		`{"type": "http", "command": "hunter2"}`:  "give either",
		`{"command": "s", "url": "hunter2"}`:      "give either",
		`"hunter2"`:                               "give either",
	} {
		err := parseEntry(t, entry).Err
		require.ErrorContains(t, err, want, entry)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestAnyNameGivesAValidAndDistinctID(t *testing.T) {
	long := strings.Repeat("n", 40)
	file, err := mcpfile.Parse("f.json", []byte(strings.ReplaceAll(
		`{"My Server": @, "@21st-dev/magic": @, "天气": @, "地图": @, "": @, "`+long+`1": @, "`+long+`2": @, "My.Server": @}`, ": @", `: {"command": "s"}`)))
	require.NoError(t, err)
	for _, server := range file.Servers[:7] {
		assert.NoError(t, server.Err)
		assert.Regexp(t, `^[A-Za-z][A-Za-z0-9_-]{0,29}$`, server.ID)
	}
	assert.Equal(t, "My-Server", file.Servers[0].ID)
	assert.Equal(t, "mcp-21st-dev-magic", file.Servers[1].ID)
	assert.ErrorContains(t, file.Servers[7].Err, "rename one")
}

func lookup(name string) (string, bool) {
	value, ok := map[string]string{"SET": "value", "EMPTY": "", "NESTED": "${SET}", "ROOT": "/"}[name]
	return value, ok
}

func TestVariablesAreExpandedOnce(t *testing.T) {
	for text, want := range map[string]string{
		"a${SET}b${env:SET}":     "avaluebvalue",
		"${EMPTY}":               "",
		"${SET:-x}${EMPTY:-y}":   "valuey",
		"${UNSET:-http://h:1/a}": "http://h:1/a",
		"${UNSET:-}":             "",
		"${UNSET:-${SET}/a}":     "value/a",
		"${NESTED}":              "${SET}",
		"$SET ${1} ${":           "$SET ${1} ${",
		"${workspaceFolder}/a":   "/project/a",
		"${PWD}":                 "/project",
	} {
		server, _, err := mcpfile.Server{Command: []string{text}, Dir: "sub"}.Expand("/project", lookup)
		require.NoError(t, err, text)
		assert.Equal(t, []string{want}, server.Command, text)
		assert.Equal(t, "/project/sub", server.Dir)
	}
	for text, want := range map[string]string{"${UNSET}": "UNSET is not set", "${input:api-key}": "not supported"} {
		_, _, err := mcpfile.Server{Headers: map[string]string{"X": text}}.Expand("", lookup)
		assert.ErrorContains(t, err, want)
	}
	assert.Equal(t, []string{"A", "B", "C"}, mcpfile.Server{URL: "${C}${A:-${B}}${PWD}${C}"}.Variables())
}

func TestSecretsAreToldFromSettings(t *testing.T) {
	_, secrets, err := mcpfile.Server{
		Command: []string{"s", "--api-key", "s1", "--token=s2", "--port", "8080", "postgres://me:s3@db/x", "Authorization: Bearer s4", "${ROOT}"},
		Env:     map[string]string{"GITHUB_TOKEN": "s5", "LEVEL": "verbose", "ANY": "${SET}"},
		Headers: map[string]string{"Authorization": "Bearer s6", "Accept": "application/json"},
		URL:     "https://example.com/s7s7s7s7s7s7s7s7s7s7/mcp?key=s8&v=1",
	}.Expand("", lookup)
	require.NoError(t, err)
	assert.ElementsMatch(t, []string{"s1", "s2", "s3", "s4", "Bearer s4", "s5", "value", "s6", "Bearer s6", "s7s7s7s7s7s7s7s7s7s7", "s8"}, secrets)
}

func TestAVersionComesFromItsCopyOrIsRefused(t *testing.T) {
	state, path := t.TempDir(), filepath.Join(t.TempDir(), mcpfile.Name)
	require.NoError(t, os.WriteFile(path, []byte(`{"a": {"command": "approved"}}`), 0o600))
	approved, err := mcpfile.Read(path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, []byte(`{"a": {"command": "other"}}`), 0o600))

	_, err = mcpfile.ReadVersion(state, path, approved.Digest())
	require.ErrorContains(t, err, "has changed since it was approved")
	require.NoError(t, approved.Keep(state))
	kept, err := mcpfile.ReadVersion(state, path, approved.Digest())
	require.NoError(t, err)
	assert.Equal(t, approved, kept)
}

func TestAVariableIsASecretUnlessItIsClearlyASetting(t *testing.T) {
	for variable, isSecret := range map[string]bool{
		"JIRA_URL=https://acme.example.com":       false,
		"ANYTHING=http://localhost:8080/":         false,
		"GITHUB_OWNER=acme-widgets":               false,
		"AWS_REGION=eu-west-1":                    false,
		"GIT_AUTHOR_NAME=Zoë Example":             false,
		"USER=adalovelace":                        false,
		"SHOP=made-up-value":                      true,
		"HOOK_URL=https://example.com/T0/made-up": true,
		"API_URL=https://example.com?k=made-up":   true,
		"API_URL=https://made-up@example.com":     true,
		"SECRET_URL=https://made-up.example.com":  true,
		"AUTH_USER=made-up-value":                 true,
		"ORDERS_DB=host=db password=made-up":      true,
		"ORDERS_DB=postgres://me:made-up@db":      true,
	} {
		name, value, _ := strings.Cut(variable, "=")
		lookup := func(string) (string, bool) { return value, true }
		_, secrets, err := mcpfile.Server{Env: map[string]string{name: "${" + name + "}"}}.Expand("", lookup)
		require.NoError(t, err)
		assert.Equal(t, isSecret, slices.Contains(secrets, value), variable)

		_, secrets, err = mcpfile.Server{Env: map[string]string{"API_KEY": "${" + name + "}"}}.Expand("", lookup)
		require.NoError(t, err)
		assert.Contains(t, secrets, value, "it is used as a key")
	}
}

func TestATildeInAProgramOrItsFolderIsTheHomeFolder(t *testing.T) {
	t.Setenv("HOME", "/home/ada")
	for written, want := range map[string]string{"~/bin": "/home/ada/bin", "~": "/home/ada", "/a/~/b": "/a/~/b"} {
		server, _, err := mcpfile.Server{Command: []string{written, "~/query"}, Dir: written}.Expand("/project", lookup)
		require.NoError(t, err)
		assert.Equal(t, []string{want, "~/query"}, server.Command)
		assert.Equal(t, want, server.Dir)
	}
}
