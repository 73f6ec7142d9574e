package tui

import (
	"context"
	"io/fs"
	"os"
	"path"

	"github.com/belay/belay/internal/files/ignore"
)

// maxListedFiles bounds the names that @ completes, so that matching them keeps up with typing.
const maxListedFiles = 20_000

// listFiles returns the paths of a workspace's files that git does not ignore, those nearest to
// the top first. It skips what it cannot read.
func listFiles(ctx context.Context, workspace string) (files []string) {
	root, err := os.OpenRoot(workspace)
	if err != nil {
		return nil
	}
	defer root.Close()
	type folder struct {
		path  string
		rules ignore.Rules
	}
	inherited, _ := ignore.Above(root, ".")
	seen := 0
	for queue := []folder{{".", inherited}}; len(queue) > 0 && ctx.Err() == nil; queue = queue[1:] {
		rules := queue[0].rules.With(root, queue[0].path)
		entries, _ := fs.ReadDir(root.FS(), queue[0].path)
		for _, entry := range entries {
			name := path.Join(queue[0].path, entry.Name())
			if entry.Name() == ".git" || rules.Ignores(name, entry.IsDir()) {
				continue
			}
			if entry.IsDir() {
				queue = append(queue, folder{name, rules})
			} else {
				files = append(files, name)
			}
			if seen++; seen == maxListedFiles {
				return files
			}
		}
	}
	return files
}
