package watch

import (
	"context"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay/harness"
)

// Access is what a worker lets watches read of its files and environment. The
// zero value allows nothing. In an entry, {tenant} and {user} stand for those of
// the watch's owner.
type Access struct {
	// Folders are absolute paths. A watch may name any file beneath one, but
	// not a link that leads out of it.
	Folders []string
	// Variables are names, in which * stands for any text.
	Variables []string
	// All allows everything. It suits a worker that serves one person.
	All bool
}

// Env is what a worker gives an adapter for one call.
type Env struct {
	// Owner is the watch's tenant and user.
	Owner harness.Identity
	// Root is the watch's [Definition.Root].
	Root   string
	Access Access
	// Now tells the time.
	Now func() time.Time
	// Unseen returns, in order, those IDs that the watch has not yet recorded.
	// A source can use it to spare itself fetching the others.
	Unseen func(ctx context.Context, ids []string) ([]string, error)
}

const maxFileBytes = 1 << 20

// Path returns the absolute path of a file that a watch names.
func (e Env) Path(name string) string {
	if filepath.IsAbs(name) {
		return filepath.Clean(name)
	}
	return filepath.Join(e.Root, name)
}

// ReadFile returns the text of a small file, less any byte order mark, if the
// worker allows the watch to read it.
func (e Env) ReadFile(name string) (string, error) {
	name = e.Path(name)
	file, err := e.open(name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if len(data) > maxFileBytes {
		return "", fmt.Errorf("%s is larger than %d bytes", name, maxFileBytes)
	}
	return strings.TrimPrefix(string(data), "\ufeff"), err
}

func (e Env) open(name string) (*os.File, error) {
	if e.Access.All {
		return os.Open(name)
	}
	for _, folder := range e.Access.Folders {
		folder, ok := e.expand(folder)
		if inside, err := filepath.Rel(folder, name); ok && err == nil && filepath.IsLocal(inside) {
			return os.OpenInRoot(folder, inside)
		}
	}
	return nil, fmt.Errorf("this worker does not let the watch read %s: ask its operator which folder holds your secrets", name)
}

// expand fills in the owner, unless a name could stand for more than itself.
func (e Env) expand(entry string) (string, bool) {
	for placeholder, name := range map[string]string{"{tenant}": e.Owner.Tenant, "{user}": e.Owner.User} {
		if !strings.Contains(entry, placeholder) {
			continue
		}
		if strings.Trim(name, ".") == "" || strings.ContainsAny(name, `/\*?[{`) {
			return "", false
		}
		entry = strings.ReplaceAll(entry, placeholder, name)
	}
	return entry, true
}

// Secret returns the one line that a file holds or, with no file, the value of
// an environment variable, if the worker allows the watch to read it.
func (e Env) Secret(file, variable string) (string, error) {
	if file != "" {
		text, err := e.ReadFile(file)
		if text = strings.TrimSpace(text); err == nil && (text == "" || strings.ContainsAny(text, "\r\n")) {
			return "", fmt.Errorf("%s must hold the secret alone, on one line", e.Path(file))
		}
		return text, err
	}
	if !e.Access.All && !slices.ContainsFunc(e.Access.Variables, func(pattern string) bool {
		pattern, ok := e.expand(pattern)
		match, _ := path.Match(pattern, variable)
		return ok && match
	}) {
		return "", fmt.Errorf("this worker does not let the watch read the variable %s: ask its operator which ones you may use", variable)
	}
	value := strings.TrimSpace(os.Getenv(variable))
	if value == "" {
		return "", fmt.Errorf(`%s is not set in the worker's environment: set it and restart the worker (on one machine, "belay stop"), or name a file instead`, variable)
	}
	return value, nil
}
