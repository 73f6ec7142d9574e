package localhost

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/belay/belay/internal/suspend"
)

// Namespace is the Temporal namespace of the local host.
const Namespace = "default"

var (
	// ErrNotRunning means that a home has no local host that is ready for clients.
	ErrNotRunning = errors.New("the local host is not running")

	// ErrStopped is returned by [Revive] if the host was stopped on purpose.
	ErrStopped = errors.New("the local host was stopped")
)

// State describes a local host. Its JSON form omits the token, and so is safe to print.
type State struct {
	PID             int    `json:"pid"`
	TemporalAddress string `json:"temporal_address"`
	// UIURL is the Temporal UI's front page. It works only in a browser that has logged
	// in with [LoginURL]. It ends in a slash, and changes every time the host starts.
	UIURL     string    `json:"ui_url"`
	Home      string    `json:"home"`
	StartedAt time.Time `json:"started_at"`
	// Background is true if a command started the host automatically. Only such a host
	// can be replaced by another command.
	Background bool `json:"background"`
	// Token is the API key of the Temporal frontend.
	Token string `json:"-"`
}

// record is the content of host.json. The file is kept after the host exits, so that
// the next host can try the same ports.
type record struct {
	State
	ControlAddress string      `json:"control_address"`
	Fingerprint    fingerprint `json:"fingerprint"`
	// Environment covers all the host's variables.
	Environment fingerprint `json:"environment"`
	// HoldsKeys is false for a host from a release that had no [HeldKeys].
	HoldsKeys bool `json:"holds_keys"`
}

// Find returns the state of the host that is running for home, or
// [ErrNotRunning]. It starts nothing.
func Find(home string) (State, error) {
	r, _, err := find(home)
	return r.State, err
}

func find(home string) (record, *Credential, error) {
	ready, err := isLocked(home, readyLock)
	if err != nil {
		return record{}, nil, err
	}
	if !ready {
		return record{}, nil, ErrNotRunning
	}
	return readPublished(home)
}

// Published returns the state that a host has published, even if it is not ready yet. It is for the
// host's own worker.
func Published(home string) (State, error) {
	r, _, err := readPublished(home)
	return r.State, err
}

func readPublished(home string) (record, *Credential, error) {
	r, err := readRecord(home)
	if err != nil {
		return record{}, nil, err
	}
	cred, err := loadCredential(home)
	if err != nil {
		return record{}, nil, err
	}
	r.Home, r.Token = home, cred.Token
	return r, cred, nil
}

func readRecord(home string) (record, error) {
	var r record
	data, err := os.ReadFile(filepath.Join(home, stateFile))
	if err == nil {
		err = json.Unmarshal(data, &r)
	}
	if err != nil {
		return record{}, fmt.Errorf("read the state of the local host in %s: %w", home, err)
	}
	return r, nil
}

// isLocked reports whether a host holds the named lock. It tests by taking a shared
// lock, so that two clients testing at once do not mistake each other for a host.
func isLocked(home, name string) (bool, error) {
	defer suspend.Postpone()() // While this process has the shared lock, no host can start.
	lock := flock.New(filepath.Join(home, name), flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	free, err := lock.TryRLock()
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("look for the local host in %s: %w", home, err)
	}
	return !free, nil
}

// Env returns shell commands that set the variables with which Temporal's own CLI and
// SDKs connect to the host, and those for its HTTP API. The commands contain secret tokens.
func Env(s State, apiToken string) []string {
	export := func(name, value string) string {
		return "export " + name + "='" + strings.ReplaceAll(value, "'", `'\''`) + "'"
	}
	return []string{
		export("TEMPORAL_ADDRESS", s.TemporalAddress),
		export("TEMPORAL_NAMESPACE", Namespace),
		export("TEMPORAL_API_KEY", s.Token),
		export("TEMPORAL_TLS", "true"),
		export("TEMPORAL_TLS_SERVER_CA_CERT_PATH", filepath.Join(s.Home, certFile)),
		export("TEMPORAL_TLS_SERVER_NAME", serverName),
		export("BELAY_API_URL", s.WebURL()),
		export("BELAY_API_TOKEN", apiToken),
	}
}
