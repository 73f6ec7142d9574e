package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/localhost"
)

// systemctlStandIn runs the unit's command as systemd would, with none of the caller's
// variables. It understands only the quoting of a path with spaces and percent signs.
const systemctlStandIn = `#!/bin/sh
stop() {
	if [ -s "$HOME/pid" ]; then
		kill "$(cat "$HOME/pid")"
		flock "$BELAY_HOME/service.lock" true
		: > "$HOME/pid"
	fi
}
case "$2" in
disable) stop ;;
restart)
	stop
	command=$(sed -n 's/%%/%/g; s/^ExecStart=//p' "$HOME/.config/systemd/user/$3")
	eval "exec env -i HOME=\"\$HOME\" PATH=\"\$PATH\" $command" >> "$HOME/journal" 2>&1 &
	echo $! > "$HOME/pid" ;;
esac
`

type serviceStatus struct {
	Installed, Running bool
	StartsAtBoot       bool `json:"starts_at_boot"`
	Name, File         string
	HostPID            int `json:"host_pid"`
}

// newServiceMachine returns a machine with a HOME of its own and stand-ins for systemd.
func newServiceMachine(t *testing.T) *machine {
	if runtime.GOOS != "linux" {
		t.Skip("the stand-ins are for systemd")
	}
	m, user := newMachine(t), t.TempDir()
	m.home = filepath.Join(t.TempDir(), "100% mine")
	m.setenv("HOME="+user, "PATH="+user+":"+os.Getenv("PATH"), "BELAY_HOME="+m.home)
	require.NoError(t, os.WriteFile(filepath.Join(user, "systemctl"), []byte(systemctlStandIn), 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(user, "loginctl"), []byte("#!/bin/sh\necho yes\n"), 0o755))
	t.Cleanup(func() { m.ok("service", "uninstall") })
	return m
}

func (m *machine) serviceStatus(code int) (status serviceStatus) {
	m.t.Helper()
	require.NoError(m.t, json.Unmarshal([]byte(m.run("service", "status", "--json").exits(code).stdout), &status))
	return status
}

// awaitHostOtherThan waits for a new host without running a command that would start one.
func (m *machine) awaitHostOtherThan(pid int) int {
	m.t.Helper()
	var state localhost.State
	m.await("a new host", func() bool {
		state, _ = localhost.Find(m.home)
		return !slices.Contains([]int{0, pid}, state.PID)
	})
	return state.PID
}

func TestServiceCarriesARunAcrossAReboot(t *testing.T) {
	t.Parallel()
	m := newServiceMachine(t)
	assert.False(t, m.serviceStatus(1).Installed)
	m.setenv("OPENAI_API_KEY=made-up-key")
	assert.Regexp(t, `does not get OPENAI_API_KEY .* login`, m.run("service", "install").exits(0).stderr)
	status := m.serviceStatus(0)
	assert.True(t, status.StartsAtBoot)
	unit, err := os.ReadFile(status.File)
	require.NoError(t, err)
	assert.NotContains(t, string(unit), "made-up-key")

	m.env = slices.DeleteFunc(m.env, func(setting string) bool { return strings.HasPrefix(setting, "OPENAI_API_KEY=") })
	id := m.ok("run", "--detach", "--approve", "all", "--model", m.script(`
replies:
  - tool_calls: [{name: shell, arguments: {command: "echo once >> log; until [ -e go ]; do sleep 0.1; done"}}]
  - text: Done.`), "task")
	m.await("the command", func() bool { return m.read("log") != "" })
	m.ok("stop") // A shutdown also leaves the host stopped on purpose.
	m.write("go", "")
	m.launch(m.command("sh", "-c", `systemctl --user restart "$0"`, status.Name)).wait().exits(0)
	m.await("the run's end", func() bool { return m.info(id).Status.Finished() })
	assert.Equal(t, "Done.", m.info(id).Result.Text)
	assert.Equal(t, "once\n", m.read("log"))

	assert.Contains(t, m.run("service", "uninstall").exits(0).stderr, "The local host is not running")
	assert.NoFileExists(t, status.File)
	assert.False(t, m.serviceStatus(1).Running)
}

func TestServiceRestartsTheHostUnlessBelayStoppedIt(t *testing.T) {
	t.Parallel()
	m := newServiceMachine(t)
	m.ok("ui")
	pid := m.hostPID()
	m.ok("service", "install")
	m.ok("service", "install")
	assert.Equal(t, pid, m.serviceStatus(0).HostPID, "a host that was running is not interrupted")

	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		require.NoError(t, syscall.Kill(pid, signal))
		pid = m.awaitHostOtherThan(pid)
	}

	assert.Contains(t, m.run("stop").exits(0).stderr, "The service leaves it stopped")
	time.Sleep(3 * time.Second)
	assert.FileExists(t, filepath.Join(m.home, "stopped"))
	assert.Zero(t, m.serviceStatus(0).HostPID)

	m.ok("ui")
	pid = m.hostPID()
	m.ok("service", "uninstall")
	assert.Equal(t, pid, m.hostPID(), "the service stops only a host that it started")
}
