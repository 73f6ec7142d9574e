package localhost

import (
	"maps"
	"strings"
)

// hashEnvironment returns a fingerprint of every variable that has a value. A
// host cannot know which variables later runs will read, so it records them all.
func hashEnvironment(token string, environ []string) fingerprint {
	f := fingerprint{}
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		f[name] = sign(token, entry)
		if value == "" {
			delete(f, name)
		}
	}
	return f
}

// including returns f together with the entries that other has for the given names.
func (f fingerprint) including(other fingerprint, names []string) fingerprint {
	combined := fingerprint{}
	maps.Copy(combined, f)
	for _, name := range names {
		if hash, ok := other[name]; ok {
			combined[name] = hash
		}
	}
	return combined
}
