package workspace

import (
	"path"
	"slices"
	"strings"

	"github.com/belay/belay/internal/exec/sandbox"
)

// controlsGit reports whether changing the file at a clean path could make git run a
// program. That is true of the [sandbox.GitControls] of any repository or submodule,
// and of a .git file, which tells git where the repository is. Letter case is ignored,
// because some file systems ignore it.
func controlsGit(name string) bool {
	parts := strings.Split(strings.ToLower(name), "/")
	at := slices.Index(parts, ".git")
	return at >= 0 && (parts[len(parts)-1] == ".git" ||
		slices.ContainsFunc(parts[at+1:], func(part string) bool { return slices.Contains(sandbox.GitControls, part) }))
}

// linkedFromGit reports whether an enclosing repository reaches the canonical path name
// through a link among its [sandbox.GitControls]. For example, if .git/hooks is a link
// to scripts/hooks, the files in scripts/hooks must be protected too.
func (v *view) linkedFromGit(name string) bool {
	for dir := name; dir != "."; {
		dir = path.Dir(dir)
		for _, control := range sandbox.GitControls {
			target, err := v.resolve(path.Join(dir, ".git", control))
			if err == nil && strings.HasPrefix(strings.ToLower(name)+"/", strings.ToLower(target)+"/") {
				return true
			}
		}
	}
	return false
}
