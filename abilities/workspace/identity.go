package workspace

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/belay/belay/internal/text/foldname"
)

// This file decides whether two paths may lead to the same file. What exists is compared by its
// identity, which holds however the file system matches names. What does not exist yet can be
// compared only by name.

// namedWithin reports whether a clean path is folder or lies inside it, by their folded names.
func namedWithin(name, folder string) bool {
	return folder == "." || strings.HasPrefix(foldname.Fold(name)+"/", foldname.Fold(folder)+"/")
}

// isWithin reports whether a canonical path is the target of an absolute one, or lies inside it.
func (v *view) isWithin(name, absolute string) bool {
	target, err := v.resolve(absolute)
	if err != nil {
		target, err = v.resolve(realPath(absolute)) // A link outside the workspace may lead into it.
	}
	if err == nil && namedWithin(name, target) {
		return true
	}
	existing, missing := splitExisting(absolute)
	for dir, rest := name, "."; ; dir, rest = path.Dir(dir), path.Join(path.Base(dir), rest) {
		info, err := v.root.Lstat(dir)
		if err == nil && os.SameFile(info, existing) && namedWithin(rest, missing) {
			return true
		}
		if dir == "." {
			return false
		}
	}
}

// splitExisting returns the last part of an absolute path that exists, and the path from there on.
func splitExisting(absolute string) (existing fs.FileInfo, missing string) {
	for missing = "."; ; absolute = filepath.Dir(absolute) {
		if info, err := os.Stat(absolute); err == nil || absolute == filepath.Dir(absolute) {
			return info, missing
		}
		missing = path.Join(filepath.Base(absolute), missing)
	}
}
