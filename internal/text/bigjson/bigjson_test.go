package bigjson

import (
	"encoding/json"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/text/plainjson"
)

type Part struct {
	Text string          `json:"text,omitempty"`
	Raw  json.RawMessage `json:"raw,omitempty"`
}

type shouted struct{ Text string }

func (s *shouted) MarshalText() ([]byte, error) { return []byte("!" + s.Text), nil }

// shapes returns values that hold two texts in each of the ways that need different handling.
func shapes(a, b string) []any {
	type hidden struct{ Inner string }
	return []any{
		nil, a, &a, []string{a, "", b}, []byte(a), map[string]string{"b": b, "a": a}, json.RawMessage(a),
		struct {
			First string
			Part
			Parts   []Part
			Pointer *Part
			Nil     *Part
			Any     any
			hidden
			private string
		}{a, Part{Text: b}, []Part{{Text: a}, {}, {Text: b}}, &Part{Text: a}, nil, Part{Text: b}, hidden{a}, b},
		[]Part{{Text: b, Raw: json.RawMessage(a)}},
		[]any{&shouted{a}, shouted{b}, []shouted{{a}}, b},
		struct {
			Skipped string `json:"-"`
			Kept    string
		}{a, b},
		struct {
			Twice string `json:",string"`
			Once  string
		}{a, b},
		struct {
			Part
			Shadows string `json:"text"`
		}{Part{Text: a}, b},
	}
}

func FuzzMarshalGivesTheSameBytesAsEncodingJSON(f *testing.F) {
	f.Add("a long <text> & \"more\"\n\u2028", "漢字🎉é漢字🎉é")
	f.Add(`{ "name": ["<b>", 1.50] }`, "\xf0\x9f\x8e\xf0\x9f\x8e\x89\x89\x89\x89\x89\x89\x89\x89\x89\x00")
	f.Add("short", "only the other is long")
	f.Fuzz(func(t *testing.T, a, b string) {
		values := shapes(a, b)
		for escapeHTML, reference := range map[bool]func(any) ([]byte, error){true: json.Marshal, false: plainjson.Marshal} {
			for i, value := range values {
				want, wantErr := reference(value)
				got, err := marshal(value, escapeHTML, 8)
				require.Equal(t, wantErr != nil, err != nil, "shape %d: %v", i, err)
				require.Equal(t, string(want), string(got), "shape %d", i)
			}
		}
		require.Equal(t, shapes(a, b), values, "the values were changed")
	})
}

func TestAValueThatContainsItselfIsAnError(t *testing.T) {
	type loop struct {
		Text string
		Next *loop
	}
	value := &loop{Text: "long enough"}
	value.Next = value
	_, err := marshal(value, true, 8)
	require.ErrorContains(t, err, "cycle")
}

func TestALongTextIsCopiedOnce(t *testing.T) {
	if testing.Short() {
		t.Skip("the race detector makes encoding/json drop the buffers that it would reuse")
	}
	value := []Part{{Text: strings.Repeat("a line of text\n", 2<<20)}}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	data, err := Marshal(value)
	runtime.ReadMemStats(&after)
	require.NoError(t, err)
	require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(len(data))*3/2)
}

func TestOutlineCutsValuesButNotNames(t *testing.T) {
	for data, want := range map[string]string{
		`{"a long name" : "a long value", "n": 123456789}`: `{"a long name" : "a lo", "n": 123456789}`,
		`["abcd", "abcde", ":", {"x": "abcde"}]`:           `["abcd", "abcd", ":", {"x": "abcd"}]`,
		`["abc\"def", "ab\u00e9cd", "\\\\\\", "\":\":"]`:   `["abc", "ab", "\\\\", "\":"]`,
		`"abcde"`: `"abcd"`,
	} {
		require.Equal(t, want, string(Outline([]byte(data), 4)))
	}
}

func FuzzOutlineKeepsTheStructure(f *testing.F) {
	f.Add(`{"a":"x\\","a":["\ud83c\udf89",{"b\"":"\"c\":"}]}`)
	f.Add(`"\u12`)
	// structure returns a value without the text of its strings.
	var structure func(any) any
	structure = func(value any) any {
		switch value := value.(type) {
		case string:
			return ""
		case []any:
			for i := range value {
				value[i] = structure(value[i])
			}
		case map[string]any:
			for name := range value {
				value[name] = structure(value[name])
			}
		}
		return value
	}
	f.Fuzz(func(t *testing.T, data string) {
		outline := Outline([]byte(data), 1)
		var want, got any
		if json.Unmarshal([]byte(data), &want) == nil {
			require.NoError(t, json.Unmarshal(outline, &got))
			require.Equal(t, structure(want), structure(got))
		}
	})
}
