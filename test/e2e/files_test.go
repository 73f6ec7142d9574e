package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/fakellm"
	"github.com/belay/belay/internal/testkit/testenv"
)

// sh runs commands in the workspace as its user would, and returns their output.
func (m *machine) sh(commands string) string {
	m.t.Helper()
	cmd := m.command("sh", "-ec", commands)
	cmd.Env = append(cmd.Env, "GIT_AUTHOR_NAME=Test", "GIT_AUTHOR_EMAIL=test@example.com", "GIT_COMMITTER_NAME=Test", "GIT_COMMITTER_EMAIL=test@example.com")
	return m.launch(cmd).wait().exits(0).stdout
}

// obey is a model that takes each line of its latest task as a call. A line is a shell command,
// or the name of a tool followed by its arguments as JSON.
func obey(req fakellm.Request) fakellm.Reply {
	var lines []string
	for _, message := range req.Messages {
		if _, task, isTask := strings.Cut(message.Text, "Do:\n"); isTask && message.Role == "user" {
			lines = strings.Split(task, "\n")
		} else if message.Role == "tool" && len(lines) > 0 {
			lines = lines[1:]
		}
	}
	if len(lines) == 0 {
		return fakellm.Say("Done.")
	}
	if tool, arguments, _ := strings.Cut(lines[0], " "); json.Valid([]byte(arguments)) && strings.HasPrefix(arguments, "{") {
		return fakellm.CallTool(tool, arguments)
	}
	return callShell(lines[0])
}

func do(lines ...string) string { return "Do:\n" + strings.Join(lines, "\n") }

// callStarts returns the number of the first event of each of a run's tool calls.
func (m *machine) callStarts(id string) (numbers []string) {
	for _, event := range m.run("attach", id, "--json").events(harness.ToolStarted) {
		numbers = append(numbers, fmt.Sprint(event.Seq))
	}
	return numbers
}

func TestARunsChangesCanBeShownUndoneAndRedone(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.fakeModel(obey)
	m.sh("seq 9 > list; echo old > gone; echo '*.log' > .gitignore")
	ran := m.run("run", "--id", "r", "--approve", "auto",
		do(`edit_file {"path": "list", "old_text": "1", "new_text": "one"}`, "rm gone; echo x > build.log", `write_file {"path": "new/f", "content": "x\n"}`)).exits(0)
	assert.Contains(t, ran.stderr, "Changed 3 files (+2 -2)\n  deleted   gone   +0 -1\n  modified  list   +1 -1\n  created   new/f  +1 -0\n")
	second := m.callStarts("r")[1]
	assert.Equal(t, "Changed 1 file (+1 -1)\n  modified  list  +1 -1", m.ok("diff", "r", "--stat", "--to", second))

	m.ok("stop")
	m.sh("sed -i s/9/nine/ list")
	m.write("r.patch", m.ok("diff", "r")+"\n")
	assert.Contains(t, m.run("undo", "r", "--to", second).exits(0).stderr, "ignored and very large files: build.log")
	assert.Equal(t, "old\none\n", m.sh("cat gone; head -1 list; test ! -e new"))
	m.ok("undo", "r")
	assert.Equal(t, "1\nnine\n", m.sh("sed -n '1p;$p' list; git apply --check r.patch"))
	assert.Contains(t, m.run("undo", "r").exits(0).stderr, "Nothing is left")

	m.ok("redo", "r")
	m.ok("redo", "r")
	assert.Equal(t, "one\nnine\nx\n", m.sh("sed -n '1p;$p' list; cat new/f; test ! -e gone"))

	m.sh("echo mine > new/f")
	assert.Contains(t, m.run("undo", "r").exits(1).stderr, "conflict:\n  new/f\n")
	assert.Equal(t, "one\n", m.sh("head -1 list"))
	m.ok("undo", "r", "--force")
	m.ok("redo", "r")
	assert.Equal(t, "mine\n", m.read("new/f"))

	m.ok("undo", "r", "--force")
	m.sh("sed -i s/^1$/my/ list")
	m.run("redo", "r").exits(1)
	m.ok("redo", "r", "--force")
	m.ok("undo", "r")
	assert.Equal(t, "my\n", m.sh("head -1 list"))

	m.run("undo", "r", "--to", "9999").exits(2)
	m.run("merge", "r").exits(2)
	m.ok("gc", "--older-than", "1ms")
	owners, _ := filepath.Glob(filepath.Join(m.home, "checkpoints", "*", "*", "objects"))
	assert.Empty(t, owners)
}

func TestARewindGivesAForkTheFilesOfItsConversation(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	llm := m.fakeModel(obey)
	m.ok("run", "--id", "r", "--approve", "auto", do("echo 1 > f", "echo 2 > f", "echo 3 > f"))
	starts := m.callStarts("r")
	m.ok("fork", "r", "--at", starts[1], "--rewind", do("cat f"))
	assert.Equal(t, "1\n", lastRequest(llm).Last().Text)
	m.ok("fork", "r", "--at", starts[2], "--rewind", do("cat f"))
	assert.Equal(t, "2\n", lastRequest(llm).Last().Text)
}

func TestChangesAreRecordedThroughACrashAndACancel(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.fakeModel(obey)
	m.sh("printf 'go\n' > .gitignore")
	m.ok("run", "--id", "r", "--detach", "--approve", "auto", do("echo x > before; until [ -e go ]; do sleep 0.05; done; echo x > after", "echo x > cut; sleep 600"))
	m.await("the command to start", func() bool { return m.read("before") != "" })
	m.run("undo", "r").exits(2)
	m.killHost()
	m.write("go", "")
	m.start("attach", "r")
	m.await("the next command", func() bool { return m.read("cut") != "" })
	m.ok("cancel", "r")
	m.await("the run to end", func() bool { return m.info("r").Result != nil })

	var reverted belay.Reverted
	m.decode(&reverted, "undo", "r", "--json")
	assert.Equal(t, []string{"after", "before", "cut"}, reverted.Paths)
}

func TestAnUndoIsFinishedAfterACrash(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.fakeModel(obey)
	m.sh("for i in $(seq 1000 2999); do echo $i > f$i; done")
	m.ok("run", "--id", "r", "--approve", "auto", do("rm f*"))
	undo := m.start("undo", "r")
	m.await("the undo to start", func() bool { return m.read("f1000") != "" })
	m.killHost()
	undo.wait().exits(0)
	assert.Equal(t, m.sh("seq 1000 2999"), m.sh("cat $(ls -A)"))
	m.ok("redo", "r")
	assert.Empty(t, m.sh("ls -A"))
}

func TestAutoAsksAboutWhatItCouldNotUndo(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.fakeModel(obey)
	m.sh("git init -q; printf 'dist/\n*.db\n' > .gitignore; touch local.db")
	careful := m.write("careful.yaml", "{id: careful, extends: coder, policy: [{command: make, action: ask, reason: a rule}]}")
	for i, c := range []struct{ call, reason string }{
		{`shell {"command": "true", "network": true}`, "network"},
		{`fetch_url {"url": "http://127.0.0.1:1/"}`, "network"},
		{`write_file {"path": ".env", "content": ""}`, "secrets"},
		{`write_file {"path": "dist/x", "content": ""}`, "could not be undone"},
		{"rm -f *.db", "could not be undone"},
		{"rm -rf .git*", "could not be undone"},
		{"git reset --hard", "git repository"},
		{"make", "a rule"},
	} {
		id := m.ok("run", "--id", fmt.Sprint("r", i), "--detach", "--harness", careful, "--approve", "auto", do(c.call))
		assert.Contains(t, m.awaitRequest(id).Reason, c.reason)
	}
	assert.Contains(t, m.awaitRequest(m.ok("run", "--detach", "--approve", "auto", "--sandbox", "off", do("touch x"))).Reason, "the sandbox is off")

	assert.NotContains(t, m.ok("run", "--json", "--approve", "auto", do("ls")), "commondir")
	m.ok("run", "--approve", "auto", do("find . -name HEAD -delete"))
	assert.FileExists(t, m.workspace+"/.git/HEAD")

	outside := fmt.Sprintf(`shell {"command": "echo x >> %s/out", "outside_sandbox": true, "reason": "why not"}`, t.TempDir())
	id := m.ok("run", "--detach", "--approve", "all", do(outside, outside))
	first := m.awaitRequest(id)
	m.ok("approve", id, first.ID, "--for-session")
	assert.NotEqual(t, first.ID, m.awaitRequest(id).ID)
}

func TestTheModelIsToldOfAFoldersInstructionsOnceAndCannotOverwriteTheUser(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	llm := m.fakeModel(obey)
	m.write("billing/AGENTS.md", "Amounts are in cents.")
	m.write("billing/sum.py", "x = 1\n")
	const read = `read_file {"path": "billing/sum.py"}`
	m.ok("run", "--approve", "auto", do(read, read))
	m.write("billing/sum.py", "x = 1\nmine = 2\n")
	m.ok("run", "--continue", do(`write_file {"path": "billing/sum.py", "content": ""}`, read))

	assert.Contains(t, m.read("billing/sum.py"), "mine")
	assert.Equal(t, 1, strings.Count(string(lastRequest(llm).Body), "Amounts are in cents."))
}

// newRepository returns a machine whose workspace is a repository with one commit.
func newRepository(t *testing.T) *machine {
	m := newMachine(t)
	m.sh("git init -qb trunk; mkdir app; seq 9 > app/list; echo deps > .gitignore; git add .; git commit -qm start")
	return m
}

func TestAWorktreeKeepsARunApartUntilItIsMerged(t *testing.T) {
	t.Parallel()
	m := newRepository(t)
	m.fakeModel(obey)
	withSetup := filepath.Join(t.TempDir(), "h.yaml")
	require.NoError(t, os.WriteFile(withSetup, []byte("{id: h, extends: coder, setup: 'echo ready >> deps'}"), 0o600))
	m.ok("run", "--id", "a", "--worktree", "--workspace", "app", "--harness", withSetup, "--approve", "auto",
		do("cat ../.gitignore && sed -i s/1/one/ list && git -c user.name=A -c user.email=a@example.com commit -qam own"))
	m.ok("run", "--id", "a2", "--continue", "--workspace", "app", do("cp deps copy"))
	m.ok("run", "--id", "b", "--worktree", "--approve", "auto", do("sed -i s/1/uno/ app/list"))
	assert.Contains(t, m.run("continue", "b", "--worktree=false", "More.").exits(2).stderr, "keeps --worktree")
	assert.Empty(t, m.sh("git status --porcelain"))
	assert.Equal(t, "Changed 2 files (+2 -1)\n  created   copy  +1 -0\n  modified  list  +1 -1", m.ok("diff", "a2", "--stat"))

	m.sh("sed -i s/9/nine/ app/list")
	assert.Contains(t, m.run("merge", "a2").exits(1).stderr, "app/list")
	m.sh("git commit -qam mine")
	m.ok("merge", "a2")
	assert.Equal(t, "one\nnine\nready\n", m.sh("sed -n '1p;$p' app/list; cat app/copy; git status --porcelain"))
	assert.Contains(t, m.sh("git log --format=%s"), "own\n")
	assert.Contains(t, m.run("merge", "a").exits(2).stderr, "already been merged")
	assert.Contains(t, m.ok("diff", "a"), "+++ b/app/list\n")
	m.ok("continue", "a2", "--id", "a3", do("true"))
	assert.Contains(t, m.run("undo", "a2").exits(2).stderr, "is gone", "the new worktree has the same name, and is not this run's")
	m.ok("discard", "a3")

	head := m.sh("git rev-parse HEAD")
	assert.Contains(t, m.run("merge", "b").exits(1).stderr, "conflict in these files:\n  app/list\n")
	assert.Equal(t, head, m.sh("git rev-parse HEAD; git status --porcelain"))
	m.ok("gc", "--older-than", "1ms")
	m.run("show", "a3").exits(2)
	m.ok("discard", "b") // This needs the run, which gc has kept.
	m.ok("gc", "--older-than", "1ms")
	m.run("show", "b").exits(2)
	assert.Equal(t, "* trunk\n1\n", m.sh("git branch; git worktree list | wc -l"))

	m.ok("run", "--id", "nested", "--worktree", "--approve", "auto", do("git init -q lib; touch lib/code"))
	assert.Contains(t, m.run("merge", "nested").exits(1).stderr, "lib is a git repository of its own")
	require.NoError(t, os.RemoveAll(m.info("nested").Result.Changes.Worktree+"/lib/.git"))
	m.ok("merge", "nested")
	assert.FileExists(t, m.workspace+"/lib/code")

	require.NoError(t, os.WriteFile(withSetup, []byte("{id: h, extends: coder, setup: 'echo no such package; exit 1'}"), 0o600))
	assert.Contains(t, m.run("run", "--worktree", "--harness", withSetup, "task").exits(1).stderr, "setup command failed")
	assert.Contains(t, m.run("run", "--worktree", "--workspace", t.TempDir(), "task").exits(2).stderr, "not in a git repository")
}

func TestSubagentsAndNodesCanHaveWorktrees(t *testing.T) {
	t.Parallel()
	m := newRepository(t)
	llm := m.fakeModel(obey)
	kinds := m.write("deps/h.yaml", "{id: h, extends: coder, abilities: [{type: subagents, kinds: {apart: {description: x, worktree: true}}}]}")
	m.ok("run", "--id", "r", "--harness", kinds, "--approve", "auto", do(`task {"kind": "apart", "prompt": "Do:\ntouch made"}`))
	assert.Regexp(t, `on the git branch belay/r-task-\S+, and changes 1 file\.`, lastRequest(llm).Last().Text)
	assert.NoFileExists(t, m.workspace+"/made")
	assert.Contains(t, m.ok("show", "r"), "merge r/task-")
	m.ok("discard", "r")

	m.write("deps/g.yaml", `name: g
nodes:
  - {id: work, agent: {prompt: "Do:\ntouch made", worktree: true}}
  - {id: take, inputs_from: [work], tool: shell, args: {command: "git merge ${state.work.branch}"}}`)
	m.ok("graph", "run", "deps/g.yaml", "--approve", "all")
	assert.FileExists(t, m.workspace+"/made")
}

func TestAttemptsAreComparedAndShareOneBudget(t *testing.T) {
	t.Parallel()
	m := newRepository(t)
	var started atomic.Int32
	m.fakeModel(func(req fakellm.Request) fakellm.Reply {
		if len(req.Messages) > 1 {
			return fakellm.Say("Done.")
		}
		return callShell([]string{"seq 50 > fixed", "touch wrong", "echo small > fixed"}[started.Add(1)%3])
	})
	ran := m.run("run", "--id", "r", "--attempts", "3", "--approve", "auto", "--verify", "test -e fixed", "--max-revisions", "0", "fix it").exits(0)
	assert.Regexp(t, `r/attempt-\d +completed +1 file \(\+1 -0\).*\n.*completed +1 file \(\+50 -0\).*\n.*stopped \(revision_limit\)`, ran.stderr)
	assert.Equal(t, 6, m.info("r").Budget.ModelCalls.Used)

	m.ok("run", "--id", "next", "--continue", "go on")
	assert.Equal(t, 1, m.info("next").Result.Changes.Added, "it goes on in the best attempt's worktree")
	m.ok("merge", "r")
	assert.Equal(t, "small\n", m.read("fixed"))
	m.ok("discard", "r")
	assert.Equal(t, "* trunk\n", m.sh("git branch"))
	m.run("run", "--attempts", "2", "--approve", "auto", "--verify", "false", "--max-revisions", "0", "fix it").exits(3)
}

func TestABackgroundProcessOutlivesTheHostAndEndsWithItsRun(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "flock")
	testenv.Program(t, "python3")
	m := newMachine(t)
	llm := m.fakeModel(obey)
	const (
		server = `shell {"command": "exec flock lock python3 -m http.server --bind 127.0.0.1 8000", "background": true}`
		client = `until (echo > /dev/tcp/127.0.0.1/8000) 2>/dev/null; do sleep 0.05; done; echo reached`
		wait   = `shell {"command": "true", "network": true}`
	)
	running := func() bool { return m.sh("flock -n lock true || echo held") != "" }

	id := m.ok("run", "--detach", "--approve", "auto", do(server, wait, client))
	m.awaitRequest(id)
	m.killHost()
	m.ok("approve", id)
	m.ok("attach", id)
	assert.Equal(t, "reached\n", lastRequest(llm).Last().Text)
	assert.False(t, running())

	id = m.ok("run", "--detach", "--approve", "auto", do(server, wait))
	m.awaitRequest(id)
	require.True(t, running())
	m.sh(fmt.Sprintf(`eval "$(%q env)"; %q workflow terminate --workflow-id default/%s`, binary, testenv.Program(t, "temporal"), id))
	m.await("the server to be stopped", func() bool { return !running() })
}
