// Package textfile reads text files for abilities, without following a path or a link
// out of a given folder.
package textfile

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"
)

// Read returns the text of a file, with any byte order mark removed and CRLF converted
// to LF. It fails unless the file is a regular UTF-8 file of at most limit bytes.
func Read(root *os.Root, name string, limit int) (string, error) {
	// Check the type before opening the file, because opening a named pipe would block.
	info, err := root.Stat(name)
	if err != nil {
		return "", err
	}
	if !info.Mode().IsRegular() {
		return "", fmt.Errorf("%s is not a regular file", name)
	}
	file, err := root.Open(name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, int64(limit)+1))
	switch {
	case err != nil:
		return "", err
	case len(data) > limit:
		return "", fmt.Errorf("%s is over the limit of %d bytes: shorten or split it", name, limit)
	case !utf8.Valid(data) || strings.ContainsRune(string(data), 0):
		return "", fmt.Errorf("%s is not UTF-8 text: save it as UTF-8", name)
	}
	return strings.ReplaceAll(strings.TrimPrefix(string(data), "\uFEFF"), "\r\n", "\n"), nil
}

// Find returns the path of the entry called name in dir. It prefers an exact match, and
// otherwise ignores letter case. If there is no such entry, the error wraps
// [fs.ErrNotExist].
func Find(root *os.Root, dir, name string) (string, error) {
	if _, err := root.Lstat(filepath.Join(dir, name)); err == nil {
		return filepath.Join(dir, name), nil
	}
	entries, err := fs.ReadDir(root.FS(), filepath.ToSlash(dir))
	if err != nil {
		return "", err
	}
	for _, entry := range entries {
		if strings.EqualFold(entry.Name(), name) {
			return filepath.Join(dir, entry.Name()), nil
		}
	}
	return "", fmt.Errorf("%s: %w", name, fs.ErrNotExist)
}

// Resolve joins a relative path to base, and returns an absolute path unchanged.
func Resolve(base, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(base, ".", path)
}
