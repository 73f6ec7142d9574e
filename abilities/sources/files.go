package sources

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/belay/belay/abilities/internal/textfile"
	"github.com/belay/belay/harness"
)

// Files supplies a fixed list of UTF-8 files, which are read anew on each turn.
// One that cannot be read is left out with a warning.
type Files struct {
	// ID defaults to "files".
	ID string `json:"id,omitempty"`
	// Root is the folder that no path or symbolic link may leave. It defaults
	// to the definition's root.
	Root string `json:"root,omitempty"`
	// Paths are 1 to 32 files, relative to Root.
	Paths []string `json:"paths"`
	// MaxBytes bounds each file. The default, and the most, is 65,536.
	MaxBytes int `json:"max_bytes,omitempty"`
}

// Describe implements [harness.Ability].
func (f Files) Describe() (harness.Description, error) {
	if len(f.Paths) == 0 || len(f.Paths) > maxEntries {
		return harness.Description{}, fmt.Errorf("paths: list 1 to %d files, not %d", maxEntries, len(f.Paths))
	}
	for i, path := range f.Paths {
		if !filepath.IsLocal(path) {
			return harness.Description{}, fmt.Errorf("paths: %q is not within the root: set root to a folder that holds it, and make the path relative", path)
		}
		if slices.Contains(f.Paths[:i], path) {
			return harness.Description{}, fmt.Errorf("paths: %q is listed twice", path)
		}
	}
	if f.MaxBytes < 0 || f.MaxBytes > maxBytes {
		return harness.Description{}, fmt.Errorf("max_bytes: %d is not between 1 and %d", f.MaxBytes, maxBytes)
	}
	return harness.Description{ID: f.id()}, nil
}

// Bind implements [harness.Ability].
func (f Files) Bind(_ context.Context, env *harness.Env) (harness.Binding, error) {
	var binding harness.Binding
	for _, path := range f.Paths {
		binding.Sources = append(binding.Sources, harness.Source{
			ID: f.id() + ":" + path,
			Load: func(context.Context, string) ([]harness.Entry, error) {
				return f.load(textfile.Resolve(env.Root, f.Root), path)
			},
		})
	}
	return binding, nil
}

func (f Files) load(dir, path string) ([]harness.Entry, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	text, err := textfile.Read(root, path, cmp.Or(f.MaxBytes, maxBytes))
	if err != nil {
		return nil, fmt.Errorf("in %s: %w", dir, err)
	}
	return []harness.Entry{{Origin: filepath.ToSlash(path), Text: text}}, nil
}

func (f Files) id() string { return cmp.Or(f.ID, "files") }
