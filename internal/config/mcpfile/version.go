package mcpfile

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/belay/belay/internal/config/privatefile"
)

// ReadVersion returns the content of a file that has a digest. It uses the copy
// that [File.Keep] saved in stateDir, or else the file itself if that has not
// changed. With an empty digest, it returns the file as it is now.
func ReadVersion(stateDir, path, digest string) (File, error) {
	if stateDir != "" && digest != "" {
		if data, err := os.ReadFile(copyPath(stateDir, digest)); err == nil {
			return Parse(path, data)
		}
	}
	file, err := Read(path)
	if err == nil && digest != "" && file.Digest() != digest {
		return File{}, fmt.Errorf("%s has changed since it was approved, so its servers are not started: start a new run to use it as it is now", path)
	}
	return file, err
}

// Keep saves a private copy of the file in stateDir, for [ReadVersion].
func (f File) Keep(stateDir string) error {
	path := copyPath(stateDir, f.Digest())
	if _, err := os.Stat(path); err == nil || stateDir == "" {
		return nil
	}
	return privatefile.Write(path, f.Data)
}

func copyPath(stateDir, digest string) string {
	return filepath.Join(stateDir, "mcp", "configs", digest+".json")
}
