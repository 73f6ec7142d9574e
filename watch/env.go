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

// Access lists the files and environment variables that a worker lets watches
// read. The zero value allows nothing. In each entry, {tenant} and {user} are
// replaced by the tenant and the user who own the watch.
type Access struct {
	// Folders holds absolute paths. A watch may read any file below one of them, but
	// may not follow a symbolic link out of it.
	Folders []string
	// Variables holds names of environment variables, in which * matches any text.
	Variables []string
	// All allows every file and variable. Use it only on a worker that serves one
	// person.
	All bool
}

// Env is what a worker gives an adapter for one call.
type Env struct {
	// Owner is the watch's tenant and user.
	Owner harness.Identity
	// Root is the watch's [Definition.Root].
	Root   string
	Access Access
	// Now returns the current time. Use it instead of time.Now, so that tests can
	// control the clock.
	Now func() time.Time
	// WantsText says that the watch uses [Event.Text]. A source may otherwise leave it out.
	WantsText bool
	// Unseen returns the IDs that the watch has not yet recorded, in their original
	// order. A source can use it to avoid fetching the other events.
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

// ReadFile returns the text of a file of at most 1 MB, without any byte order
// mark. It fails unless [Env.Access] allows the file.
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

// expand replaces {tenant} and {user} in an Access entry. It reports false if the
// owner's name could act as a path or a pattern, as ".." and "*" would.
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

// Secret returns the single line in file or, if file is empty, the value of the
// environment variable. It fails unless [Env.Access] allows that file or variable.
func (e Env) Secret(file, variable string) (string, error) {
	if file != "" {
		text, err := e.ReadFile(file)
		text = strings.TrimSpace(text)
		if err == nil && (text == "" || strings.ContainsAny(text, "\r\n")) {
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
