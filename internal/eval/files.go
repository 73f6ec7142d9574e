package eval

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
)

// The functions in this file do not trust what an agent leaves in its workspace. Any
// name may be a link to somewhere outside, a pipe that blocks forever, or a huge file.

const maxTextBytes = 16 << 20

// toolFolders names the folders that toolchains write to while an agent works. Their
// contents do not count as changes that the agent made.
var toolFolders = []string{".git", "__pycache__", ".mypy_cache", ".pytest_cache", "node_modules", "target"}

// fingerprints maps the name of each wanted file under dir to a string that changes
// when the file does.
func fingerprints(dir string, wanted func(name string) bool) (map[string]string, error) {
	files := map[string]string{}
	if dir == "" {
		return files, nil
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	return files, fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
		case entry.IsDir() && slices.Contains(toolFolders, entry.Name()):
			return fs.SkipDir
		case !entry.IsDir() && wanted(name):
			files[name], err = fingerprint(root, name, entry.Type())
		}
		return err
	})
}

func fingerprint(root *os.Root, name string, kind fs.FileMode) (string, error) {
	if kind == fs.ModeSymlink {
		target, err := root.Readlink(name)
		return "link to " + target, err
	} else if !kind.IsRegular() {
		return kind.String(), nil
	}
	file, err := root.Open(name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, io.LimitReader(file, maxFixtureBytes+1))
	return string(hash.Sum(nil)), err
}

// changes returns the sorted names of the wanted files that were changed, added
// or removed.
func changes(fixture, workspace string, wanted func(name string) bool) ([]string, error) {
	before, err := fingerprints(fixture, wanted)
	if err != nil {
		return nil, err
	}
	after, err := fingerprints(workspace, wanted)
	if err != nil {
		return nil, err
	}
	all := maps.Clone(before)
	maps.Copy(all, after)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(name string) bool { return before[name] == after[name] }), nil
}

// readText returns a file's text with CRLF converted to LF, so that it can be compared
// with text from an eval file.
func readText(root *os.Root, name string) (string, error) {
	info, err := root.Stat(name)
	switch {
	case err != nil:
		return "", err
	case !info.Mode().IsRegular():
		return "", fmt.Errorf("%s is not a plain file", name)
	case info.Size() > maxTextBytes:
		return "", fmt.Errorf("%s is larger than 16 MiB", name)
	}
	text, err := root.ReadFile(name)
	return strings.ReplaceAll(string(text), "\r\n", "\n"), err
}

// overlay copies the files in dir into root, replacing any that have the same names.
func overlay(root *os.Root, dir string) error {
	if dir == "" {
		return nil
	}
	source := os.DirFS(dir)
	return fs.WalkDir(source, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() {
			return root.MkdirAll(name, 0o777)
		}
		info, statErr := fs.Stat(source, name)
		data, readErr := fs.ReadFile(source, name)
		if err := errors.Join(statErr, readErr, root.RemoveAll(name)); err != nil {
			return err
		}
		return root.WriteFile(name, data, 0o666|info.Mode().Perm())
	})
}
