package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/localhost"
	"github.com/belay/belay/internal/testkit/fakellm"
	"github.com/belay/belay/internal/testkit/testenv"
)

// patience bounds every wait. It is generous because it decides nothing.
const patience = 3 * time.Minute

// machine is one user's computer: a BELAY_HOME, a workspace in which commands run,
// and an environment that holds no key or endpoint from outside the test.
type machine struct {
	t               testing.TB
	home, workspace string
	env             []string
}

// usualUIPort is held for as long as the tests run. Every host prefers that port, so one that had
// it would lose it to another test's host when it is killed, and its browser would follow.
var usualUIPort struct {
	sync.Mutex
	listener net.Listener
}

// newMachine returns a machine whose providers are all at a closed loopback port.
// Its host is stopped when the test ends.
func newMachine(t testing.TB) *machine {
	t.Helper()
	usualUIPort.Lock()
	if usualUIPort.listener == nil {
		usualUIPort.listener, _ = net.Listen("tcp", "127.0.0.1:8233") // If another program has it, the next test tries again.
	}
	usualUIPort.Unlock()

	m := &machine{t: t, home: filepath.Join(t.TempDir(), "home"), workspace: t.TempDir()}
	for _, name := range []string{
		"PATH", "HOME", "TMPDIR", "GOROOT", "GOPATH", "GOCACHE", "GOMODCACHE", "GOTOOLCHAIN", "CARGO_HOME", "RUSTUP_HOME",
	} {
		if value, set := os.LookupEnv(name); set {
			m.setenv(name + "=" + value)
		}
	}
	closed := fmt.Sprintf("http://127.0.0.1:%d", testenv.FreePort(t))
	m.setenv("BELAY_HOME="+m.home, "GOPROXY=off",
		"OLLAMA_HOST="+closed, "OPENAI_BASE_URL="+closed+"/v1", "ANTHROPIC_BASE_URL="+closed, "GMAIL_BASE_URL="+closed)
	t.Cleanup(func() {
		if log, err := os.ReadFile(localhost.LogPath(m.home)); err == nil && t.Failed() {
			t.Logf("the end of the host's log:\n%s", log[max(0, len(log)-4000):])
		}
		m.ok("stop")
	})
	return m
}

// setenv adds NAME=VALUE settings for the commands that follow.
func (m *machine) setenv(settings ...string) { m.env = append(m.env, settings...) }

// fakeModel points every provider at a fake server, and makes it the default model.
func (m *machine) fakeModel(answer func(fakellm.Request) fakellm.Reply) *fakellm.Server {
	llm := fakellm.Start(m.t, fakellm.Options{}, answer)
	m.setenv(append(llm.Env(), "BELAY_MODEL=openai/fake")...)
	return llm
}

// script saves a model script outside the workspace, and returns the model's name.
func (m *machine) script(yaml string) string {
	path := filepath.Join(m.t.TempDir(), "script.yaml")
	require.NoError(m.t, os.WriteFile(path, []byte(yaml), 0o600))
	return "script/" + path
}

// write saves a file in the workspace, and returns its path.
func (m *machine) write(name, content string) string {
	path := filepath.Join(m.workspace, name)
	require.NoError(m.t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(m.t, os.WriteFile(path, []byte(content), 0o644))
	return path
}

// read returns a file of the workspace, or "" if there is none.
func (m *machine) read(name string) string {
	data, _ := os.ReadFile(filepath.Join(m.workspace, name))
	return string(data)
}

// command prepares a program to run on the machine.
func (m *machine) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = m.workspace, append([]string(nil), m.env...)
	return cmd
}

// start starts belay in the background.
func (m *machine) start(args ...string) *process { return m.launch(m.command(binary, args...)) }

// run runs belay to its end.
func (m *machine) run(args ...string) result {
	m.t.Helper()
	return m.start(args...).wait()
}

// ok runs belay, requires success, and returns its trimmed standard output.
func (m *machine) ok(args ...string) string {
	m.t.Helper()
	return strings.TrimSpace(m.run(args...).exits(0).stdout)
}

// decode runs belay and reads its standard output as JSON.
func (m *machine) decode(into any, args ...string) {
	m.t.Helper()
	require.NoError(m.t, json.Unmarshal([]byte(m.ok(args...)), into))
}

func (m *machine) hostPID() int {
	var state localhost.State
	m.decode(&state, "status", "--json")
	return state.PID
}

// killHost does "kill -9" to the machine's host, and waits until it has gone.
func (m *machine) killHost() {
	pid := m.hostPID()
	require.NoError(m.t, syscall.Kill(pid, syscall.SIGKILL))
	m.await("the host's death", func() bool {
		state, _ := localhost.Find(m.home)
		return state.PID != pid
	})
}

// await waits until a condition holds.
func (m *machine) await(what string, holds func() bool) {
	m.t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(20 * time.Millisecond) {
		require.False(m.t, time.Now().After(deadline), "gave up waiting for %s", what)
	}
}

// process is a command in the background. It is killed when the test ends.
type process struct {
	m              *machine
	cmd            *exec.Cmd
	stdout, stderr transcript
	done           chan struct{}
}

func (m *machine) launch(cmd *exec.Cmd) *process {
	p := &process{m: m, cmd: cmd, done: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.stderr
	}
	require.NoError(m.t, cmd.Start())
	go func() {
		_ = cmd.Wait() // ProcessState has it.
		close(p.done)
	}()
	m.t.Cleanup(func() {
		_ = cmd.Process.Kill() // It has usually ended.
		<-p.done
		if m.t.Failed() {
			m.t.Logf("%q\nstdout: %.4000s\nstderr: %.4000s", cmd.Args[1:], &p.stdout, &p.stderr)
		}
	})
	return p
}

// expect waits until the process has printed a text on either stream.
func (p *process) expect(text string) {
	p.m.t.Helper()
	printed := func() bool { return strings.Contains(p.stdout.String()+p.stderr.String(), text) }
	p.m.await(fmt.Sprintf("%q", text), func() bool { return printed() || p.ended() })
	require.True(p.m.t, printed(), "the command ended without printing %q", text)
}

func (p *process) ended() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

func (p *process) wait() result {
	p.m.t.Helper()
	select {
	case <-p.done:
	case <-time.After(patience):
		p.m.t.Fatalf("%q did not end", p.cmd.Args)
	}
	return result{t: p.m.t, stdout: p.stdout.String(), stderr: p.stderr.String(), code: p.cmd.ProcessState.ExitCode()}
}

// result is a command that has ended.
type result struct {
	t              testing.TB
	stdout, stderr string
	code           int
}

// exits requires an exit status.
func (r result) exits(code int) result {
	r.t.Helper()
	require.Equal(r.t, code, r.code, "exit status; stderr:\n%.4000s", r.stderr)
	return r
}

// events reads the output of --json: the events of the given types, or else all.
func (r result) events(types ...harness.EventType) (events []harness.Event) {
	for decoder := json.NewDecoder(strings.NewReader(r.stdout)); decoder.More(); {
		var event harness.Event
		require.NoError(r.t, decoder.Decode(&event))
		if len(types) == 0 || slices.Contains(types, event.Type) {
			events = append(events, event)
		}
	}
	return events
}

// finished returns the data of the last event of --json.
func (r result) finished() (end harness.Result) {
	r.t.Helper()
	events := r.events()
	require.NotEmpty(r.t, events)
	require.Equal(r.t, harness.RunFinished, events[len(events)-1].Type)
	require.NoError(r.t, events[len(events)-1].Decode(&end))
	return end
}

// transcript is output that can be read while it is written.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(p)
}

func (t *transcript) String() string { return t.From(0) }

// From returns the output after an offset.
func (t *transcript) From(offset int) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.text.Bytes()[offset:])
}

func (t *transcript) Len() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Len()
}
