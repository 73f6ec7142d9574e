package localhost

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/providers/registry"
)

// The tests that need a real host are in package local.

func TestHomeIsPrivate(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("BELAY_HOME", "")
	t.Setenv("XDG_STATE_HOME", "")
	t.Setenv("HOME", dir)
	expect := func(want string) {
		t.Helper()
		home, err := Home()
		require.NoError(t, err)
		assert.Equal(t, want, home)
		info, err := os.Stat(home)
		require.NoError(t, err)
		assert.Equal(t, os.FileMode(0o700), info.Mode().Perm())
	}
	expect(filepath.Join(dir, ".local", "state", "belay"))
	t.Setenv("XDG_STATE_HOME", dir)
	expect(filepath.Join(dir, "belay"))

	t.Chdir(dir)
	require.NoError(t, os.Mkdir("open", 0o755))
	t.Setenv("BELAY_HOME", "open")
	expect(filepath.Join(dir, "open"))

	require.NoError(t, os.Chmod("open", 0o777|os.ModeSticky))
	_, err := Home()
	assert.ErrorContains(t, err, "shared with other users")
}

func TestHostIsFoundOnlyWhileItHoldsTheLock(t *testing.T) {
	home := t.TempDir()
	notFound := func() {
		t.Helper()
		_, err := Find(home)
		assert.ErrorIs(t, err, ErrNotRunning)
	}
	notFound()
	claim, err := NewClaim(t.Context(), home, false)
	require.NoError(t, err)
	announced, err := claim.PublishAddresses("127.0.0.1:1", "http://127.0.0.1:2/ui/")
	require.NoError(t, err)
	notFound()

	require.NoError(t, claim.Ready())
	found, err := Find(home)
	require.NoError(t, err)
	assert.Equal(t, announced, found)
	printed, err := json.Marshal(found)
	require.NoError(t, err)
	assert.NotContains(t, string(printed), found.Token)

	claim.Release()
	notFound() // although the state file names a live process
}

func TestFirstUsesAgreeOnOneCredential(t *testing.T) {
	home := t.TempDir()
	var tokens [8]string
	var wg sync.WaitGroup
	for i := range tokens {
		wg.Go(func() {
			if cred, err := loadCredential(home); assert.NoError(t, err) {
				tokens[i] = cred.Token
			}
		})
	}
	wg.Wait()
	for _, token := range tokens {
		assert.Equal(t, tokens[0], token)
	}

	require.NoError(t, os.WriteFile(filepath.Join(home, credentialFile), []byte("{}"), 0o600))
	_, err := loadCredential(home)
	assert.ErrorContains(t, err, "is damaged")
}

func TestFingerprintNamesWhatDiffers(t *testing.T) {
	program := func(content string) string {
		path := filepath.Join(t.TempDir(), "belay")
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
		return path
	}
	take := func(binary string) fingerprint {
		f, err := takeFingerprint("token", hostSettings{providers: registry.Builtin()}, binary)
		require.NoError(t, err)
		return f
	}
	running := take(program("v1"))

	assert.Empty(t, take(program("v1")).differences(running))
	assert.Empty(t, take("").differences(running))
	assert.Equal(t, []string{binaryName}, take(program("v2")).differences(running))
}

func TestGateNeverShutsOnAnAdmittedActivity(t *testing.T) {
	for range 200 {
		gate := newGate()
		var entered, shut atomic.Bool
		var wg sync.WaitGroup
		wg.Go(func() { entered.Store(gate.Enter()) })
		wg.Go(func() { shut.Store(gate.ShutIfIdle(0)) })
		wg.Wait()
		require.NotEqual(t, entered.Load(), shut.Load())
	}
	assert.False(t, newGate().ShutIfIdle(time.Hour), "it was used just now")
}

func TestTicketIsForOneStartAndExpires(t *testing.T) {
	state := State{UIURL: "http://127.0.0.1:1/first/", Token: "token"}
	link, err := url.Parse(LoginURL(state))
	require.NoError(t, err)
	ticket, now := link.Query().Get("ticket"), time.Now()

	assert.True(t, ValidLoginToken(state, ticket, now))
	assert.False(t, ValidLoginToken(state, ticket, now.Add(loginTokenLifetime)))
	assert.False(t, ValidLoginToken(state, "9"+ticket, now))
	assert.False(t, ValidLoginToken(State{UIURL: "http://127.0.0.1:1/second/", Token: "token"}, ticket, now))
	assert.False(t, ValidLoginToken(State{UIURL: state.UIURL, Token: "other"}, ticket, now))
}

func TestFailedStartIsOneLine(t *testing.T) {
	home := t.TempDir()
	for _, c := range []struct{ script, want string }{
		{`echo 'belay: no space left' >&2; echo '{"level":"info","msg":"bye"}'`, "no space left"},
		{`printf '%s\n' '{"level":"error","msg":"open","error":"a\nb"}'`, "open: a b"},
		{`printf 'panic: boom\n\ngoroutine 1:\nmain.go:1\n'`, "panic: boom"},
		{`exit 3`, "exit status 3"}, // and not what earlier starts logged
	} {
		_, err := Ensure(t.Context(), Options{Home: home, Command: []string{"sh", "-c", c.script}, Env: []string{}})
		assert.EqualError(t, err, "the local host did not start: "+c.want+" (log: "+LogPath(home)+")")
	}
	_, err := Ensure(t.Context(), Options{Home: home})
	assert.ErrorIs(t, err, ErrNotRunning)
}

func TestHostInheritsNoDescriptors(t *testing.T) {
	inherited, err := syscall.Open(os.DevNull, syscall.O_RDONLY, 0) // without close-on-exec
	require.NoError(t, err)
	defer func() { require.NoError(t, syscall.Close(inherited)) }()
	script := fmt.Sprintf("test -e /dev/fd/%d && echo open || echo closed", inherited)
	_, err = Ensure(t.Context(), Options{Home: t.TempDir(), Command: []string{"sh", "-c", script}, Env: []string{}})
	assert.ErrorContains(t, err, "did not start: closed")
}

func TestLogIsTrimmedUnderItsWriter(t *testing.T) {
	home := t.TempDir()
	log, _, err := openLog(home)
	require.NoError(t, err)
	defer log.Close()
	_, err = log.Write(append(make([]byte, maxLogSize), "old"...))
	require.NoError(t, err)

	require.NoError(t, TrimLog(home))
	_, err = log.WriteString("new")
	require.NoError(t, err)

	current, err := os.ReadFile(LogPath(home))
	require.NoError(t, err)
	assert.Equal(t, "new", string(current))
	kept, err := os.ReadFile(LogPath(home) + ".1")
	require.NoError(t, err)
	assert.Equal(t, maxLogSize, len(kept))
	assert.True(t, bytes.HasSuffix(kept, []byte("old")))
}
