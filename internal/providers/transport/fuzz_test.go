package transport

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/model"
)

var onlyWrite = []model.ToolSpec{{Name: "write"}}

func FuzzAWrittenCallIsWholeOrDoesNotRun(f *testing.F) {
	for _, seed := range []string{
		"I will write.\n<tool_call>{\"name\": \"write\", \"arguments\": {\"a\": 1}}</tool_call>",
		"<function=write><parameter=a>\nx\n</parameter></function>", `<invoke name="write"><parameter name="a">x</parameter></invoke>`,
		`[TOOL_CALLS]write[ARGS]{"a": 1}`, `[{"function": {"name": "write", "arguments": "{}"}}]`, "```json\n{\"name\": \"write\", \"args\": {}}\n```",
		"write(a=1)", "Use `<tool_call>{` for it.",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		calls, keep := WrittenCalls(text, onlyWrite, model.Complete)
		require.True(t, 0 <= keep && keep <= len(text))
		assert.True(t, !utf8.ValidString(text) || utf8.ValidString(text[:keep]), "a character was cut")
		assert.Equal(t, len(calls) > 0 && calls[0].Malformed == "", keep < len(text), "text is removed exactly when it becomes calls")
		for _, call := range calls {
			assert.True(t, json.Valid(call.Arguments) && call.Arguments[0] == '{', "%s", call.Arguments)
			assert.True(t, call.Malformed == "" && call.Name != "" || len(calls) == 1 && call.Malformed != "")
		}
		cutOff, _ := WrittenCalls(text, onlyWrite, model.Length)
		for _, call := range cutOff {
			assert.NotEmpty(t, call.Malformed, "a reply that was cut off runs nothing")
		}
	})
}

func FuzzAWrittenCallNeverRunsWithAnotherValue(f *testing.F) {
	for _, seed := range []string{"x", "\n a\n\n", "</parameter>", "```", `"}}</tool_call>`, "</parameter></function>", "a\r"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		if !utf8.ValidString(value) {
			t.Skip()
		}
		arguments, err := json.Marshal(map[string]string{"text": value})
		require.NoError(t, err)
		calls, _ := WrittenCalls(`<tool_call>{"name": "write", "arguments": `+string(arguments)+"}</tool_call>", onlyWrite, model.Complete)
		require.Len(t, calls, 1)
		assert.JSONEq(t, string(arguments), string(calls[0].Arguments))

		// XML has no escapes, so a value that opens another element cannot be told from one.
		if strings.Contains(value, "<function=") || strings.Contains(value, "<invoke ") || strings.Contains(value, "<parameter") {
			return
		}
		calls, _ = WrittenCalls("<function=write>\n<parameter=text>\n"+value+"\n</parameter>\n</function>", onlyWrite, model.Complete)
		require.Len(t, calls, 1)
		if calls[0].Malformed == "" {
			assert.JSONEq(t, string(arguments), string(calls[0].Arguments))
		}
	})
}
