package localhost

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/belay/belay/internal/config/yamlfile"
	"github.com/belay/belay/internal/providers/registry"
)

// SettingsFile is the name of the user's settings file in the home.
const SettingsFile = "config.yaml"

// A fingerprint records what a worker takes from its surroundings when it starts:
// environment variables, the providers in the settings file, and the program
// itself. A command compares its own fingerprint with the running host's to learn
// whether the host is out of date.
//
// It maps the name of each such thing to a keyed hash of the value, so it can be
// stored without revealing a key.
type fingerprint map[string]string

const binaryName = "the belay binary"

// Providers returns the providers of a home. If its settings file has a mistake, they are
// the built-in ones, and whatever needs the rest of the file reports the mistake.
func Providers(home string) []registry.Row {
	if rows, err := readProviders(home); err == nil {
		return rows
	}
	return registry.Builtin()
}

// readProviders returns the built-in providers together with those in the home's
// settings file.
func readProviders(home string) ([]registry.Row, error) {
	file := filepath.Join(home, SettingsFile)
	info, err := os.Stat(file)
	if errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0 {
		return registry.Builtin(), nil
	}
	root, err := yamlfile.ParseFile(file)
	if err != nil {
		return nil, err
	}
	endpoints, err := registry.Read(root.At("providers"))
	if err != nil {
		return nil, err
	}
	return registry.With(endpoints)
}

// affectsWorker reports whether another value of a variable could change what a
// run does or where it sends its requests.
func affectsWorker(name string, providers []registry.Row) bool {
	switch strings.ToUpper(name) {
	case "PATH", "GMAIL_BASE_URL", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY":
		return true
	}
	return slices.ContainsFunc(providers, func(p registry.Row) bool { return belongsTo(name, p) })
}

// belongsTo reports whether a variable configures a provider.
func belongsTo(name string, p registry.Row) bool {
	other, _ := path.Match(p.OtherVariables, name)
	return other || name == p.URLVariable || slices.Contains(p.CredentialVariables(), name)
}

// takeFingerprint returns the fingerprint of an environment, its providers and a
// program. If the path of the program is empty, the program is left out.
func takeFingerprint(token string, environ []string, providers []registry.Row, binary string) (fingerprint, error) {
	f := fingerprint{}
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		switch {
		case value == "":
			delete(f, name)
		case affectsWorker(name, providers):
			f[name] = sign(token, entry)
		}
	}
	for _, p := range providers {
		if reflect.ValueOf(p.Settings).IsZero() {
			continue
		}
		settings, err := json.Marshal(p.Settings)
		if err != nil {
			return nil, err
		}
		f["providers."+p.Name+" of "+SettingsFile] = sign(token, string(settings))
	}
	if binary == "" {
		return f, nil
	}
	head, err := binaryHead(binary)
	if err != nil {
		return nil, fmt.Errorf("read the local host's program: %w", err)
	}
	f[binaryName] = sign(token, string(head))
	return f, nil
}

// binaryHead returns the start of a Go program, which holds its build ID. The
// build ID is a hash of the whole program. Unlike a modification time, it stays the
// same when the program is copied, or rebuilt without a change.
func binaryHead(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, 64<<10))
}

// differences returns the sorted names of the things in which a host differs
// from f. If f has no program, any program is acceptable.
func (f fingerprint) differences(host fingerprint) []string {
	var names []string
	for name, hash := range f {
		if host[name] != hash {
			names = append(names, name)
		}
	}
	for name := range host {
		if _, wanted := f[name]; !wanted && name != binaryName {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// lacks reports whether a host has a variable or an endpoint that f does not have.
func (f fingerprint) lacks(host fingerprint) bool {
	for name := range host {
		if _, has := f[name]; !has && name != binaryName {
			return true
		}
	}
	return false
}

// differsOnlyInKeys reports whether a host can do everything that f can. That is so
// if each difference is a variable that f lacks, and that belongs to a provider for
// which the host has credentials and f has none.
func (f fingerprint) differsOnlyInKeys(host fingerprint, providers []registry.Row) bool {
	for _, name := range f.differences(host) {
		onlyHostCanUse := slices.ContainsFunc(providers, func(p registry.Row) bool {
			return belongsTo(name, p) && host.hasCredentials(p) && !f.hasCredentials(p)
		})
		if f[name] != "" || !onlyHostCanUse {
			return false
		}
	}
	return true
}

func (f fingerprint) hasCredentials(p registry.Row) bool {
	for name := range f {
		if slices.Contains(p.CredentialVariables(), name) || belongsTo(name, p) && strings.HasSuffix(name, "_TOKEN") {
			return true
		}
	}
	return false
}

// HasVariable reports whether a host is running in a home and was started with a
// value for a provider's variable.
func HasVariable(home, name string) bool {
	r, _, err := find(home)
	return err == nil && r.Fingerprint[name] != ""
}
