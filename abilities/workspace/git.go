package workspace

import (
	"path"
	"slices"
	"strings"
)

// gitControls are the entries of a repository's folder that can make git run a
// program, or look elsewhere for those that do.
var gitControls = []string{"hooks", "config", "config.worktree", "commondir"}

// controlsGit reports whether a clean path is one of the gitControls of any
// repository or submodule, or a .git file, which names a repository's folder.
// Letter case is ignored, as some file systems do.
func controlsGit(name string) bool {
	parts := strings.Split(strings.ToLower(name), "/")
	at := slices.Index(parts, ".git")
	return at >= 0 && (parts[len(parts)-1] == ".git" ||
		slices.ContainsFunc(parts[at+1:], func(part string) bool { return slices.Contains(gitControls, part) }))
}

// linkedFromGit reports whether a repository above a canonical path has it among
// its gitControls by way of a link, as when .git/hooks points to a tracked folder.
func (v *view) linkedFromGit(name string) bool {
	for dir := name; dir != "."; {
		dir = path.Dir(dir)
		for _, control := range gitControls {
			target, err := v.resolve(path.Join(dir, ".git", control))
			if err == nil && strings.HasPrefix(strings.ToLower(name)+"/", strings.ToLower(target)+"/") {
				return true
			}
		}
	}
	return false
}
