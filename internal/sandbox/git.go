package sandbox

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// GitControls are the entries of a repository's folder that can make git run a
// program, or look elsewhere for those that do.
var GitControls = []string{"hooks", "config", "config.worktree", "commondir"}

// maxFolders bounds the search for repositories, which precedes every command.
const maxFolders = 2000

// bulky folders hold many others and no repository of the user's.
var bulky = []string{"node_modules", "target", ".venv", "objects", "refs", "logs"}

func insideGit(path string) bool { return strings.Contains(path+"/", "/.git/") }

// findGitControls returns where the repositories of a workspace have, or would
// have, their [GitControls]. It searches the nearest folders first.
func findGitControls(workspace string) (paths []string) {
	queue := []string{workspace}
	for next := 0; next < min(len(queue), maxFolders); next++ {
		dir := queue[next]
		entries, _ := os.ReadDir(dir)
		has := func(name string) bool {
			return slices.ContainsFunc(entries, func(e os.DirEntry) bool { return e.Name() == name })
		}
		// Submodules and worktrees have parts of .git with controls of their own.
		if filepath.Base(dir) == ".git" || insideGit(dir) && (has("config") || has("commondir")) {
			if has("config") {
				// Only what exists can be made read-only.
				_ = os.Mkdir(filepath.Join(dir, "hooks"), 0o777)
			}
			for _, name := range GitControls {
				paths = append(paths, filepath.Join(dir, name))
			}
		}
		for _, entry := range entries {
			path := filepath.Join(dir, entry.Name())
			switch {
			case entry.Name() == ".git":
				if !entry.IsDir() { // it names the real folder
					paths = append(paths, path)
				}
				queue = slices.Insert(queue, next+1, path)
			case entry.IsDir() && !slices.Contains(bulky, entry.Name()):
				queue = append(queue, path)
			}
		}
	}
	return paths
}
