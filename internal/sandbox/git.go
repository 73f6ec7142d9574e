package sandbox

import (
	"os"
	"path/filepath"
	"slices"
)

// maxFolders bounds the search for repositories, which precedes every command.
const maxFolders = 2000

// bulky folders hold many others and no repository of the user's.
var bulky = []string{"node_modules", "target", ".venv", "objects", "refs", "logs"}

// gitControls returns the paths in a workspace that tell git to run programs,
// which it would do outside the sandbox. It searches the nearest folders first.
func gitControls(workspace string) (paths []string) {
	queue := []string{workspace}
	for next := 0; next < min(len(queue), maxFolders); next++ {
		dir := queue[next]
		entries, _ := os.ReadDir(dir)
		has := func(name string) bool {
			return slices.ContainsFunc(entries, func(e os.DirEntry) bool { return e.Name() == name })
		}
		if has("HEAD") && (has("objects") || has("commondir")) { // .git, or a submodule's or worktree's part of it
			if has("objects") {
				// Only what exists can be made read-only.
				_ = os.Mkdir(filepath.Join(dir, "hooks"), 0o777)
			}
			for _, name := range []string{"hooks", "config", "config.worktree", "commondir"} {
				paths = append(paths, filepath.Join(dir, name))
			}
		}
		for _, entry := range entries {
			path := filepath.Join(dir, entry.Name())
			switch {
			case entry.Name() == ".git" && entry.Type().IsRegular(): // it names the real folder
				paths = append(paths, path)
			case entry.Name() == ".git":
				queue = slices.Insert(queue, next+1, path)
			case entry.IsDir() && !slices.Contains(bulky, entry.Name()):
				queue = append(queue, path)
			}
		}
	}
	return paths
}
