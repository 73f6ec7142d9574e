package providers

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/belay/belay/internal/providers/registry"
)

const scriptPrefix = string(registry.Script) + "/"

// Split takes PROVIDER/NAME apart and puts the provider in lower case. It does
// not check that the provider exists, since a program can add its own.
func Split(name string) (provider, model string, err error) {
	provider, model, _ = strings.Cut(strings.TrimSpace(name), "/")
	if provider == "" || model == "" {
		return "", "", fmt.Errorf(`model %q is not of the form PROVIDER/NAME: write it like ollama/qwen3 or script/FILE, or see "belay models"`, name)
	}
	return strings.ToLower(provider), model, nil
}

// ScriptPath returns the FILE of script/FILE. It reports false for any other model.
func ScriptPath(name string) (path string, ok bool) {
	provider, path, err := Split(name)
	if err != nil || provider != string(registry.Script) {
		return "", false
	}
	return path, true
}

// Anchor makes the path in script/FILE absolute, resolving a relative one against
// the absolute folder dir. It returns any other name unchanged.
func Anchor(name, dir string) string {
	if path, ok := ScriptPath(name); ok && !filepath.IsAbs(path) {
		return scriptPrefix + filepath.Join(dir, path)
	}
	return name
}

// Label returns a model's name as it is shown to people, which for a script
// leaves out the folders.
func Label(name string) string {
	if path, ok := ScriptPath(name); ok {
		return scriptPrefix + filepath.Base(path)
	}
	return name
}
