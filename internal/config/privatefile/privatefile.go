// Package privatefile writes files that only their owner can read.
package privatefile

import (
	"errors"
	"os"
	"path/filepath"
)

// Write replaces a file in one step, so that a reader sees either the old
// content or the new, even after a crash. It creates any missing folders.
func Write(path string, data []byte) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(dir, filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(data)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
