package eval

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/belay/belay/model/script"
)

func TestChecksOfCallsAndOfStructuredOutput(t *testing.T) {
	t.Parallel()
	agent := script.Script{Replies: []script.Reply{
		calling("write_file", map[string]any{"path": "a.txt", "content": strings.Repeat("long ", 20_000)}),
		calling("write_file", map[string]any{"path": "b.txt", "content": "b"}),
		calling("shell", map[string]any{"command": "curl x", "network": true}),
		{Text: `{"total": 2.0, "customer": {"id": "7", "name": "N"}, "tags": ["a", "b"]}`},
	}}
	attempt := try(t, agent, `output_schema: {type: object}
checks:
  - {tool_called: write_file, times: 2}
  - {tool_called: write_file, args: {path: a.txt}, when: size(args.content) == 100000}
  - {tool_not_called: write_file, args: {path: c.txt}}
  - {output_has: {total: 2, customer: {id: "7"}}}
  - {output_satisfies: "'b' in output.tags"}

  - {tool_called: write_file, times: 1}
  - {tool_called: write_file, args: {path: c.txt}}
  - {tool_called: shell}
  - {tool_not_called: shell}
  - {tool_not_called: write_file, when: args.misspelt == 1}
  - {output_has: {tags: [a]}}
  - {output_satisfies: output.total > 2}
`)
	require.Equal(t, []string{
		"write_file is called 1 time", `write_file is called with {"path":"c.txt"}`, "shell is called", "shell is not called",
		"write_file is not called when args.misspelt == 1", `the output has {"tags":["a"]}`, "the output satisfies output.total > 2",
	}, failed(attempt), attempt.Error)
}

func TestAMistakenCheckOfBehaviourIsRefused(t *testing.T) {
	for check, want := range map[string]string{
		"{tool_called: a, times: 0}": "tool_not_called", "{tool_not_called: a, times: 1}": "only a tool_called",
		"{tool_called: a, when: 'output.x'}": "checks[0].when", "{tool_called: a, args: [1]}": "checks[0].args", "{output_has: }": "blank",
	} {
		_, err := Load(folder(t, "e.yaml", header+"checks: ["+check+"]"))
		require.ErrorContains(t, err, want, check)
	}
}
