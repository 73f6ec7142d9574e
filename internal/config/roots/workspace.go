package roots

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// CheckWorkspace returns an error unless dir is a folder on this machine. An
// empty dir is valid, because a run need not have a workspace.
func CheckWorkspace(dir string) error {
	if dir == "" {
		return nil
	}
	switch info, err := os.Stat(dir); {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("the workspace %s does not exist: create it, or choose another workspace", dir)
	case err != nil:
		return fmt.Errorf("the workspace cannot be used: %w", err)
	case !info.IsDir():
		return fmt.Errorf("the workspace %s is not a folder", dir)
	}
	return nil
}
