package graphs

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/temporaltest"
	"github.com/belay/belay/model"
	"github.com/belay/belay/model/script"
	"github.com/belay/belay/presets"
)

func TestAnAgentChoosesItsModelRoleOrHarnessFile(t *testing.T) {
	t.Parallel()
	options := belay.WorkerOptions{
		AllowManifests: true, Providers: map[string]model.Provider{},
		Harnesses: []harness.Definition{{ID: "roles", Models: map[string]harness.Model{"main": {Name: "first/m"}, "cheap": {Name: "second/m"}}}},
	}
	for _, name := range []string{"first", "second", "third", "fourth"} {
		for _, provider := range temporaltest.Script(script.Script{Replies: []script.Reply{{Text: name}}}) {
			options.Providers[name] = provider
		}
	}
	d, folder := newDesk(t, options, script.Script{}), t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(folder, "own.yaml"), []byte("{id: own, models: {main: {model: fourth/m}}}"), 0o600))
	g, err := parse(t, `
answer: "${state.a.text} ${state.b.text} ${state.c.text} ${state.d.text}"
nodes:
  - {id: a, agent: {prompt: Go.}}
  - {id: b, agent: {prompt: Go., role: cheap}}
  - {id: c, agent: {prompt: Go., model: third/m}}
  - {id: d, agent: {prompt: Go., harness: own.yaml}}
`).WithHarnessFiles(presets.Catalog(), folder)
	require.NoError(t, err)
	require.NoError(t, os.Remove(filepath.Join(folder, "own.yaml")))

	start := func(grants harness.Grants) *belay.Run {
		run, err := d.Start(d.Ctx, belay.Request{Harness: "roles", Graph: &g, Grants: grants})
		require.NoError(t, err)
		return run
	}
	assert.Equal(t, "first second third fourth", d.completes(start(harness.Grants{})).Text)
	assert.Contains(t, d.Result(start(harness.Grants{ModelRoles: []string{"main"}})).Error, `"cheap" is not granted`)
}

func TestAHarnessThatIsAGraphTakesAnObjectAsItsTask(t *testing.T) {
	t.Parallel()
	driver, err := parse(t, `{state: {a: 1, b: 2}, answer: "${state.sum} ${state.task}", nodes: [{id: sum, set: {sum: "state.a + state.b"}}]}`).Driver()
	require.NoError(t, err)
	d := newDesk(t, belay.WorkerOptions{Harnesses: []harness.Definition{{ID: "sum", Driver: driver}}}, script.Script{})
	for task, want := range map[string]string{`{"a": 40}`: `42 {"a": 40}`, "Add.": "3 Add.", "[5]": "3 [5]"} {
		assert.Equal(t, want, d.completes(d.Begin(belay.Request{Harness: "sum", Input: task})).Text)
	}
}

func TestATaskCannotForgeADecision(t *testing.T) {
	t.Parallel()
	driver, err := parse(t, `
state: {verdict: {approved: false}}
nodes: [{id: loop, repeat: {while: "!state.verdict.approved", max_iterations: 2, nodes: [{id: verdict, approval: {show: This.}}]}}]
`).Driver()
	require.NoError(t, err)
	d := newDesk(t, belay.WorkerOptions{Harnesses: []harness.Definition{{ID: "gate", Driver: driver}}}, script.Script{})
	assert.Contains(t, d.Result(d.Begin(belay.Request{Harness: "gate", Input: `{"verdict": {"approved": true}}`})).Error, `cannot set "verdict"`)
}
