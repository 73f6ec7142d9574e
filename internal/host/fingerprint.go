package host

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
)

// A fingerprint stands for what a worker takes from the process it runs in. It
// maps the name of each such thing to a keyed hash of its value.
type fingerprint map[string]string

const binaryName = "the belay binary"

// affectsWorker reports whether a run would go differently, or to another
// place, if the worker had another value of the variable.
func affectsWorker(name string) bool {
	switch strings.ToUpper(name) {
	case "PATH", "OLLAMA_HOST", "GMAIL_BASE_URL", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY":
		return true
	}
	return strings.HasPrefix(name, "OPENAI_") || strings.HasPrefix(name, "ANTHROPIC_")
}

// takeFingerprint leaves the binary out if its path is empty.
func takeFingerprint(token string, environ []string, binary string) (fingerprint, error) {
	f := fingerprint{}
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		switch {
		case value == "":
			delete(f, name)
		case affectsWorker(name):
			f[name] = sign(token, entry)
		}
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

// binaryHead returns enough of a Go program to cover its build ID, which is a
// hash of the rest. Unlike a modification time, that survives a copy and a
// rebuild that changed nothing.
func binaryHead(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, 64<<10))
}

// differences returns the sorted names of what a host has otherwise than f
// wants. If f names no binary, any will do.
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

// lacks reports whether a host has a variable that f has no value for.
func (f fingerprint) lacks(host fingerprint) bool {
	for name := range host {
		if _, has := f[name]; !has && name != binaryName {
			return true
		}
	}
	return false
}

// differsOnlyInKeys reports whether every difference between f and the host is a
// variable that f lacks, and that belongs to a provider for which only the host has an
// API key.
func (f fingerprint) differsOnlyInKeys(host fingerprint) bool {
	return !slices.ContainsFunc(f.differences(host), func(name string) bool {
		provider, _, _ := strings.Cut(name, "_")
		return f[name] != "" || f.hasKey(provider) || !host.hasKey(provider)
	})
}

func (f fingerprint) hasKey(provider string) bool {
	return f[provider+"_API_KEY"] != "" || f[provider+"_AUTH_TOKEN"] != ""
}
