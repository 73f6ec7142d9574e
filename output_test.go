package belay_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
)

func TestAnAnswerThatDoesNotFitTheSchemaIsSentBack(t *testing.T) {
	t.Parallel()
	type invoice struct {
		Total int `json:"total"`
	}
	schema, err := belay.SchemaFor[invoice]()
	require.NoError(t, err)
	env := belaytest.New(t, belay.WorkerOptions{}, belaytest.Script(
		belaytest.Say("It is 3."), belaytest.Say(`{"total": "3"}`), belaytest.Say("```json\n{\"total\": 3}\n```")))
	output := func(req belay.Request) (invoice, error) {
		req.Harness, req.Input = "base", "Add it up."
		run := env.Start(req)
		run.Result()
		return belay.Output[invoice](t.Context(), run.Run)
	}

	got, err := output(belay.Request{OutputSchema: schema})
	require.NoError(t, err)
	assert.Equal(t, invoice{Total: 3}, got)

	_, err = output(belay.Request{OutputSchema: schema, Budgets: budgets.Limits{Revisions: new(1)}})
	assert.ErrorContains(t, err, harness.ReasonRevisionLimit)
	_, err = output(belay.Request{})
	assert.ErrorContains(t, err, "no structured output")
}
