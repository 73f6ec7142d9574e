package eval

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/testkit/temporaltest"
)

func TestMain(m *testing.M) { temporaltest.Main(m) }

// folder saves files, given as names and contents in turn, beside a small fixture.
func folder(t *testing.T, files ...string) string {
	dir := t.TempDir()
	files = append(files, "fixture/a.txt", "one\r\ntwo\r\n", "fixture/tests/b.txt", "b")
	for i := 0; i < len(files); i += 2 {
		path := filepath.Join(dir, files[i])
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		require.NoError(t, os.WriteFile(path, []byte(files[i+1]), 0o644))
	}
	return dir
}

const header = "task: Do it.\nfixture: fixture\n"

func TestMistakesNameTheirPlace(t *testing.T) {
	const checked = header + "checks: [{command: make}]\n"
	for file, want := range map[string]string{
		"checks: [{command: make}]":                            "task: it is missing",
		"task: x\nfixture: nowhere":                            "e.yaml:2: fixture: ",
		header:                                                 "checks: there are none",
		header + "checks: [{comand: make}]":                    "comand",
		header + "checks: [{exit_code: 0}]":                    "e.yaml:3: checks[0]: it checks nothing",
		header + "checks: [{command: make, file_exists: a}]":   "it has both command and file_exists",
		header + "checks: [{file_exists: a, exit_code: 0}]":    "checks[0].exit_code: only a command has it",
		header + "checks: [{command: ' '}]":                    "checks[0].command: it is blank",
		header + "checks: [{command: make, exit_code: 256}]":   "from 0 to 255",
		header + "checks: [{file_contains: {path: a.txt}}]":    "it needs both path and text",
		header + "checks: [{file_exists: ../a.txt}]":           "not a path inside the workspace",
		header + "checks: [{file_absent: '*.txt'}]":            "only file_not_modified takes a glob",
		header + "checks: [{file_not_modified: A.txt}]":        `the fixture has no file that matches "A.txt"`,
		header + "checks:\n- command: make\n  exit_code:\n":    "e.yaml:5: checks[0].exit_code: it is blank",
		checked + "budgets: {max_turns: -1}":                   "budgets.max_turns: it is negative",
		checked + "budgets:\n  max_shell_calls:\n":             "budgets.max_shell_calls: it is blank",
		checked + "budgets: {timeout: 0s}":                     "it leaves no time",
		checked + "judge:\n":                                   "judge: it is blank",
		checked + "solution: none.yaml":                        "none.yaml is not a file",
		checked + "held_out: e.yaml":                           "is not a folder",
		"task: " + strings.Repeat("x", 70_000) + "\njudge: ok": "the limit is 65536",
	} {
		_, err := Load(folder(t, "e.yaml", file))
		assert.ErrorContains(t, err, want)
	}
}

func TestAFolderHoldsTheEvalsDirectlyInIt(t *testing.T) {
	const file = header + "checks:\n  - answer_contains: 42\n"
	dir := folder(t, "plain.yaml", file, "windows.YML", "\ufeff"+strings.ReplaceAll(file, "\n", "\r\n"),
		"x.json", `{"name": "named", "task": "Do it.", "checks": [{"answer_contains": "42"}]}`,
		"scripts/s.yaml", "replies: []", ".hidden.yaml", "?", "README.md", "")
	evals, err := Load(dir)
	require.NoError(t, err)
	require.Len(t, evals, 3)
	for i, name := range []string{"plain", "windows", "named"} {
		assert.Equal(t, name, evals[i].Name)
		assert.Equal(t, []Check{{AnswerContains: "42"}}, evals[i].Checks)
	}

	_, err = Load(dir, filepath.Join(dir, "plain.yaml"), filepath.Join(dir, "fixture"), "absent")
	assert.ErrorContains(t, err, `the name "plain" is already that of`)
	assert.ErrorContains(t, err, "holds no eval file")
	assert.ErrorContains(t, err, "there is no absent")
}
