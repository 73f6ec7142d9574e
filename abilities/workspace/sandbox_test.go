package workspace

import (
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/exec/sandbox"
	"github.com/belay/belay/internal/testkit/testenv"
)

const (
	secret = "made-up-secret"
	nobody = 65534
)

func pretend(t testing.TB, system sandbox.Report) {
	probe = func() sandbox.Report { return system }
	t.Cleanup(func() { probe = sandbox.Probe })
}

func needSandbox(t *testing.T) sandbox.Report {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has a sandbox")
	}
	system := sandbox.Probe()
	if !system.Complete() || !system.PIDNamespace {
		testenv.Missing(t, fmt.Sprint(system, system.Advice))
	}
	return system
}

// onEachSystem runs a test with all that this kernel has and with the parts of
// it that others have, in a made-up home.
func onEachSystem(t *testing.T, test func(t *testing.T, system sandbox.Report, home string)) {
	full := needSandbox(t)
	for name, system := range map[string]sandbox.Report{
		"everything":       full,
		"old Landlock":     {Landlock: 2, Namespaces: true, PIDNamespace: true},
		"no PID namespace": {Landlock: full.Landlock, Namespaces: true},
		"no namespaces":    {Landlock: full.Landlock},
		"no Landlock":      {Namespaces: true, PIDNamespace: true},
	} {
		t.Run(name, func(t *testing.T) {
			pretend(t, system)
			test(t, system, madeUpHome(t))
		})
	}
}

func madeUpHome(t *testing.T) string {
	home := t.TempDir()
	t.Setenv("HOME", home)
	for _, name := range []string{"XDG_CONFIG_HOME", "XDG_CACHE_HOME", "CARGO_HOME", "CARGO_TARGET_DIR", "GOPATH", "GOCACHE", "GOMODCACHE", "GOENV"} {
		t.Setenv(name, "")
		require.NoError(t, os.Unsetenv(name))
	}
	return home
}

// denied runs commands that must each start, and fail.
func (b *bench) denied(commands ...string) {
	b.t.Helper()
	for _, command := range commands {
		out := b.call(sh(command))
		require.NotNil(b.t, out.Failure, command)
		require.Equal(b.t, "exit_status", out.Failure.Kind, out.Failure.Message)
		require.NotEqual(b.t, 127, *out.ExitCode, out.Text)
	}
}

func TestSandboxConfinesWrites(t *testing.T) {
	onEachSystem(t, func(t *testing.T, system sandbox.Report, home string) {
		for _, name := range []string{"notes", "go/bin/tool", "go/pkg/mod/x", ".cargo/bin/tool", ".cargo/registry/x", "extra/x"} {
			put(t, filepath.Join(home, name), "kept")
		}
		b := newBench(t, func(w *Workspace, _ *harness.Env) { w.Writable = []string{"~/extra", "out"} })
		b.link("out", home)
		b.ok(sh(`set -e; mkdir a b; echo x > a/f; mv a/f b; ln b/f a/g; chmod +x b/f; echo x > /dev/null
			echo x > "$TMPDIR/kept"; touch ~/go/pkg/mod/y ~/.cargo/registry/y ~/extra/y`))
		require.Equal(t, "x\nkept", b.ok(sh(`cat "$TMPDIR/kept" ~/notes`)))

		b.denied("echo x > ~/notes", "rm ~/notes", "mv ~/notes .", "ln ~/notes .", "touch out/new",
			"echo x > ~/go/bin/tool", "echo x > ~/.cargo/bin/tool", "touch ~/.cargo/config.toml")
		if system.Namespaces {
			b.denied("chmod 777 ~/notes")
		}
		require.Equal(t, "kept", get(t, filepath.Join(home, "notes")))
		require.Contains(t, b.call(sh("touch ~/new")).Failure.Recovery, "$TMPDIR")

		newBench(t, func(w *Workspace, _ *harness.Env) { w.Access = Read }).denied("touch new")
	})
}

func TestSandboxHidesCredentialsAndState(t *testing.T) {
	onEachSystem(t, func(t *testing.T, _ sandbox.Report, home string) {
		b := newBench(t)
		paths := []string{filepath.Join(b.env.StateDir, "host.json")}
		for _, name := range []string{".ssh/id_ed25519", "dotfiles/aws/credentials", ".netrc", ".cargo/credentials.toml", ".config/gh/hosts.yml"} {
			paths = append(paths, filepath.Join(home, name))
		}
		for _, path := range paths {
			put(t, path, secret)
		}
		require.NoError(t, os.Symlink("dotfiles/aws", filepath.Join(home, ".aws")))
		put(t, filepath.Join(home, ".config/other"), "visible")
		b.link("key", paths[1])

		read := "cat ~/.config/other key ~/.aws/credentials '" + strings.Join(paths, "' '") + "'"
		text := b.call(sh(read)).Text
		require.Contains(t, text, "visible")
		require.NotContains(t, text, secret)
		require.Contains(t, newBench(t, sandboxOff).call(sh(read)).Text, secret)
		b.denied("touch ~/.ssh/authorized_keys", fmt.Sprintf("touch '%s/new'", b.env.StateDir))
	})
}

func TestSandboxHidesStateInsideTheWorkspaceOrSaysThatItCannot(t *testing.T) {
	onEachSystem(t, func(t *testing.T, system sandbox.Report, _ string) {
		b := newBench(t, func(_ *Workspace, env *harness.Env) {
			env.StateDir = filepath.Join(env.Workspace, "var/state")
			put(t, filepath.Join(env.StateDir, "host.json"), secret)
		})
		if !system.Namespaces {
			require.Contains(t, b.binding.Warnings[1], "can read and change "+b.env.StateDir)
			return
		}
		b.denied("grep -r "+secret+" .", "mv var moved", "rm -rf var", "touch var/state/new")
		b.ok(sh("touch var/beside"))
		require.Equal(t, secret, b.get("var/state/host.json"))
	})
}

func TestSandboxShowsAWorkspaceInsideTheStateFolder(t *testing.T) {
	onEachSystem(t, func(t *testing.T, _ sandbox.Report, _ string) {
		for _, access := range []Access{Read, Write} {
			b := newBench(t, func(w *Workspace, env *harness.Env) {
				w.Access, env.Workspace = access, filepath.Join(env.StateDir, "work")
			})
			b.put("f", "visible")
			b.put("../host.json", secret)
			require.Equal(t, "visible", b.ok(sh("cat f")))
			b.denied("cat ../host.json")
			require.Equal(t, access == Write, b.call(sh("touch new")).Failure == nil)
		}
	})
}

func TestSandboxProtectsGitHooksAndSettings(t *testing.T) {
	needSandbox(t)
	testenv.Program(t, "git")
	madeUpHome(t)
	b := newBench(t)
	b.ok(sh("git init -q --template= . && git init -q --template= nested && mkdir scripts && ln -s ../../scripts nested/.git/hooks"))
	before := b.get(".git/config")
	b.denied("echo x >> .git/config", "git config core.pager x", "touch .git/hooks/pre-commit", "mv .git/hooks .git/old", "mv .git old",
		"echo x >> nested/.git/config", "touch scripts/pre-commit", "rm nested/.git/hooks")
	require.Equal(t, before, b.get(".git/config"))
	b.ok(sh("touch f && git add f && git -c user.name=a -c user.email=a@example.com commit -qm a && git switch -qc other"))
}

func TestSandboxLeavesGitNoWayToOtherSettings(t *testing.T) {
	needSandbox(t)
	testenv.Program(t, "git")
	madeUpHome(t)
	b := newBench(t)
	b.ok(sh("git init -q --template= . && git init -q --template= nested && git config extensions.worktreeConfig true && " +
		"git -c user.name=a -c user.email=a@example.com commit -qm a --allow-empty && git worktree add -q linked"))
	b.denied("echo x > .git/config.worktree", "echo x > .git/worktrees/linked/config.worktree", "echo x > .git/worktrees/linked/commondir")

	for command, left := range map[string]string{
		"echo ../other > .git/commondir":                           ".git/commondir",
		"ln -s absent .git/commondir && chmod 0 .git":              ".git/commondir",
		"echo ../other > nested/.git/commondir && mv nested moved": "moved/.git/commondir",
	} {
		require.Contains(t, b.ok(sh(command)), "the sandbox removed", command)
		require.NoFileExists(t, b.path(left), command)
	}
	b.ok(sh("chmod 300 .git"))
	require.Contains(t, b.ok(sh("echo ../other > .git/commondir && chmod 700 .git")), "the sandbox removed")
	require.NotContains(t, b.ok(sh("git status --short && git -C linked status --short")), "sandbox")
}

func TestSandboxCutsOffTheNetworkUnlessGranted(t *testing.T) {
	onEachSystem(t, func(t *testing.T, system sandbox.Report, _ string) {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		defer listener.Close()
		b, dial := newBench(t), fmt.Sprintf("'%s' play client tcp %s", self(t), listener.Addr())
		b.ok(sh(fmt.Sprintf("'%s' play server tcp 127.0.0.1:0", self(t))))
		if !system.Namespaces && system.Landlock < 4 {
			require.Contains(t, system.Gaps(), "use the network")
			return
		}

		failure := b.call(sh(dial)).Failure
		require.NotNil(t, failure)
		require.Contains(t, failure.Recovery, `"network": true`)
		require.Contains(t, failure.Recovery, "--allow-network")

		asking := shellArgs{Command: dial, Network: true}
		require.Equal(t, []string{"*"}, b.prepare(asking).Hosts)
		b.ok(asking)

		granted := newBench(t, func(_ *Workspace, env *harness.Env) { env.AllowNetwork = true })
		require.Empty(t, granted.prepare(asking).Hosts)
		granted.ok(sh(dial))
	})
}

func TestSandboxCutsOffUnixSockets(t *testing.T) {
	onEachSystem(t, func(t *testing.T, system sandbox.Report, _ string) {
		b := newBench(t)
		b.ok(sh(fmt.Sprintf(`'%s' play server unix "$TMPDIR/own"`, self(t))))
		if !system.Namespaces && system.Landlock < 9 {
			require.Contains(t, system.Gaps(), "connect to Unix sockets")
			return
		}
		for _, address := range []string{filepath.Join(os.TempDir(), rand.Text()), "@" + rand.Text()} {
			listener, err := net.Listen("unix", address)
			require.NoError(t, err)
			defer listener.Close()
			dial := fmt.Sprintf("'%s' play client unix %s", self(t), address)
			newBench(t, sandboxOff).ok(sh(dial))
			b.denied(dial)
		}
	})
}

func TestSandboxKeepsCommandsFromOtherProcesses(t *testing.T) {
	onEachSystem(t, func(t *testing.T, system sandbox.Report, _ string) {
		other := exec.Command("sleep", "300")
		other.Env = []string{"OPENAI_API_KEY=" + secret}
		require.NoError(t, other.Start())
		defer func() { _ = other.Process.Kill(); _ = other.Wait() }()

		b := newBench(t)
		read := fmt.Sprintf("grep -q %s /proc/%d/environ", secret, other.Process.Pid)
		newBench(t, sandboxOff).ok(sh(read))
		b.denied(read, "readlink /proc/$PPID/fd/3")
		if system.PIDNamespace || system.Landlock >= 6 {
			b.denied(fmt.Sprint("kill -0 ", other.Process.Pid))
		}
	})
}

func TestSandboxCutsOffUDPWithoutNamespaces(t *testing.T) {
	system := sandbox.Report{Landlock: needSandbox(t).Landlock}
	if system.Landlock < 10 {
		t.Skip("this kernel's Landlock does not govern UDP")
	}
	pretend(t, system)
	listener, err := net.ListenPacket("udp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	b, dial := newBench(t), fmt.Sprintf("'%s' play client udp %s", self(t), listener.LocalAddr())
	b.denied(dial)
	b.ok(shellArgs{Command: dial, Network: true})
}

func TestSandboxHasItsOwnTerminalsAndSharedMemory(t *testing.T) {
	needSandbox(t)
	shared := filepath.Join("/dev/shm", rand.Text())
	defer os.Remove(shared)
	newBench(t).ok(sh(fmt.Sprintf("'%s' play terminal && touch %s", self(t), shared)))
	require.NoFileExists(t, shared)
}

func TestRootCanWorkOnTheFilesOfOthers(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can")
	}
	b := newBench(t)
	b.put("f", "a")
	require.NoError(t, os.Chown(b.path("f"), nobody, nobody))
	b.ok(replacing("f", "a", "b"))
	require.Equal(t, "f\n", b.ok(sh(fmt.Sprintf("echo c >> f && find f -user %d", nobody))))
}

func TestSandboxLevels(t *testing.T) {
	bind := func(level harness.Sandbox) (harness.Binding, error) {
		return everything.Bind(t.Context(), &harness.Env{Workspace: t.TempDir(), StateDir: t.TempDir(), Sandbox: level})
	}
	for says, system := range map[string]sandbox.Report{
		"no sandbox":                        {},
		"change .git/hooks and .git/config": {Landlock: 6},
		"signal your other processes":       {Landlock: 4, Namespaces: true},
	} {
		pretend(t, system)
		_, err := bind(harness.SandboxRequired)
		require.ErrorContains(t, err, says)
		binding, err := bind("")
		require.NoError(t, err)
		require.Contains(t, binding.Warnings[0], says)
	}
	pretend(t, sandbox.Report{Landlock: 2, Namespaces: true, PIDNamespace: true})
	binding, err := bind(harness.SandboxRequired)
	require.NoError(t, err)
	require.Empty(t, binding.Warnings)

	pretend(t, sandbox.Report{})
	require.Equal(t, "ok\n", newBench(t).ok(sh("echo ok")))
}

func TestSandboxWorksForAnOrdinaryUser(t *testing.T) {
	testenv.Long(t)
	needSandbox(t)
	if os.Geteuid() != 0 {
		t.Skip("the other tests already run as one")
	}
	dir, err := os.MkdirTemp("/tmp", "user")
	require.NoError(t, err)
	defer os.RemoveAll(dir)
	require.NoError(t, os.Chown(dir, nobody, nobody))
	require.NoError(t, exec.Command("cp", self(t), filepath.Join(dir, "test")).Run())

	tests := exec.Command(filepath.Join(dir, "test"), "-test.run", "^TestSandbox|^TestACommandSurvives|^TestTheCommandsOfARunShare", "-test.skip", "/old|no_PID|no_Landlock")
	tests.Dir, tests.Env = dir, []string{"PATH=/usr/bin:/bin", "HOME=" + dir, "TMPDIR=" + dir, "CI=true"}
	tests.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	output, err := tests.CombinedOutput()
	require.NoError(t, err, "%s", output)
}
