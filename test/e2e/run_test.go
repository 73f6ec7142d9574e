package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/fakellm"
	"github.com/belay/belay/internal/testkit/testenv"
)

func callShell(command string) fakellm.Reply {
	return fakellm.CallTool("shell", fmt.Sprintf(`{"command":%q}`, command))
}

// byTask answers each conversation by its first message, so that the parts of a
// test can share one host.
func byTask(replies map[string][]fakellm.Reply) func(fakellm.Request) fakellm.Reply {
	return func(req fakellm.Request) fakellm.Reply {
		for task, list := range replies {
			if strings.Contains(req.Messages[0].Text, task) {
				return fakellm.ByRound(list...)(req)
			}
		}
		return fakellm.Say("All ", "done.")
	}
}

func lastRequest(llm *fakellm.Server) fakellm.Request {
	requests := llm.Requests()
	return requests[len(requests)-1]
}

func (m *machine) info(id string) (info belay.Info) {
	m.decode(&info, "show", id, "--json")
	return info
}

// awaitRequest waits until a run has a pending request, and returns it.
func (m *machine) awaitRequest(id string) harness.Request {
	var info belay.Info
	m.await("a pending request", func() bool {
		info = m.info(id)
		return len(info.Pending) > 0 || info.Result != nil
	})
	require.NotEmpty(m.t, info.Pending, "the run ended: %+v", info.Result)
	return info.Pending[0]
}

// paste runs, in a shell, the command with this verb that a process has printed.
func (p *process) paste(verb string) {
	p.expect(" " + verb + " ")
	command := regexp.MustCompile(`\S+ ` + verb + ` .*`).FindString(p.stderr.String())
	p.m.launch(p.m.command("sh", "-c", command)).wait().exits(0)
}

// part runs one part of a test on the test's machine.
func (m *machine) part(t *testing.T, name string, test func(*testing.T, *machine)) {
	t.Run(name, func(t *testing.T) {
		test(t, &machine{t: t, home: m.home, workspace: t.TempDir(), env: m.env[:len(m.env):len(m.env)]})
	})
}

func TestRunsWithoutATerminal(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	large := strings.Repeat("a long answer ", 10_000) + "end"
	llm := m.fakeModel(byTask(map[string][]fakellm.Reply{
		"append":  {callShell("echo x >> log; echo shown"), fakellm.Say("Appended.")},
		"inquire": {fakellm.CallTool("request_input", `{"question":"Which colour?"}`), fakellm.Say("Noted.")},
		"linger":  {callShell("echo started; sleep 600")},
		"refuse":  {{Status: 400, Error: "no such thing"}},
		"ramble":  {fakellm.Say(large)},
		"trick":   {callShell(`printf 'a\033]0;title\007b\033[2Jc\n'`), fakellm.Say("x\x1b[", "31my\u202ez")},
	}))

	m.part(t, "the answer alone goes to standard output", func(t *testing.T, m *machine) {
		r := m.run("run", "say so").exits(0)
		assert.Equal(t, "All done.\n", r.stdout)
		assert.NotContains(t, r.stderr, "All done.")
		assert.Contains(t, r.stderr, "sandbox")
		assert.Regexp(t, `\ncompleted · 1 model call · [\d,]+ tokens .* · [\d.]+m?s\n$`, r.stderr)
	})
	m.part(t, "the task can come from standard input", func(t *testing.T, m *machine) {
		cmd := m.command(binary, "run", "-")
		cmd.Stdin = strings.NewReader("\ufefftwo\r\nlines\r\n")
		m.launch(cmd).wait().exits(0)
		assert.Contains(t, lastRequest(llm).Last().Text, "two\nlines")
	})
	m.part(t, "the printed command approves, also for another tenant", func(t *testing.T, m *machine) {
		p := m.start("run", "--tenant", "acme", "append")
		p.expect("echo x >> log")
		assert.Empty(t, m.read("log"))
		p.paste("approve")
		assert.Contains(t, p.wait().exits(0).stderr, "\n  shown\n")
		assert.Equal(t, "x\n", m.read("log"))
	})
	m.part(t, "a denial, a steer and a follow-up reach the model", func(t *testing.T, m *machine) {
		id := m.ok("run", "--detach", "append")
		m.awaitRequest(id)
		assert.Contains(t, m.ok("show", id), " approve "+id)
		m.ok("steer", id, "be brief")
		m.ok("follow-up", id, "and then rest")
		m.ok("deny", id, "--reason", "not today")
		assert.NotContains(t, m.run("attach", id).exits(0).stderr, "Approval needed")
		for _, text := range []string{"not today", "be brief", "and then rest"} {
			assert.Contains(t, string(lastRequest(llm).Body), text)
		}
		assert.Empty(t, m.read("log"))
		assert.Contains(t, m.run("steer", id, "late").exits(1).stderr, "run_finished")
	})
	m.part(t, "the printed command replies", func(t *testing.T, m *machine) {
		p := m.start("run", "inquire")
		p.expect("Which colour?")
		p.paste("reply")
		p.wait().exits(0)
		assert.Contains(t, lastRequest(llm).Last().Text, "your answer")
	})
	m.part(t, "an interrupt cancels", func(t *testing.T, m *machine) {
		p := m.start("run", "--id", "interrupted", "--approve", "all", "linger")
		p.expect("\n  started")
		require.NoError(t, p.cmd.Process.Signal(syscall.SIGINT))
		p.wait().exits(130)
		assert.Equal(t, harness.Cancelled, m.info("interrupted").Status)
	})
	m.part(t, "cancel ends a follower with 130", func(_ *testing.T, m *machine) {
		p := m.start("run", "--id", "cancelled", "append")
		p.expect("Approval needed")
		m.ok("cancel", "cancelled")
		p.wait().exits(130)
	})
	m.part(t, "a model's error exits with 1", func(t *testing.T, m *machine) {
		assert.Regexp(t, `\nbelay: .*no such thing`, m.run("run", "refuse").exits(1).stderr)
	})
	m.part(t, "a request that the worker refuses exits with 2", func(t *testing.T, m *machine) {
		assert.Contains(t, m.run("run", "--max-cost", "1", "say so").exits(2).stderr, "price")
	})
	m.part(t, "the same ID attaches, and events resume from a cursor", func(t *testing.T, m *machine) {
		first := m.run("run", "--id", "once", "--json", "say so").exits(0)
		asked := len(llm.Requests())
		again := m.run("run", "--id", "once", "--json", "say something else").exits(0)
		assert.Equal(t, first.stdout, again.stdout)
		assert.Contains(t, again.stderr, "Run once exists already")
		assert.NotContains(t, first.stderr, "exists already")
		assert.Len(t, llm.Requests(), asked)
		assert.Equal(t, first.events()[2:], m.run("attach", "once", "--json", "--after", "2").exits(0).events())
	})
	m.part(t, "an oversized answer arrives whole", func(t *testing.T, m *machine) {
		assert.True(t, m.run("run", "--id", "large", "--json", "ramble").exits(0).finished().Text == large)
		assert.True(t, m.ok("attach", "large") == large)
	})
	m.part(t, "control sequences are stripped", func(t *testing.T, m *machine) {
		r := m.run("run", "--id", "trick", "--approve", "all", "trick").exits(0)
		assert.Equal(t, "xyz\n", r.stdout)
		assert.Contains(t, r.stderr, "\n  abc\n")
		assert.NotRegexp(t, "[\x1b\a\u202e]", r.stderr+m.ok("show", "trick")+m.ok("attach", "trick", "--json"))
	})
	m.part(t, "an image goes with the task", func(t *testing.T, m *machine) {
		m.ok("run", "--model", "ollama/fake", "--attach", m.write("shot.png", "\x89PNG\r\n\x1a\n...."), "say so")
		assert.Equal(t, 1, lastRequest(llm).Last().Media)
	})
	m.part(t, "with no model named it takes Ollama's and says so", func(t *testing.T, m *machine) {
		m.setenv("BELAY_MODEL=")
		assert.Contains(t, m.run("run", "say so").exits(0).stderr, "using ollama/fake")
	})
	m.part(t, "runs can be read with no host", func(t *testing.T, m *machine) {
		m.ok("stop")
		assert.Regexp(t, `once +completed .* say so`, m.ok("list"))
		assert.Contains(t, m.ok("show", "once"), "All done.")
		assert.Equal(t, "All done.", m.ok("attach", "once"))
		m.run("status").exits(1)
	})
}

func TestForkAndContinue(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	llm := m.fakeModel(fakellm.ByRound(callShell("echo one >> log"), callShell("echo two >> log"), fakellm.Say("Done.")))

	p := m.start("run", "--id", "short", "--approve", "all", "--max-model-calls", "1", "count")
	assert.Contains(t, p.wait().exits(3).stderr, "budget_exhausted")
	assert.Contains(t, p.stderr.String(), " continue short\n")
	done := m.run("continue", "short", "--id", "long", "--max-model-calls", "9", "--json").exits(0)
	assert.Equal(t, "Done.", done.finished().Text)
	assert.Equal(t, "one\ntwo\n", m.read("log"))

	at := done.events(harness.ModelStarted)[0].Seq
	asked := len(llm.Requests())
	fork := m.run("fork", "long", "--at", fmt.Sprint(at), "--model", "anthropic/fake", "now differently").exits(0)
	assert.Contains(t, fork.stderr, "Files are not rewound")
	first := llm.Requests()[asked]
	assert.Equal(t, fakellm.Anthropic, first.API)
	assert.Contains(t, string(first.Body), "echo one")
	assert.Contains(t, string(first.Body), "now differently")
	assert.NotContains(t, string(first.Body), "echo two")
	assert.Contains(t, m.run("fork", "long", "--at", "9999").exits(2).stderr, "no event 9999")
}

func TestTheDemoRepairsACopyOfAGoRepository(t *testing.T) {
	t.Parallel()
	m, scratch := newMachine(t), t.TempDir()
	m.setenv("TMPDIR=" + scratch)
	r := m.launch(m.command(filepath.Join(testenv.Root(), "examples", "demo", "run"), binary)).wait().exits(0)
	assert.Contains(t, r.stdout, "scripted replies")
	assert.Regexp(t, `(?s)--- FAIL: TestEvenCount.*ok\s+example.com/median`, r.stderr)
	assert.Contains(t, r.stdout, "+\tif len(sorted)%2 == 0 {")
	assertReadmeShows(t, r.stdout+r.stderr)
}

func TestVerifySendsFailuresBackToTheAgent(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	fix := func(path string) []fakellm.Reply {
		edit := fakellm.CallTool("edit_file", fmt.Sprintf(`{"path":%q,"old_text":"a - b","new_text":"a + b"}`, path))
		return []fakellm.Reply{fakellm.Say("It looks fine."), edit, fakellm.Say("Fixed.")}
	}
	llm := m.fakeModel(byTask(map[string][]fakellm.Reply{"in Go": fix("sum.go"), "in Rust": fix("src/lib.rs")}))
	check := func(t *testing.T, m *machine, task, command, failure string) {
		assert.Equal(t, "Fixed.", m.ok("run", "--approve", "edits", "--verify", command, task))
		assert.Contains(t, string(lastRequest(llm).Body), failure)
	}

	m.part(t, "go test", func(t *testing.T, m *machine) {
		m.write("go.mod", "module sum\n\ngo 1.22\n")
		m.write("sum.go", "package sum\n\nfunc Sum(a, b int) int { return a - b }\n")
		m.write("sum_test.go", "package sum\n\nimport \"testing\"\n\nfunc TestSum(t *testing.T) {\n\tif Sum(1, 2) != 3 {\n\t\tt.Fail()\n\t}\n}\n")
		check(t, m, "fix it in Go", "go test -vet=off ./...", "FAIL: TestSum")
	})
	m.part(t, "cargo test", func(t *testing.T, m *machine) {
		testenv.Program(t, "cargo")
		m.write("Cargo.toml", "[package]\nname = \"sum\"\nversion = \"0.1.0\"\nedition = \"2021\"\n")
		m.write("src/lib.rs", "pub fn sum(a: i32, b: i32) -> i32 { a - b }\n\n#[test]\nfn adds() { assert_eq!(sum(1, 2), 3); }\n")
		check(t, m, "fix it in Rust", "cargo test --offline --lib", "test adds ... FAILED")
	})
	m.part(t, "a check that never passes stops the run", func(t *testing.T, m *machine) {
		r := m.run("run", "--verify", "echo x >> log; false", "--max-revisions", "1", "--json", "give up").exits(3)
		assert.Equal(t, harness.ReasonRevisionLimit, r.finished().Reason)
		log, err := os.ReadFile(filepath.Join(m.workspace, "log"))
		require.NoError(t, err)
		assert.Equal(t, "x\nx\n", string(log))
	})
}

func TestContinuingASessionKeepsItsModel(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	assert.Equal(t, "One.", m.ok("run", "--model", m.script("replies: [{text: One.}, {text: Two.}]"), "first"))
	assert.Equal(t, "Two.", m.ok("run", "--continue", "second"))
	assert.Contains(t, m.run("run", "--continue", "--verify", "", "third").exits(2).stderr, "--verify is empty")
}
