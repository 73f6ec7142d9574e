package localhost

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"

	"github.com/belay/belay/internal/config/yamlfile"
	"github.com/belay/belay/internal/notify"
	"github.com/belay/belay/internal/providers/registry"
	"github.com/belay/belay/internal/quotafile"
)

// SettingsFile is the name of the user's settings file in the home.
const SettingsFile = "config.yaml"

// A fingerprint records what a worker takes from its surroundings when it starts:
// the providers, the notices and the quotas in the settings file, and the program itself.
// A command compares its own fingerprint with the running host's to learn
// whether the host is out of date.
//
// It maps the name of each such thing to a keyed hash of the value, so it can be
// stored without revealing a key.
type fingerprint map[string]string

const binaryName = "the belay binary"

// Providers returns the providers of a home. If its settings file has a mistake, they are
// the built-in ones, and whatever needs the rest of the file reports the mistake.
func Providers(home string) []registry.Row {
	settings, _ := readSettings(home)
	return settings.providers
}

// hostSettings holds the settings whose change calls for a new host.
type hostSettings struct {
	// providers holds the built-in providers together with the user's.
	providers []registry.Row
	// notify, quotas and webhooks are the values of those keys as JSON, or nil.
	notify, quotas, webhooks []byte
}

// readSettings reads the home's settings file. With an error, it returns the defaults for what it
// could not read.
func readSettings(home string) (hostSettings, error) {
	defaults := hostSettings{providers: registry.Builtin()}
	file := filepath.Join(home, SettingsFile)
	info, err := os.Stat(file)
	if errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0 {
		return defaults, nil
	}
	root, err := yamlfile.ParseFile(file)
	if err != nil {
		return defaults, err
	}
	endpoints, err := registry.Read(root.At("providers"))
	if err != nil {
		return defaults, err
	}
	var settings hostSettings
	if settings.providers, err = registry.With(endpoints); err != nil {
		return defaults, err
	}
	if _, err := quotafile.Read(root.At("quotas")); err != nil {
		return settings, err
	} else if root.At("quotas").Exists() {
		settings.quotas, _ = root.At("quotas").MarshalJSON() // A node always has an encoding.
	}
	if webhooks := root.At("watches", "webhooks"); webhooks.Exists() {
		settings.webhooks, _ = webhooks.MarshalJSON()
	}
	routes := root.At("notify")
	if _, err = notify.ReadRoutes(routes, home); err == nil && routes.Exists() {
		settings.notify, err = routes.MarshalJSON()
	}
	return settings, err
}

// takeFingerprint returns the fingerprint of some settings and a program. If the path
// of the program is empty, the program is left out.
func takeFingerprint(token string, host hostSettings, binary string) (fingerprint, error) {
	f := fingerprint{}
	if host.notify != nil {
		f["notify of "+SettingsFile] = sign(token, string(host.notify))
	}
	if host.webhooks != nil {
		f["watches.webhooks of "+SettingsFile] = sign(token, string(host.webhooks))
	}
	if host.quotas != nil {
		f["quotas of "+SettingsFile] = sign(token, string(host.quotas))
	}
	for _, p := range host.providers {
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
