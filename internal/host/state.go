package host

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
)

// Namespace is the Temporal namespace of the local host.
const Namespace = "default"

var (
	// ErrNotRunning means that no local host answers for a home.
	ErrNotRunning = errors.New("the local host is not running")

	// ErrStopped is how [Revive] says that the host did not crash: someone
	// stopped it.
	ErrStopped = errors.New("the local host was stopped")
)

// State describes a local host. Its JSON form is fit to print: it leaves out
// the token.
type State struct {
	PID             int    `json:"pid"`
	TemporalAddress string `json:"temporal_address"`
	// UIURL is the Temporal UI's front page, for a browser that has been
	// through [LoginURL]. It ends in a slash and changes with every start.
	UIURL     string    `json:"ui_url"`
	Home      string    `json:"home"`
	StartedAt time.Time `json:"started_at"`
	// Background says that a command started the host and another may replace
	// it.
	Background bool `json:"background"`
	// Token is the API key of the Temporal frontend.
	Token string `json:"-"`
}

// record is the state file. It outlives its host, so that the next one can
// prefer the same ports.
type record struct {
	State
	ControlAddress string      `json:"control_address"`
	Fingerprint    fingerprint `json:"fingerprint"`
}

// Find returns the state of the host that is running for home, or
// [ErrNotRunning]. It starts nothing.
func Find(home string) (State, error) {
	r, _, err := find(home)
	return r.State, err
}

func find(home string) (record, *Credential, error) {
	ready, err := held(home, readyLock)
	if err != nil {
		return record{}, nil, err
	}
	if !ready {
		return record{}, nil, ErrNotRunning
	}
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

// held reports whether a host holds the named lock. The probe is a shared lock,
// so that probes do not see each other.
func held(home, name string) (bool, error) {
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

// Env returns the shell commands, one a line, after which Temporal's own CLI
// and SDKs reach the host. They hold the token.
func Env(s State) []string {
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
	}
}
