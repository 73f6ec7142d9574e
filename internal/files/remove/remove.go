// Package remove deletes folders that an agent has worked in.
package remove

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// All is like [os.RemoveAll], but also removes folders that are read-only, as those of a Go module cache are.
func All(top string) error {
	if err := os.RemoveAll(top); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	return os.RemoveAll(top)
}
