package workspace

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"unicode"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// This file decides whether two paths may lead to the same file. What exists is compared by its
// identity, which holds however the file system matches names. What does not exist yet can be
// compared only by name.

// foldName gives one spelling to all the paths that a file system may take for the same. APFS
// ignores the way that accents are encoded, and letter case by Unicode's full rules, in which
// the ligature "ﬁ" is "fi" and "ß" is "ss". HFS+ also ignores some invisible characters.
func foldName(name string) string {
	visible := strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Cf, r) {
			return -1
		}
		return r
	}, name)
	return norm.NFD.String(cases.Fold().String(norm.NFD.String(visible)))
}

// namedWithin reports whether a clean path is folder or lies inside it, by their folded names.
func namedWithin(name, folder string) bool {
	return folder == "." || strings.HasPrefix(foldName(name)+"/", foldName(folder)+"/")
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
