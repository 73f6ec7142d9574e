package schedule_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/graph"
	"github.com/belay/belay/internal/graphs/schedule"
	"github.com/belay/belay/internal/testkit/testenv"
)

func TestTemplatesKeepTypesAndLiterals(t *testing.T) {
	t.Parallel()
	state := graph.State{"n": json.RawMessage(`9007199254740993`), "a-b": json.RawMessage(`["x"]`), "s": json.RawMessage(`"${state.n}"`)}
	args, err := schedule.Arguments(t.Context(), graph.Tool("a", "t", []byte(nil)), state)
	require.NoError(t, err)
	assert.Equal(t, `{}`, string(args))
	for template, want := range map[string]string{
		`${state.n}`:              `9007199254740993`,
		`n=${state.n}`:            `"n=9007199254740993"`,
		`${state["a-b"]}`:         `["x"]`,
		`${state.s}!`:             `"${state.n}!"`,
		`$${HOME} $5`:             `"${HOME} $5"`,
		`${{"}": 1}['}']}`:        `1`,
		`${state.size()}`:         `3`,
		`${state.?no.orValue(0)}`: `0`,
	} {
		args, err := schedule.Arguments(t.Context(), graph.Tool("a", "t", map[string]string{"v": template}), state)
		require.NoError(t, err, template)
		assert.Equal(t, `{"v":`+want+`}`, string(args), template)
	}
}

func TestAnExpressionHasACostLimit(t *testing.T) {
	t.Parallel()
	state := graph.State{"l": json.RawMessage("[" + strings.Repeat("1,", 999) + "1]")}
	_, err := schedule.Holds(t.Context(), `state.l.all(a, state.l.all(b, state.l.all(c, true)))`, state)
	assert.ErrorContains(t, err, "cost limit")
}

func shell(command string) graph.Node {
	return graph.Tool("a", "shell", map[string]string{"command": command})
}

func TestAValueInAShellCommandStaysOneWord(t *testing.T) {
	t.Parallel()
	bash, dir := testenv.Program(t, "bash"), t.TempDir()
	node := shell(`X=${state.v}; export Y=${state.v}; printf '[%s]' ${state.v} "a ${state.v} b" 'c${state.v}' "$(printf %s. ${state.v})" "$X"`)
	for _, v := range []string{"; touch m", "$(touch m)", "`touch m`", `'; touch m; '`, `"; touch m; "`, "\ntouch m\n", `\`, "*", "~", ""} {
		state, err := graph.StateOf(map[string]string{"v": v})
		require.NoError(t, err)
		encoded, err := schedule.Arguments(t.Context(), node, state)
		require.NoError(t, err)
		var args struct{ Command string }
		require.NoError(t, json.Unmarshal(encoded, &args))
		cmd := exec.Command(bash, "-c", args.Command)
		cmd.Dir = dir
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", output)
		assert.Equal(t, strings.ReplaceAll("[V][a V b][cV][V.][V]", "V", v), string(output))
	}
	files, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Empty(t, files)
}

func TestAValueIsRefusedWhereQuotingWouldNotHold(t *testing.T) {
	t.Parallel()
	for _, command := range []string{
		"cat <<E\n${state.v}\nE", "cat <<'E'\n${state.v}\nE", "cat <<E\n$(echo ${state.v})\nE", "echo `echo ${state.v}`",
		"echo $((${state.v}))", "[[ ${state.v} -eq 1 ]]", "ls # ${state.v}", `echo \${state.v}`, `echo "\${state.v}"`,
		"echo $${X:-${state.v}}", "echo $'${state.v}'", "a[${state.v}]=1", `echo "${state.v}`,
		"declare -i n=${state.v}", "f() { local -a l=${state.v}; }",
	} {
		assert.Error(t, graph.New("", shell(command)).Check(), command)
	}
}
