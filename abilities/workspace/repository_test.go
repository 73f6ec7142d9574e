package workspace

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/exec/sandbox"
	"github.com/belay/belay/internal/testkit/testenv"
)

// asUser runs commands outside the sandbox, with a made-up git identity.
func asUser(t *testing.T, dir, commands string) string {
	t.Helper()
	cmd := exec.Command("sh", "-ec", "git config --global user.name Test; git config --global user.email test@example.com\n"+commands)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return string(output)
}

func at(workspace string) func(*Workspace, *harness.Env) {
	return func(_ *Workspace, env *harness.Env) { env.Workspace = workspace }
}

func TestAWorkspaceInsideARepositoryWorksAsItsTopDoes(t *testing.T) {
	needSandbox(t)
	madeUpHome(t)
	top := t.TempDir()
	asUser(t, top, `git init -qb trunk lib; git -C lib commit -q --allow-empty -m start
		git init -qb trunk main; cd main; mkdir -p packages/web; printf 'dist/\n/packages/web/out\n' > .gitignore; git add .; git commit -qm start
		git worktree add -qb linked ../linked; git -c protocol.file.allow=always submodule -q add ../lib lib
		echo '*.tmp' | tee -a .git/info/exclude .git/modules/lib/info/exclude`)

	for workspace, listed := range map[string]string{"main/packages/web": "f", "linked": ".gitignore\nf\nout", "main/lib": "dist/x\nf\nout"} {
		b := newBench(t, at(filepath.Join(top, workspace)))
		b.ok(sh("mkdir dist; touch f out dist/x x.tmp; git add f; git commit -qm landed"))
		assert.Equal(t, "landed\n", asUser(t, b.env.Workspace, "git log -1 --format=%s"))
		assert.Equal(t, listed, b.ok(listArgs{}), workspace)
		b.denied(`touch "$(git rev-parse --git-path hooks)/pre-commit"`, "git config alias.x y", "touch "+top+"/main/new")

		entries, err := b.binding.Sources[0].Load(t.Context(), "")
		require.NoError(t, err)
		assert.Regexp(t, `Workspace: .*`+workspace+`\nDate: .*\nSystem: .*\nGit: on the branch (trunk|linked)`, entries[0].Text)

		confined := newBench(t, at(b.env.Workspace), func(_ *Workspace, env *harness.Env) { env.Confined = true })
		confined.denied("git commit --allow-empty -m refused")
	}
}

func TestAWorkspaceCannotClaimAnotherRepository(t *testing.T) {
	needSandbox(t)
	madeUpHome(t)
	other := t.TempDir()
	asUser(t, other, "git init -q; git commit -q --allow-empty -m start; git worktree add -q linked")
	for _, claim := range []string{"echo 'gitdir: " + other + "/.git' > .git", "echo 'gitdir: " + other + "/.git/worktrees/linked' > .git", "ln -s " + other + "/.git"} {
		b := newBench(t)
		b.ok(sh(claim))
		b.denied("touch " + other + "/.git/new")
	}
}

func TestWhatGitsSettingsNameIsReadOnly(t *testing.T) {
	needSandbox(t)
	for name, c := range map[string]struct{ setup, protected string }{
		"a folder of hooks":        {"mkdir tools/hooks; git config core.hooksPath tools/hooks", "tools/hooks/pre-commit"},
		"one that is missing":      {"git config core.hooksPath tools/hooks", "tools/hooks/pre-commit"},
		"one behind a link":        {"mkdir tools/real; ln -s real tools/hooks; git config core.hooksPath tools/hooks", "tools/real/pre-commit"},
		"one in the user's config": {"git config --global core.hooksPath tools/hooks", "tools/hooks/pre-commit"},
		"Husky's":                  {"mkdir -p tools/husky/_; git config core.hooksPath tools/husky/_", "tools/husky/pre-commit"},
		"a hook that is a link":    {"touch tools/check; ln -s ../../tools/check .git/hooks/pre-commit", "tools/check"},
		"included settings":        {"git config include.path ../tools/gitconfig", "tools/gitconfig"},
		"a conditional include":    {"git config includeIf.onbranch:x.path ../tools/gitconfig", "tools/gitconfig"},
		"what those include":       {"printf '[include]\\npath = more\\n' > tools/a; git config include.path ../tools/a", "tools/more"},
		"a filter":                 {"touch tools/clean.py; git config filter.x.clean 'python3 tools/clean.py %f'", "tools/clean.py"},
		"a monitor":                {"touch tools/monitor; git config core.fsmonitor ./tools/monitor", "tools/monitor"},
		"an alias":                 {"touch tools/x; git config alias.x '!sh tools/x'", "tools/x"},
		"a nested repository's":    {"git init -q tools/lib; git -C tools/lib config core.hooksPath hooks", "tools/lib/hooks/pre-commit"},
	} {
		t.Run(name, func(t *testing.T) {
			madeUpHome(t)
			b := newBench(t)
			asUser(t, b.env.Workspace, "git init -q; mkdir tools; "+c.setup)
			b.refused("protected_path", writeArgs{c.protected, "x"})
			b.denied("mkdir -p "+filepath.Dir(c.protected)+" && echo '#' >> "+c.protected, "mv tools moved")
			b.ok(writeArgs{"tools/other", "x"})
			b.ok(sh("echo x > tools/other"))
		})
	}
}

func TestACommandLeavesTheSandboxOnlyWhereItMay(t *testing.T) {
	system := needSandbox(t)
	home := madeUpHome(t)
	outside := shellArgs{Command: "touch ~/made", OutsideSandbox: true, Reason: "it installs a tool"}
	newBench(t, func(_ *Workspace, env *harness.Env) { env.Confined = true }).refused("denied", outside)
	newBench(t, func(_ *Workspace, env *harness.Env) { env.Sandbox = harness.SandboxRequired }).refused("denied", outside)
	b := newBench(t)
	b.refused("invalid_arguments", shellArgs{Command: "true", OutsideSandbox: true})

	call := b.prepare(outside)
	assert.True(t, call.OutsideSandbox && !call.Contained)
	assert.Contains(t, call.Detail, outside.Reason)
	b.ok(outside)
	assert.FileExists(t, home+"/made")

	require.NoError(t, os.Mkdir(home+"/extra", 0o755))
	newBench(t, func(_ *Workspace, env *harness.Env) { env.Writable = []string{home + "/extra"} }).ok(sh("touch ~/extra/made"))

	assert.True(t, b.prepare(sh("make")).Contained)
	assert.False(t, b.prepare(shellArgs{Command: "make", Network: true}).Contained)
	pretend(t, sandbox.Report{Landlock: system.Landlock})
	partial := newBench(t).prepare(sh("make"))
	assert.False(t, partial.Contained)
	assert.Contains(t, partial.Risk, "not fully in force")
}

func TestWithoutTheNetworkOnlyPlainSocketsCanBeMade(t *testing.T) {
	testenv.Program(t, "/usr/bin/python3")
	onEachSystem(t, func(t *testing.T, _ sandbox.Report, _ string) {
		b := newBench(t)
		// The connection goes to a port on which the script itself listens.
		b.put("sockets.py", `
import ctypes, errno, socket as s
def attempt(name: str, action: object) -> None:
    try:
        action()
        print(name, "works")
    except OSError as e:
        print(name, errno.errorcode[e.errno])
server = s.create_server(("127.0.0.1", 0))
attempt("tcp", lambda: s.socket(s.AF_INET, s.SOCK_STREAM, s.IPPROTO_TCP))
attempt("udp", lambda: s.socket(s.AF_INET, s.SOCK_DGRAM))
attempt("mptcp", lambda: s.socket(s.AF_INET, s.SOCK_STREAM, 262))
attempt("sctp", lambda: s.socket(s.AF_INET6, s.SOCK_SEQPACKET))
attempt("vsock", lambda: s.socket(40, s.SOCK_STREAM))
attempt("sendto", lambda: s.socket().sendto(b"x", s.MSG_FASTOPEN, server.getsockname()))
attempt("sendmsg", lambda: s.socket().sendmsg([b"x"], [], s.MSG_FASTOPEN, server.getsockname()))
ctypes.CDLL(None, use_errno=True).syscall(425, 1, 0)
print("io_uring", errno.errorcode[ctypes.get_errno()])
`)
		assert.Equal(t, "tcp works\nudp works\nmptcp EPROTONOSUPPORT\nsctp EPROTONOSUPPORT\nvsock EPROTONOSUPPORT\nsendto ENOTSUP\nsendmsg ENOTSUP\nio_uring ENOSYS\n",
			b.ok(sh("/usr/bin/python3 sockets.py")))
	})
}
