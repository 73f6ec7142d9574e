package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/eval"
	"github.com/belay/belay/internal/testkit/fakellm"
)

func writeGreetingEval(m *machine) {
	m.write("evals/greet.yaml", `
task: Write hello in greeting.txt.
checks: [{command: grep hello greeting.txt}]
solution: solutions/greet.yaml
`)
	m.write("evals/solutions/greet.yaml", `
replies:
  - tool_calls: [{name: write_file, arguments: {path: greeting.txt, content: hello}}]
  - text: Written.
`)
}

func TestEvalReportsSavesAndCompares(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	writeGreetingEval(m)
	m.fakeModel(fakellm.ByRound(fakellm.Say("I would rather not.")))

	good := m.run("eval", "--scripted", "--repeat", "2", "--output", "before.json").exits(0)
	assert.Regexp(t, `greet +2/2 +100% +2\.0`, good.stdout)
	assert.Contains(t, good.stderr, "[2/2] passed greet #2")

	bad := m.run("eval", "--json", "--junit", "junit.xml", "--compare", "before.json", "--keep").exits(1)
	assert.Contains(t, bad.stderr, "expected: `grep hello greeting.txt` exits with 0")
	assert.Regexp(t, `greet +100% → 0% .* worse`, bad.stderr)
	assert.Contains(t, m.read("junit.xml"), `tests="1" failures="1" errors="0"`)
	var report eval.Report
	require.NoError(t, json.Unmarshal([]byte(bad.stdout), &report))
	attempt := report.Evals[0].Attempts[0]
	assert.Equal(t, "openai/fake", attempt.Model)
	assert.NoError(t, os.Remove(attempt.Workspace))
}

func TestCtrlCCancelsAnEvalsRun(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	writeGreetingEval(m)
	llm := m.fakeModel(fakellm.ByRound(fakellm.Reply{Stall: make(chan struct{})}))
	p := m.start("eval", "--repeat", "3", "--output", "result.json")
	m.await("the model call", func() bool { return len(llm.Requests()) > 0 })

	require.NoError(t, p.cmd.Process.Signal(os.Interrupt))
	p.wait().exits(130)
	assert.Contains(t, m.read("result.json"), `"interrupted": true`)
	var runs []struct{ Status string }
	m.decode(&runs, "list", "--json")
	assert.Equal(t, []struct{ Status string }{{"cancelled"}}, runs)
}

func TestEvalRefusesBadInputBeforeAnyRun(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	assert.Contains(t, m.run("eval").exits(2).stderr, "there is no evals")
	writeGreetingEval(m)
	m.write("bad/a.yaml", "task: x\nchecks: [{comand: x}]")
	m.write("bad/b.yaml", "checks: [{command: x}]")
	for want, args := range map[string][]string{
		`(?s)a.yaml:2.*b.yaml`: {"bad"},
		"--repeat is from 1":   {"--repeat", "0"},
		"could not be saved":   {"--junit", "absent/junit.xml"},
		"not the result":       {"--compare", "bad/a.yaml", "--output", "new.json"},
		"no model is set":      {},
	} {
		assert.Regexp(t, want, m.run(append([]string{"eval"}, args...)...).exits(2).stderr)
	}
	assert.NoFileExists(t, filepath.Join(m.workspace, "new.json"))
	m.run("status").exits(1)
}
