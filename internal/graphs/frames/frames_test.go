package frames_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/graphs/frames"
)

func TestObjectsAreFoundPastProseAndFences(t *testing.T) {
	found, rest, err := frames.Split("Here:\n```json\n{\"a\": \"}{\"}\n```\n{\"b\": {}} and {\"c\": [")
	require.NoError(t, err)
	require.Equal(t, []string{`{"a": "}{"}`, `{"b": {}}`}, found)
	require.Equal(t, `{"c": [`, rest)

	found, _, err = frames.Split("{} {name} {}")
	require.Error(t, err)
	require.Equal(t, []string{"{}"}, found)
}

func FuzzAStreamGivesTheSameFramesHoweverItIsCut(f *testing.F) {
	for _, text := range []string{"```json\n{\"base\": 0, \"steps\": [{\"id\": \"é}\\\"\"}]}\n```\n{\"base\": 1}", "{}{}{", "{} {x} {}", `} {"a": 1e5}`} {
		f.Add(text, uint8(0))
		f.Add(text, uint8(6))
	}
	f.Fuzz(func(t *testing.T, text string, size uint8) {
		want, rest, _ := frames.Split(text)
		unread := text
		for _, frame := range want {
			require.True(t, json.Valid([]byte(frame)), frame)
			passed, after, found := strings.Cut(unread, frame)
			require.True(t, found && !strings.Contains(passed, "{"), "%q is not the next object", frame)
			unread = after
		}
		require.True(t, strings.HasSuffix(unread, rest))

		var got []string
		stream := frames.Stream{Limit: len(text)}
		for piece := range slices.Chunk([]byte(text), int(size)+1) {
			got = append(got, stream.Add(string(piece))...)
		}
		require.Equal(t, want, got)
	})
}
