package workspace

import (
	"path"
	"slices"
	"strings"

	"github.com/belay/belay/internal/sandbox"
)

// controlsGit reports whether a clean path is one of the controls of any
// repository or submodule, or a .git file, which names a repository's folder.
// Letter case is ignored, as some file systems do.
func controlsGit(name string) bool {
	parts := strings.Split(strings.ToLower(name), "/")
	at := slices.Index(parts, ".git")
	return at >= 0 && (parts[len(parts)-1] == ".git" ||
		slices.ContainsFunc(parts[at+1:], func(part string) bool { return slices.Contains(sandbox.GitControls, part) }))
}

// linkedFromGit reports whether a repository above a canonical path has it among
// its controls by way of a link, as when .git/hooks points to a tracked folder.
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
