package harness_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/belay/belay/harness"
)

type cheapFirst struct {
	Rounds int `json:"rounds"`
}

func (cheapFirst) ChooseForRun(context.Context, harness.Step) (harness.Choice, error) {
	return harness.Choice{}, nil
}

func (cheapFirst) ChooseForStep(context.Context, harness.Step) (harness.Choice, error) {
	return harness.Choice{}, nil
}

func (c cheapFirst) Validate() error {
	if c.Rounds < 0 {
		return errors.New("rounds cannot be negative")
	}
	return nil
}

type lastMessages struct {
	harness.Summarize
	Count int `json:"count"`
}

var withCode = harness.Catalog{Factories: []harness.Factory{
	harness.ControlFactory[cheapFirst]("cheap_first", 2), harness.ContextFactory[lastMessages]("last", 1),
}}

func TestADefinitionWithRegisteredCodeIsExportedAndReadBack(t *testing.T) {
	def := harness.Definition{
		ID: "a", Control: cheapFirst{Rounds: 3}, Driver: harness.Driver{Name: "polish", Version: 4},
		Context: harness.ContextPolicy{Builder: lastMessages{Count: 9}, MaxToolOutput: 100},
	}
	data, err := withCode.Export(def)
	require.NoError(t, err)
	require.JSONEq(t, `{"version": 1, "id": "a", "driver": {"name": "polish", "version": 4},
		"controller": {"type": "cheap_first", "version": 2, "rounds": 3},
		"context": {"max_tool_output": 100, "builder": {"type": "last", "version": 1, "count": 9}}}`, string(data))
	read, err := withCode.Parse("a", data)
	require.NoError(t, err)
	require.Equal(t, def, read)

	_, err = harness.Catalog{}.Export(def)
	require.ErrorContains(t, err, "controller: the catalog has no factory")

	extending := harness.Catalog{Bases: []harness.Definition{def}}
	bare, err := extending.Parse("b", []byte("id: b\nextends: a\ncontroller: false\ncontext: {builder: false}"))
	require.NoError(t, err)
	require.Nil(t, bare.Control)
	require.Equal(t, harness.ContextPolicy{MaxToolOutput: 100}, bare.Context)
}

func TestAFileThatNamesCodeWronglyIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"controller: {type: cheap_first, version: 1}": "has no version 1",
		"controller: {type: cheap_first, rounds: -1}": "controller.rounds",
		"controller: last":                            `unknown type "last"`,
		"context: {builder: {type: last, cuont: 1}}":  "context.builder.cuont",
	} {
		_, err := withCode.Parse("f", []byte("id: a\n"+text))
		require.ErrorContains(t, err, want)
	}
}

func TestASummarySaysWhichInheritedAbilitiesWereReplaced(t *testing.T) {
	named := func(name string) harness.Tool {
		return harness.NewTool(name, "A tool.", harness.ReadOnly, func(context.Context, struct{}) (string, error) { return "", nil })
	}
	base := harness.Definition{ID: "base", Abilities: []harness.Ability{named("a"), named("b")}}
	path := filepath.Join(t.TempDir(), "h.yaml")
	require.NoError(t, os.WriteFile(path, []byte("id: h\nextends: base\nabilities: [{type: tool, name: b}, {type: tool, name: c}]"), 0o600))
	summary, err := harness.Catalog{Bases: []harness.Definition{base}, Tools: []harness.Tool{named("b"), named("c")}}.Describe(path)
	require.NoError(t, err)
	require.Equal(t, []string{"b"}, summary.Replaced)
}

func TestARemoteToolThatCouldNotWorkIsRefused(t *testing.T) {
	for want, remote := range map[string]harness.Remote{
		"either an activity or a workflow": {Activity: "A", Workflow: "W", TaskQueue: "q"},
		"task_queue":                       {Activity: "A"},
		"Belay's own":                      {Workflow: "belay.Execute", TaskQueue: "q"},
		`no property "other"`:              {Activity: "A", TaskQueue: "q", Arguments: []string{"ID", harness.KeyArgument, "other"}},
	} {
		_, err := harness.NewRemoteTool[struct{ ID string }]("t", "A tool.", harness.ReadOnly, remote).Describe()
		require.ErrorContains(t, err, want)
	}
}
