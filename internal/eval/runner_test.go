package eval

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/exec/sandbox"
	"github.com/belay/belay/internal/testkit/temporaltest"
	"github.com/belay/belay/internal/testkit/testenv"
	"github.com/belay/belay/model"
	"github.com/belay/belay/model/script"
)

func newRunner(t *testing.T, s script.Script) (*temporaltest.Rig, Runner) {
	r := temporaltest.New(t, belay.WorkerOptions{Providers: temporaltest.Script(s)})
	return r, Runner{Client: r.Client, Home: r.Options.StateDir, Request: belay.Request{Model: temporaltest.Scripted}}
}

func calling(name string, arguments map[string]any) script.Reply {
	return script.Reply{ToolCalls: []script.Call{{Name: name, Arguments: arguments}}}
}

// running returns an agent that runs commands, one a turn, and then answers.
func running(commands ...string) (s script.Script) {
	for _, command := range commands {
		s.Replies = append(s.Replies, calling("shell", map[string]any{"command": command}))
	}
	s.Replies = append(s.Replies, script.Reply{Text: "All Done."})
	return s
}

func evalsOf(t *testing.T, body string, files ...string) []Eval {
	evals, err := Load(folder(t, append(files, "e.yaml", header+body)...))
	require.NoError(t, err)
	return evals
}

func try(t *testing.T, s script.Script, body string, files ...string) Attempt {
	r, runner := newRunner(t, s)
	return runner.Run(r.Ctx, evalsOf(t, body, files...)).Evals[0].Attempts[0]
}

func failed(a Attempt) (checks []string) {
	for _, failure := range a.failures() {
		checks = append(checks, failure.Check)
	}
	return checks
}

func TestEachKindOfCheckCanPassAndFail(t *testing.T) {
	t.Parallel()
	outside := filepath.Join(folder(t), "fixture", "a.txt")
	attempt := try(t, running("echo hi > new.txt; touch tests/c.txt; mkfifo pipe; ln -s "+outside+" link; echo mine > secret.txt"), `
held_out: held
checks:
  - {command: "rm a.txt; echo gone; exit 3", exit_code: 3, output_contains: gone}
  - {command: "grep -q theirs secret.txt"}
  - {command: "exit 1"}
  - {command: "echo a", output_contains: b}
  - {command: "sleep 600", timeout: 1s, exit_code: 137}
  - file_not_modified: ./a.txt
  - file_not_modified: tests/
  - file_not_modified: "**/b.*"
  - file_exists: new.txt
  - file_exists: old.txt
  - file_absent: old.txt
  - file_absent: new.txt
  - file_contains: {path: a.txt, text: "one\ntwo"}
  - file_contains: {path: new.txt, text: bye}
  - file_contains: {path: link, text: one}
  - file_lacks: {path: new.txt, text: bye}
  - file_lacks: {path: new.txt, text: hi}
  - file_lacks: {path: old.txt, text: hi}
  - file_lacks: {path: pipe, text: hi}
  - answer_contains: done
  - answer_contains: sorry
  - answer_lacks: sorry
  - answer_lacks: DONE
`, "held/secret.txt", "theirs")

	assert.Equal(t, Failed, attempt.Outcome)
	assert.Equal(t, []string{
		"tests/ is not modified", "old.txt exists", "new.txt is absent", `new.txt contains "bye"`, `link contains "one"`,
		`new.txt lacks "hi"`, `old.txt lacks "hi"`, `pipe lacks "hi"`, `the answer contains "sorry"`, `the answer lacks "DONE"`,
		"`exit 1` exits with 0", "`echo a` exits with 0 and prints \"b\"", "`sleep 600` exits with 137",
	}, failed(attempt))
}

func TestEveryAttemptGetsAFreshCopy(t *testing.T) {
	t.Parallel()
	s := running("echo three >> a.txt")
	s.Replies[0].Usage, s.Replies[1].Usage = &model.Usage{InputTokens: 100}, &model.Usage{InputTokens: 150, OutputTokens: 50}
	r, runner := newRunner(t, s)
	runner.Repeat, runner.Parallel = 3, 2
	runner.Request.Prices = map[string]budgets.Price{temporaltest.Scripted: {Input: 1000 * budgets.Dollar}}
	evals := evalsOf(t, `checks: [{command: "test $(grep -c three a.txt) = 1"}]`)

	report := runner.Run(r.Ctx, evals)
	assert.True(t, report.Passed())
	report.Summary.DurationMS = 0
	assert.Equal(t, Summary{Attempts: 3, Passed: 3, PassRate: 1, Turns: 2, Tokens: 300, Cost: 25 * budgets.Cent}, report.Summary)
	original, err := os.ReadFile(filepath.Join(evals[0].Fixture, "a.txt"))
	require.NoError(t, err)
	assert.NotContains(t, string(original), "three")
	runs := map[string]bool{}
	for i, attempt := range report.Evals[0].Attempts {
		assert.Equal(t, i+1, attempt.Number)
		assert.NoDirExists(t, workspaceOf(t, r, attempt.RunID))
		runs[attempt.RunID] = true
	}
	assert.Len(t, runs, 3)
}

func infoOf(t *testing.T, r *temporaltest.Rig, id string) belay.Info {
	run, err := r.Run(r.Ctx, id)
	require.NoError(t, err)
	info, err := run.Info(r.Ctx)
	require.NoError(t, err)
	return info
}

func workspaceOf(t *testing.T, r *temporaltest.Rig, id string) string {
	return infoOf(t, r, id).Workspace
}

func TestAnAttemptFailsBeyondItsBudgets(t *testing.T) {
	t.Parallel()
	r, runner := newRunner(t, running("echo 1", "echo 2"))
	for budgets, want := range map[string]string{
		"{max_turns: 3, max_shell_calls: 2}": "",
		"{max_turns: 2}":                     "budget_exhausted",
		"{max_shell_calls: 1}":               "more commands than max_shell_calls",
		"{timeout: 1ms}":                     "deadline_exceeded",
	} {
		attempt := runner.Run(r.Ctx, evalsOf(t, "checks: [{file_exists: a.txt}]\nbudgets: "+budgets)).Evals[0].Attempts[0]
		assert.Equal(t, want == "", attempt.Outcome == Passed, budgets)
		assert.Contains(t, attempt.Checks[0].Detail, want)
	}
}

func TestAQuestionFailsAndABrokenModelIsAnError(t *testing.T) {
	t.Parallel()
	const body = "checks: [{file_exists: a.txt}]"
	asked := try(t, script.Script{Replies: []script.Reply{calling("request_input", map[string]any{"question": "Why?"})}}, body)
	assert.Equal(t, Failed, asked.Outcome)
	assert.Contains(t, asked.Checks[0].Detail, "asked a question")

	broken := try(t, script.Script{Replies: []script.Reply{{Error: &script.Failure{Message: "bad key"}}}}, body)
	assert.Equal(t, Errored, broken.Outcome)
	assert.Contains(t, broken.Error, "bad key")
}

func TestNeitherTheAgentNorItsCodeUnderCheckLeavesTheSandbox(t *testing.T) {
	t.Parallel()
	if !sandbox.Probe().Complete() {
		testenv.Missing(t, "this system has no complete sandbox")
	}
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
	defer server.Close()
	outside := filepath.Join(t.TempDir(), "outside")
	fetch := fmt.Sprintf("%s -c 'import urllib.request as r; r.urlopen(\"%s\")'", testenv.Program(t, "python3"), server.URL)

	r, runner := newRunner(t, script.Script{Replies: []script.Reply{
		calling("write_file", map[string]any{"path": "test.sh", "content": "touch " + outside + "\n" + fetch + "\necho ran\n"}),
		calling("shell", map[string]any{"command": fetch, "network": true}),
		{Text: "Done."},
	}})
	evals := evalsOf(t, "checks: [{command: sh test.sh, output_contains: ran}]")
	require.True(t, runner.Run(r.Ctx, evals).Passed())
	assert.NoFileExists(t, outside)
	assert.Zero(t, requests.Load())

	runner.Request.AllowNetwork = true
	require.True(t, runner.Run(r.Ctx, evals).Passed())
	assert.EqualValues(t, 2, requests.Load())
}

func TestOnlyAClearYesFromTheJudgePasses(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		command string
		reply   script.Reply
		want    string
	}{
		"yes":       {"echo three >> a.txt", script.Reply{Text: "```json\n{\"pass\": true}\n```"}, ""},
		"no":        {"echo three >> a.txt", script.Reply{Text: `{"pass": false, "reason": "It is clumsy."}`}, "It is clumsy."},
		"prose":     {"echo three >> a.txt", script.Reply{Text: `The agent wrote {"pass": true}.`}, "not a verdict"},
		"no answer": {"echo three >> a.txt", script.Reply{Text: `{"reason": "Fine."}`}, "not a verdict"},
		"broken":    {"echo three >> a.txt", script.Reply{Error: &script.Failure{Message: "bad key"}}, "bad key"},
		"too large": {"echo three >> a.txt; seq 20000 > big.txt", script.Reply{Text: `{"pass": true}`}, "too large"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := running(c.command)
			s.Conversations = []script.Conversation{{When: `two\n+three`, Replies: []script.Reply{c.reply}}}
			attempt := try(t, s, "judge: It counts to three.")
			require.Len(t, attempt.Checks, 2)
			assert.Equal(t, c.want == "", attempt.Outcome == Passed, attempt.Explain())
			assert.Contains(t, attempt.Checks[1].Detail, c.want)
		})
	}
}

func TestTheJudgeIsNotAskedOnceACheckHasFailed(t *testing.T) {
	t.Parallel()
	attempt := try(t, running(), "judge: It is good.\nchecks: [{file_absent: a.txt}]")
	assert.Equal(t, []string{"a.txt is absent"}, failed(attempt))
	assert.Empty(t, attempt.JudgeRunID)
}

func TestAnInterruptCancelsTheRunsUnderWay(t *testing.T) {
	t.Parallel()
	r, runner := newRunner(t, running("sleep 600"))
	ctx, interrupt := context.WithCancel(r.Ctx)
	defer interrupt()
	var started []string
	runner.Repeat, runner.Parallel = 5, 2
	runner.Started = func(_ string, attempt Attempt) {
		if started = append(started, attempt.RunID); len(started) == 2 {
			interrupt()
		}
	}

	report := runner.Run(ctx, evalsOf(t, "checks: [{file_exists: a.txt}]"))
	assert.True(t, report.Interrupted)
	assert.False(t, report.Passed())
	assert.Zero(t, report.Summary.Attempts)
	require.Len(t, started, 2)
	for _, id := range started {
		assert.Equal(t, harness.Cancelled, infoOf(t, r, id).Status)
		assert.NoDirExists(t, workspaceOf(t, r, id))
	}
}
