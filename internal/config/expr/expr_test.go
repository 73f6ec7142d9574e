package expr_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/config/expr"
)

var state = expr.Vars{"state": json.RawMessage(`{"n": 51, "x": 50.5, "big": 9007199254740993, "s": "Hi", "list": [1, 2], "none": null}`)}

func TestExpressionsGiveJSON(t *testing.T) {
	for source, want := range map[string]string{
		`state.n > 50 && state.x > 50 && state.n > 50.5 && state.n == 51.0`: `true`,
		`[state.n + 1, state.x * 2, state.n - 0.5, state.n / 2, 1 / 2.0]`:   `[52,101,50.5,25,0.5]`,
		`state.big + 0`: `9007199254740993`,
		`{"b": state.s.lowerAscii() + "<", "a": state.none}`:     `{"a":null,"b":"hi<"}`,
		`state.list.map(i, i * 2) + state.list.filter(i, i > 1)`: `[2,4,2]`,
		`has(state.absent) ? 1 : state.?absent.orValue(7)`:       `7`,
	} {
		program, err := expr.Compile(source, "state")
		require.NoError(t, err)
		got, err := program.Eval(t.Context(), state)
		require.NoError(t, err)
		assert.Equal(t, want, string(got))
	}
}

func TestBadConditionsAreRefusedInOneLine(t *testing.T) {
	for source, want := range map[string]string{
		"state.n >":  "column 10: Syntax error",
		"stat.n > 1": "undeclared reference to 'stat' (did you mean 'state'?); it can use state",
		`"yes"`:      "it gives string, not true or false",
	} {
		_, err := expr.CompileBool(source, "state")
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "\n")
	}
}

func TestEvaluationFailsRatherThanGuesses(t *testing.T) {
	for source, want := range map[string]string{
		"state.absent > 1": "no such key: absent",
		"state.s > 1":      "no such overload",
		"state.none + 1":   "+ does not apply to null",
		"state.n":          "it gives int, not true or false",
		"[state.s]" + strings.Repeat(".map(s, s + s)", 26) + " == []":                        "cost limit exceeded",
		"[state.list]" + strings.Repeat(".map(s, s + s)", 26) + " == []":                     "cost limit exceeded",
		strings.Repeat("[0,1,2,3,4,5,6,7,8,9].all(i, ", 9) + "true" + strings.Repeat(")", 9): "cost limit exceeded",
	} {
		program, err := expr.CompileBool(source, "state")
		require.NoError(t, err)
		_, err = program.Bool(t.Context(), state)
		assert.ErrorContains(t, err, want)
	}
}
