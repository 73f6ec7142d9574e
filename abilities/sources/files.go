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

// Files shows the model a fixed list of UTF-8 files, which are read again on each turn.
// A file that cannot be read is left out with a warning.
type Files struct {
	// ID defaults to "files".
	ID string `json:"id,omitempty"`
	// Root is the folder that contains the files. No path or symbolic link may lead
	// outside it. It defaults to the root folder of the harness definition.
	Root string `json:"root,omitempty"`
	// Paths lists 1 to 32 files, relative to Root.
	Paths []string `json:"paths"`
	// MaxBytes is the size limit for each file. It defaults to 65,536, which is also
	// the maximum.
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
