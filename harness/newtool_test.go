package harness_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/harness"
)

type lookupArgs struct {
	ID    string `json:"id" jsonschema:"The order's ID."`
	Limit int    `json:"limit,omitempty"`
}

func echoArgs(_ context.Context, in lookupArgs) (lookupArgs, error) { return in, nil }

func lookupTool(options ...harness.ToolOption) harness.Tool {
	return harness.NewTool("lookup", "Read one order.", harness.ReadOnly, echoArgs, options...)
}

func TestAToolsSchemaComesFromItsType(t *testing.T) {
	tool := lookupTool(harness.Range("limit", 1, 9), harness.OneOf("id", "a", "b"))
	assert.JSONEq(t, `{"type": "object", "required": ["id"], "additionalProperties": false, "properties": {
		"id": {"type": "string", "description": "The order's ID.", "enum": ["a", "b"]},
		"limit": {"type": "integer", "minimum": 1, "maximum": 9}}}`, string(tool.Schema))
}

func TestAToolsResultBecomesText(t *testing.T) {
	out, err := lookupTool().Run(t.Context(), []byte(`{"id": "a<b&c"}`))
	require.NoError(t, err)
	assert.Equal(t, `{"id":"a<b&c"}`, out.Text)

	key := harness.NewTool("key", "", harness.ReadOnly, func(ctx context.Context, _ struct{}) (string, error) {
		return harness.CallFrom(ctx).Key, nil
	})
	out, err = key.Run(harness.WithCall(t.Context(), harness.Call{Key: "k"}), []byte(`{}`))
	require.NoError(t, err)
	assert.Equal(t, "k", out.Text)
}

func TestArgumentsThatDoNotFitAreTheModelsMistake(t *testing.T) {
	_, err := lookupTool().Run(t.Context(), []byte(`{"id": 1}`))
	var failure *harness.Failure
	require.ErrorAs(t, err, &failure)
	assert.Equal(t, "invalid_arguments", failure.Kind)
}

func TestOptionsTakeTheToolsOwnArguments(t *testing.T) {
	tool := lookupTool(harness.Repeatable(),
		harness.Inspect(func(_ context.Context, in lookupArgs) (harness.Intent, error) {
			return harness.Intent{Summary: in.ID}, nil
		}),
		harness.Reconcile(func(context.Context, lookupArgs) (string, error) { return "", harness.ErrNotApplied }))
	assert.True(t, tool.Repeatable)
	intent, err := tool.Inspect(t.Context(), []byte(`{"id": "7"}`))
	require.NoError(t, err)
	assert.Equal(t, "7", intent.Summary)
	_, err = tool.Reconcile(t.Context(), []byte(`{"id": "7"}`))
	assert.ErrorIs(t, err, harness.ErrNotApplied)
}

func TestAMalformedToolIsReportedBeforeAnyRun(t *testing.T) {
	for want, tool := range map[string]harness.Tool{
		"a name is 1 to 64":        harness.NewTool("look up", "", harness.ReadOnly, echoArgs),
		`no field "size"`:          lookupTool(harness.Range("size", 0, 1)),
		"one of its options takes": lookupTool(harness.Reconcile(func(context.Context, struct{}) (string, error) { return "", nil })),
		"needs both Run and":       {Name: "bare"},
		"must be a struct":         harness.NewTool("text", "", harness.ReadOnly, func(_ context.Context, in string) (string, error) { return in, nil }),
	} {
		_, err := tool.Describe()
		assert.ErrorContains(t, err, want)
	}
}
