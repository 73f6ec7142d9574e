package yamlfile_test

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/budgets"
	"github.com/belay/belay/internal/config/yamlfile"
)

type named struct {
	Name string `json:"name"`
}

type sample struct {
	named
	Count int               `json:"count"`
	On    *bool             `json:"on"`
	Cost  budgets.Money     `json:"cost"`
	Every yamlfile.Duration `json:"every"`
	Raw   json.RawMessage   `json:"raw"`
	Steps []named           `json:"steps"`
	Roles map[string]named  `json:"roles"`
	Later yamlfile.Node     `json:"later"`
}

func TestEveryWayToSaveAFileReadsAlike(t *testing.T) {
	const clean = "name: 7:00\ncount: 1_000\non: yes\ncost: 9007199.254740993\nevery: 5m\n" +
		"raw: {n: 12345678901234567890, at: 7:00, half: .5}\nsteps:\n  - name: |\n      a\n      😀\n"
	want := sample{
		named: named{"7:00"}, Count: 1000, On: new(true), Cost: 9007199254740993, Every: yamlfile.Duration(5 * time.Minute),
		Raw: json.RawMessage(`{"n":12345678901234567890,"at":"7:00","half":0.5}`), Steps: []named{{"a\n😀\n"}},
	}
	for name, text := range map[string]string{
		"clean":       clean,
		"CRLF":        strings.ReplaceAll(clean, "\n", "\r\n"),
		"BOM":         "\uFEFF" + clean,
		"blank lines": "\n\n---\n" + strings.Replace(clean, "\n", "\n\n", 3) + "\n\n---\n",
		"JSON": "\uFEFF{\r\n\t" + `"name":"7:00","count":1e3,"on":true,"cost":9007199.254740993,"every":"5m",` +
			`"raw":{"n":12345678901234567890,"at":"7:00","half":0.5},"steps":[{"name":"a\n\ud83d\ude00\n"}]}`,
	} {
		path := filepath.Join(t.TempDir(), "f.yaml")
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		var got sample
		require.NoError(t, yamlfile.ReadFile(path, &got), name)
		assert.Equal(t, want, got, name)
	}
	assert.ErrorIs(t, yamlfile.ReadFile(filepath.Join(t.TempDir(), "absent"), &sample{}), fs.ErrNotExist)
}

func TestMistakesNameFileLineAndField(t *testing.T) {
	for text, want := range map[string]string{
		"steps:\n  - name: a\n  - naem: b":        `f:3: steps[1].naem: unknown key: did you mean "name"?`,
		"Count: 1":                                `f:1: Count: unknown key: did you mean "count"?`,
		"roles:\n  a b: {colour: x}":              `f:2: roles["a b"].colour: unknown key: use one of name`,
		"\ncount: many":                           `f:2: count: expected a whole number, found the text "many"`,
		"count: 1.5":                              `f:1: count: expected a whole number, found 1.5`,
		"count: 010":                              `f:1: count: expected a whole number, found the text "010"`,
		"count: 1e30":                             `f:1: count: 1e30 is out of range`,
		"name: [a]":                               `f:1: name: expected text, found a list`,
		"steps: a":                                `f:1: steps: expected a list, such as [a, b], found the text "a"`,
		"every: 5":                                `f:1: every: "5" is not a length of time`,
		"cost: 0,50":                              `f:1: cost: "0,50" is not an amount of dollars`,
		"name: a\nname: b":                        `f:2: name: this key is already set on line 1`,
		"{\"raw\": {\n\"a\": 1,\n\"a\": 2}}":      `f:3: raw.a: this key is already set on line 2`,
		"{\"steps\": [\n{},\n{\"name\": {}}]}":    `f:3: steps[1].name: expected text, found a map`,
		"name: a\n---\nname: b":                   `f:2: a second document starts here`,
		"name: !state.done":                       `f:1: name: YAML reads "!state.done" as a tag`,
		"steps:\n\t- name: a":                     `f:2: not valid YAML or JSON: found character that cannot start any token (indent with spaces`,
		"raw: &a [*a]":                            `f:1: raw[0]: the alias *a refers to a value that holds it`,
		"- a":                                     `f:1: expected a map of keys and values, found a list`,
		"#" + strings.Repeat("x", 1<<20):          `f: the file is over the limit of 1 MB`,
		"raw: " + nested(500):                     `f:1: values are nested more than 400 deep`,
		`{"raw": ` + nested(500) + `}`:            `f:1: values are nested more than 400 deep`,
		"raw: " + strings.Repeat("[", 1_000_000):  `exceeded max depth`,
		"raw:\n  a0: &a0 [x, x]\n" + aliasBomb(9): `aliases expand the file to over 4 MB`,
	} {
		assert.ErrorContains(t, yamlfile.Unmarshal("f", []byte(text), &sample{}), want)
	}
}

func TestSyntaxErrorsNameTheLineAtFault(t *testing.T) {
	for text, line := range map[string]int{
		"name: a: b\ncount: 1":                                       1,
		"name: a\nroles:\n  a: {}\n  b: {}\n c: {}\ncount: 1":        5,
		"name: a\nsteps:\n  - {}\n  - {}\n  - {}\n  name: b\non: no": 6,
		"name: a\n\nraw: [1, 2\ncount: 1\n":                          3,
		"count: 1\n\nname: \"open\non: no\n":                         3,
		"count: 1\r\n\r\nname: caf\xe9\r\non: no\r\n":                3,
		"count: 1\nname: *absent\non: no":                            2,
	} {
		var mistake *yamlfile.Error
		require.ErrorAs(t, yamlfile.Unmarshal("f", []byte(text), &sample{}), &mistake)
		assert.Equal(t, line, mistake.Line, "%q: %v", text, mistake)
	}
}

func nested(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }

func aliasBomb(levels int) (text string) {
	for i := 1; i <= levels; i++ {
		text += fmt.Sprintf("  a%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 10))
	}
	return text
}

func TestAliasesAndMergesAreExpanded(t *testing.T) {
	var got sample
	require.NoError(t, yamlfile.Unmarshal("f", []byte("raw: [&a {x: 1, y: 2}, {y: 3, <<: *a}, *a]"), &got))
	assert.JSONEq(t, `[{"x":1,"y":2},{"x":1,"y":3},{"x":1,"y":2}]`, string(got.Raw))
}

func TestASubtreeKeepsItsPlace(t *testing.T) {
	var got sample
	require.NoError(t, yamlfile.Unmarshal("f", []byte("later:\n  - type: a\n    name: b\n    extra: c"), &got))
	item := got.Later.Items()[0]
	var options named
	require.NoError(t, item.Without("type", "extra").Decode(&options))
	assert.Equal(t, "b", options.Name)
	assert.ErrorContains(t, item.Without("type").Decode(&options), "f:4: later[0].extra: unknown key")
	assert.EqualError(t, got.Later.At(0, "name").Errorf("taken"), "f:3: later[0].name: taken")
	assert.EqualError(t, item.At("id").Errorf("missing"), "f:2: later[0].id: missing")
}

func FuzzWhatParsesSurvivesBeingWrittenAsYAML(f *testing.F) {
	for _, seed := range []string{"a: [1, 0.50, '1', ~, 7:00]", `{"<<": " a\nb", "": "1_0"}`, "a: &x {b: c}\nd: {<<: *x}", "a: |\n  x\n\n  y\n"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		_ = yamlfile.Unmarshal("f", data, &sample{}) // must not panic
		var first, second json.RawMessage
		if err := yamlfile.Unmarshal("f", data, &first); err != nil {
			require.NotContains(t, err.Error(), "\n")
			return
		}
		written, err := yamlfile.Marshal(first)
		require.NoError(t, err)
		require.NoError(t, yamlfile.Unmarshal("f", written, &second))
		require.Equal(t, string(first), string(second))
	})
}

func FuzzAFileReadsAlikeHoweverItIsSaved(f *testing.F) {
	for _, seed := range []string{"a: [1,\n  2]\n\nb: 'x\n  y'\n", "a: |\n  x\n\n  y\n", "# note\n- >\n  x\n  y\n- a: b", "{\n\t\"a\": 1\n}", "a: b\n  c: d"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "\r") || strings.HasPrefix(text, "\ufeff") || !utf8.ValidString(text) {
			t.Skip("it is not a clean file")
		}
		var clean, saved json.RawMessage
		cleanErr := yamlfile.Unmarshal("f", []byte(text), &clean)
		savedErr := yamlfile.Unmarshal("f", []byte("\ufeff"+strings.ReplaceAll(text, "\n", "\r\n")), &saved)
		require.Equal(t, cleanErr == nil, savedErr == nil, "%v, but saved otherwise: %v", cleanErr, savedErr)
		require.Equal(t, string(clean), string(saved))
	})
}

func BenchmarkUnmarshal(b *testing.B) {
	for _, items := range []int{10_000, 60_000} {
		data := []byte("steps:\n" + strings.Repeat("  - {name: abcd}\n", items))
		b.Run(fmt.Sprint(items), func(b *testing.B) {
			b.SetBytes(int64(len(data)))
			for b.Loop() {
				require.NoError(b, yamlfile.Unmarshal("f", data, &sample{}))
			}
		})
	}
}
