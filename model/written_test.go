package model_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/testkit/fakellm"
	"github.com/belay/belay/model"
)

const (
	jsonCall = `{"name": "read", "arguments": {"path": "a"}}`
	xmlCall  = "<function=read>\n<parameter=path>\na\n</parameter>\n</function>"
)

// forEachSplit streams content whole and then one character at a time.
func forEachSplit(t *testing.T, api fakellm.API, content string, check func(model.Message)) {
	t.Helper()
	p, _ := serve(t, api, fakellm.Options{}, fakellm.Say(content), fakellm.Say(strings.Split(content, "")...))
	for range 2 {
		reply, streamed, err := generate(t, p, ask("go"))
		require.NoError(t, err)
		assert.Equal(t, streamed, reply.Message.Text(), content)
		check(reply.Message)
	}
}

func TestACallWrittenAsTextRunsIfItsMeaningIsCertain(t *testing.T) {
	const a = `read{"path":"a"}`
	forAPIs(t, fakellm.APIs, func(t *testing.T, api fakellm.API) {
		for _, c := range []struct{ prose, markup, want string }{
			{"", jsonCall + "\n", a},
			{"", `{"name":"read","parameters":{"path":"a"}}`, a},
			{"", `{"arguments":{"path":"a"},"name":"read"}`, a},
			{"", `{"tool":"read","args":{"path":"a"}}`, a},
			{"", `{"tool_calls":[{"type":"function","function":{"name":"read","arguments":"{\"path\":\"a\"}"}}]}`, a},
			{"", "[" + jsonCall + "," + jsonCall + "]", a + a},
			{"", "<tool_call>\n" + xmlCall + "\n</tool_call>", a},
			{"", strings.ReplaceAll(xmlCall, "\n", "\r\n"), a},
			{"I will read it.\n\n", xmlCall + "\n</tool_call>", a},
			{"Is 1 < 2? See `[x]`.\n", "<tool_call>\n" + jsonCall + "\n</tool_call>\n<tool_call>" + jsonCall, a + a},
			{"Reading. ", `<tool_call>{"name":"read","arguments":"{\"path\":\"a\"}"}</tool_call>`, a},
			{"Reading", "[TOOL_CALLS][" + jsonCall + "]", a},
			{"", `[TOOL_CALLS]read[ARGS]{"path":"a"}[TOOL_CALLS]read{"path":"a"}`, a + a},
			{"", `<function=read>{"path":"a"}</function>`, a},
			{"", `<function_calls><invoke name="read"><parameter name="path">a</parameter></invoke></function_calls>`, a},
			{"", "<function=absent>\n</function>", "absent{}"},
			{"", "<function=read>\n<parameter=path>\n  ```</parameter> 7\n\n</parameter>\n</function>", "read{\"path\":\"  ```</parameter> 7\\n\"}"},
		} {
			forEachSplit(t, api, c.prose+c.markup, func(m model.Message) {
				got := ""
				for _, call := range m.Calls {
					got += call.Malformed + call.Name + string(call.Arguments)
				}
				assert.Equal(t, c.want, got, c.markup)
				if api == fakellm.Ollama || api == fakellm.OpenAI {
					assert.Equal(t, c.prose, m.Text())
				}
			})
		}
	})
}

func TestAnUncertainWrittenCallNeitherRunsNorAnswers(t *testing.T) {
	forAPIs(t, fakellm.APIs, func(t *testing.T, api fakellm.API) {
		for _, content := range []string{
			"Reading.\n<tool_call>",
			`[read(path="a")]`,
			`read({"path": "a"})`,
			"<read>\n<path>a</path>\n</read>",
			"<tool_call>\n<function=read>\n<parameter=path>\na",
			"<function=read>\n<parameter=path>\na\n</parameter>",
			"<function=read>\n<parameter=path>\na\n<parameter=b>\nb\n</parameter>\n</function>",
			"<function=read><parameter=path>a</parameter><parameter=path>b</parameter></function>",
			`<tool_call>{"name": "read", "arguments": {"path": "a}</tool_call>`,
			`{"name": "read", "arguments": {"pa`,
			xmlCall + "\nThe file says hello.",
			"For example: " + xmlCall,
			"I will read it.\n" + jsonCall,
			"```json\n" + jsonCall + "\n```",
			"<tool_call>read\n<arg_key>path</arg_key><arg_value>a</arg_value></tool_call>",
			`<|tool_calls_section_begin|><|tool_call_begin|>functions.read:0<|tool_call_argument_begin|>{}`,
			"<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>read<｜tool▁sep｜>{}",
		} {
			forEachSplit(t, api, content, func(m model.Message) {
				require.Len(t, m.Calls, 1, content)
				assert.Contains(t, m.Calls[0].Malformed, "written as text", content)
				assert.JSONEq(t, "{}", string(m.Calls[0].Arguments))
				assert.Equal(t, content, m.Text())
			})
		}
		p, _ := serve(t, api, fakellm.Options{}, fakellm.Reply{Text: []string{xmlCall}, Length: true})
		req := ask("go")
		assert.Contains(t, advance(t, p, &req).Message.Calls[0].Malformed, "cut off")
		advance(t, p, &req)
	})
}

func TestAnAnswerAboutCallsStaysText(t *testing.T) {
	forAPIs(t, fakellm.APIs, func(t *testing.T, api fakellm.API) {
		for _, content := range []string{
			"Qwen writes:\n```xml\n<tool_call>\n" + xmlCall + "\n</tool_call>\n```",
			"Like this:\n~~~\n" + jsonCall + "\n~~~\nThat is all.",
			"It sends `<tool_call>" + jsonCall + "</tool_call>` instead.",
			"The parser looks for <tool_call> tags and for [TOOL_CALLS] too.",
			"It is wrapped in a <tool_call> tag",
			"For example: " + jsonCall,
			jsonCall + " would read it.",
			`{"name":"erase","arguments":{}}`,
			`{"name":"read"}`,
			`{"tool":"read","function":"opens a file"}`,
			"[]",
			`read(path="a") opens the file.`,
			`print(end="")`,
			"<answer><b>42</b></answer>",
			`{"name":"read","arguments":{},"age":3}`,
			"[a link](b) and <tool",
		} {
			forEachSplit(t, api, content, func(m model.Message) {
				assert.Empty(t, m.Calls, content)
				assert.Equal(t, content, m.Text())
			})
		}
	})
}
