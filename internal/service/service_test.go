package service

import (
	"encoding/xml"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/testkit/testenv"
)

// standIn takes the place of systemctl, loginctl and launchctl. It logs its arguments,
// and fails if they contain $FAIL.
const standIn = `#!/bin/sh
case "$*" in
print*) test -s "$HOME/loaded"; exit ;;
show-user*) echo "${LINGER:-no}"; exit ;;
esac
echo "${0##*/} $*" >> "$HOME/calls"
case "$*" in
*"${FAIL:-nothing fails}"*) echo "Access denied" >&2; exit 1 ;;
bootstrap*) echo yes > "$HOME/loaded" ;;
bootout*) : > "$HOME/loaded" ;;
esac
`

// newUser gives the test a HOME of its own, and a PATH that has only the stand-ins. It
// returns the service of the default home, and a function that returns the calls since
// it was last called.
func newUser(t *testing.T, goos string) (s Service, calls func() []string) {
	user := t.TempDir()
	t.Setenv("HOME", user)
	t.Setenv("PATH", user)
	for _, name := range []string{"systemctl", "loginctl", "launchctl"} {
		require.NoError(t, os.WriteFile(filepath.Join(user, name), []byte(standIn), 0o755))
	}
	s, err := For(goos, filepath.Join(user, ".local/state/belay"))
	require.NoError(t, err)
	return s, func() []string {
		log, _ := os.ReadFile(filepath.Join(user, "calls"))
		require.NoError(t, os.RemoveAll(filepath.Join(user, "calls")))
		return strings.FieldsFunc(string(log), func(r rune) bool { return r == '\n' })
	}
}

var plain = Definition{Command: []string{"/bin/belay", "service", "run", "/home"}, Path: "/bin", Log: "/home/log"}

func TestSystemdUnitIsInstalledAndRemoved(t *testing.T) {
	s, calls := newUser(t, "linux")
	require.NoError(t, s.Install(t.Context(), plain))
	assert.Equal(t, []string{"systemctl --user daemon-reload", "systemctl --user enable " + s.File, "systemctl --user restart belay.service"}, calls())
	assert.True(t, s.IsCurrent(plain))
	assert.False(t, s.IsCurrent(Definition{Command: plain.Command, Path: "/sbin"}))

	require.NoError(t, s.Uninstall(t.Context()))
	assert.Equal(t, []string{"systemctl --user disable --now belay.service"}, calls())
	assert.NoFileExists(t, s.File)
}

func TestLaunchdAgentIsInstalledReplacedAndRemoved(t *testing.T) {
	s, calls := newUser(t, "darwin")
	domain := fmt.Sprint("gui/", os.Getuid())
	load := []string{"launchctl enable " + domain + "/local.belay", "launchctl bootstrap " + domain + " " + s.File}
	unload := []string{"launchctl bootout " + domain + "/local.belay"}

	require.NoError(t, s.Install(t.Context(), plain))
	assert.Equal(t, load, calls())
	require.NoError(t, s.Install(t.Context(), plain))
	assert.Equal(t, append(unload, load...), calls())
	require.NoError(t, s.Uninstall(t.Context()))
	assert.Equal(t, unload, calls())
	assert.NoFileExists(t, s.File)
}

func TestLingeringIsTurnedOnOnlyIfItIsOff(t *testing.T) {
	s, calls := newUser(t, "linux")
	require.NoError(t, s.EnableStartAtBoot(t.Context()))
	assert.Equal(t, []string{fmt.Sprint("loginctl --no-ask-password enable-linger ", os.Getuid())}, calls())

	t.Setenv("FAIL", "enable-linger")
	assert.ErrorContains(t, s.EnableStartAtBoot(t.Context()), `Access denied; to change that, run "sudo loginctl enable-linger`)
	t.Setenv("LINGER", "yes")
	assert.NoError(t, s.EnableStartAtBoot(t.Context()))
}

func TestEachHomeHasOneServiceOfItsOwn(t *testing.T) {
	usual, _ := newUser(t, "linux")
	name := func(home string) string {
		s, err := For("linux", home)
		require.NoError(t, err)
		return s.Name
	}
	home, link := t.TempDir(), filepath.Join(t.TempDir(), "link")
	require.NoError(t, os.Symlink(home, link))
	assert.Regexp(t, `^belay-[0-9a-f]{8}\.service$`, name(home))
	assert.Equal(t, name(home), name(link))
	assert.NotContains(t, []string{usual.Name, name(t.TempDir())}, name(home))
}

func TestFailedInstallLeavesTheFileAsItWas(t *testing.T) {
	for goos, step := range map[string]string{"linux": "restart", "darwin": "bootstrap"} {
		s, _ := newUser(t, goos)
		t.Setenv("FAIL", step)
		assert.ErrorContains(t, s.Install(t.Context(), plain), "Access denied")
		assert.NoFileExists(t, s.File)

		t.Setenv("FAIL", "")
		require.NoError(t, s.Install(t.Context(), plain))
		t.Setenv("FAIL", step)
		assert.Error(t, s.Install(t.Context(), Definition{Command: []string{"/other"}}))
		assert.True(t, s.IsCurrent(plain))
	}
}

func TestUnitThatTheUserWroteIsKept(t *testing.T) {
	s, calls := newUser(t, "linux")
	require.NoError(t, s.write("[Service]\nExecStart=belay serve\n"))
	assert.ErrorContains(t, s.Install(t.Context(), plain), "move the file away")
	assert.ErrorContains(t, s.Uninstall(t.Context()), "move the file away")
	assert.Empty(t, calls())
}

func TestPathThatCannotBeWrittenAsTextIsRefused(t *testing.T) {
	s, calls := newUser(t, "linux")
	for _, home := range []string{"/a\nExecStartPre=/bin/false", "/a\xff"} {
		assert.ErrorContains(t, s.Install(t.Context(), Definition{Command: []string{"/bin/belay", home}}), "a service cannot use")
	}
	assert.Empty(t, calls())
	assert.NoFileExists(t, s.File)
}

const awkward = `it's 100%h "$HOME" \n <é> & ;`

func TestPropertyListKeepsAwkwardPaths(t *testing.T) {
	d := Definition{Command: []string{"/" + awkward, awkward}, Path: awkward, Log: awkward}
	var plist struct {
		Arguments []string `xml:"dict>array>string"`
		Path      string   `xml:"dict>dict>string"`
	}
	require.NoError(t, xml.Unmarshal([]byte(launchd{}.render(d)), &plist))
	assert.Equal(t, d.Command, plist.Arguments)
	assert.Equal(t, d.Path, plist.Path)
}

func TestSystemdAcceptsAUnitWithAwkwardPaths(t *testing.T) {
	analyze := testenv.Program(t, "systemd-analyze")
	for _, name := range []string{"belay", "100%h of é", awkward} {
		dir := t.TempDir()
		program, file := filepath.Join(dir, name), filepath.Join(dir, "belay.service")
		require.NoError(t, os.WriteFile(program, []byte("#!/bin/sh\n"), 0o755))
		unit := systemd{}.render(Definition{Command: []string{program, awkward}, Path: "/" + awkward})
		require.NoError(t, os.WriteFile(file, []byte(unit), 0o644))
		verify := func(level string) string {
			cmd := exec.Command(analyze, "--user", "--man=no", "verify", file)
			cmd.Env = []string{"HOME=" + dir, "XDG_RUNTIME_DIR=" + dir, "SYSTEMD_LOG_LEVEL=" + level}
			printed, err := cmd.CombinedOutput()
			require.NoError(t, err, "%s", printed)
			return string(printed)
		}
		assert.NotContains(t, verify("warning"), "belay.service")
		// At this level, systemd prints the unit as it has understood it.
		assert.Contains(t, verify("debug"), "Environment: PATH=/"+awkward+"\n")
		assert.Contains(t, unit, ` "it's 100%%h \"$$HOME\" \\n <é> & ;"`+"\n")
	}
}
