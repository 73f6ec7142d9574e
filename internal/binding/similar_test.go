package binding_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/harness"
)

func TestANearlyRightNameLeadsToTheHiddenTool(t *testing.T) {
	demo := &harness.Toolkit{Name: "demo"}
	few := []harness.Tool{inToolkit(demo, "demo__get-sum", "Add two numbers."), inToolkit(demo, "demo__echo", "Repeat a text.")}
	many := bound(t, harness.Binding{Tools: append(filler(40, 1), few...)})
	for wrong, want := range map[string]string{
		"get-sum": "demo__get-sum", "demo__get_sum": "demo__get-sum", "getSum": "demo__get-sum", "mcp__demo__echo": "demo__echo",
	} {
		require.NotEmpty(t, many.HiddenLike(wrong), wrong)
		assert.Equal(t, want, many.HiddenLike(wrong)[0], wrong)
	}
	assert.Empty(t, many.HiddenLike("absent"))
	assert.Empty(t, bound(t, harness.Binding{Tools: few}).HiddenLike("echo"), "no tool is hidden")
}
