package presets_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/abilities/sources"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store/ledger"
	"github.com/belay/belay/presets"
)

func TestEveryPresetIsBoundedAndPortable(t *testing.T) {
	catalog := presets.Catalog()
	for _, id := range []string{"base", "research", "coder"} {
		preset, ok := catalog.Base(id)
		require.True(t, ok, id)
		budget := (&ledger.Ledger{Limits: preset.Budgets}).Snapshot()
		assert.NotNil(t, budget.ToolCalls.Limit, id)
		assert.Positive(t, budget.ModelCalls.FinishingReserved, id)
		assert.Positive(t, budget.Tokens.FinishingReserved, id)
		assert.Equal(t, new(0), budget.Revisions.Limit, id)

		data, err := catalog.Export(preset)
		require.NoError(t, err)
		pinned, err := catalog.Parse(id, data)
		require.NoError(t, err)
		assert.Equal(t, preset, pinned)
	}
}

func TestTheCoderHasItsToolsAndNoCeilingOnRounds(t *testing.T) {
	summary, err := presets.Coder().Describe()
	require.NoError(t, err)
	assert.Subset(t, summary.Tools, []string{
		"read_file", "list_files", "search", "edit_file", "write_file", "shell", "read_output", "update_plan", "request_input", "task",
	})
	assert.Zero(t, summary.Limits.ToolRounds)
}

func TestResearchHasOnlyItsSources(t *testing.T) {
	summary, err := presets.Research(sources.Text{ID: "facts", Text: "Rope stretches."}).Describe()
	require.NoError(t, err)
	assert.Equal(t, []harness.Description{{ID: "facts"}}, summary.Abilities)
}

func TestEveryShippedAbilityCanBeWrittenAndPinned(t *testing.T) {
	catalog := presets.Catalog()
	definition, err := catalog.Load("testdata/everything.yaml")
	require.NoError(t, err)
	assert.Len(t, catalog.Factories, len(definition.Abilities)+len(definition.Completion)+1, "one is the context's builder")

	data, err := catalog.Export(definition)
	require.NoError(t, err)
	pinned, err := catalog.Parse("pinned", data)
	require.NoError(t, err)
	pinned.Root = definition.Root
	assert.Equal(t, definition, pinned)
}
