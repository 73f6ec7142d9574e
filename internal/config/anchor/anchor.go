// Package anchor resolves the paths that people write in files.
package anchor

import "path/filepath"

// Path resolves a relative path against a folder. An empty path, which is one that was not given, stays empty.
func Path(folder, path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(folder, path)
}
