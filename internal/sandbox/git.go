package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// GitControls are the entries of a repository's folder that can make git run a
// program, or look elsewhere for those that do.
var GitControls = []string{"hooks", "config", "config.worktree", commonDir}

// commonDir names the folder whose settings and hooks git is to use instead.
const commonDir = "commondir"

// maxFolders bounds the search for repositories, which precedes every command.
const maxFolders = 2000

// bulky folders hold many others and no repository of the user's.
var bulky = []string{"node_modules", "target", ".venv", "objects", "refs", "logs"}

func insideGit(path string) bool { return strings.Contains(path+"/", "/.git/") }

// findGitControls returns where the repositories of a workspace have, or would
// have, their [GitControls], and apart from those the folders that should have no
// commondir. It searches the nearest folders first.
func findGitControls(workspace string) (paths, repositories []string) {
	queue := []string{workspace}
	for next := 0; next < min(len(queue), maxFolders); next++ {
		dir := queue[next]
		entries, err := os.ReadDir(dir)
		if errors.Is(err, syscall.ENOTDIR) {
			continue // the .git of a submodule or a linked worktree
		}
		has := func(name string) bool {
			return slices.ContainsFunc(entries, func(e os.DirEntry) bool { return e.Name() == name })
		}
		// Submodules and worktrees have parts of .git with controls of their own.
		if filepath.Base(dir) == ".git" || insideGit(dir) && (has("config") || has(commonDir)) {
			main := dir
			if filepath.Base(dir) != ".git" && filepath.Base(filepath.Dir(dir)) == "worktrees" && has(commonDir) {
				main = filepath.Dir(filepath.Dir(dir))
			}
			// A command may have left the folder writable, but not to be listed.
			_, err := os.Lstat(filepath.Join(dir, "config"))
			whole := main == dir && err == nil
			if whole {
				repositories = append(repositories, dir)
			}
			makeControls(dir, main, whole)
			for _, name := range GitControls {
				if name != commonDir || !whole {
					paths = append(paths, filepath.Join(dir, name))
				}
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
	return paths, repositories
}

// makeControls makes, empty, the controls that git would read in dir, since only
// what exists can be made read-only. main holds the repository's settings.
func makeControls(dir, main string, whole bool) {
	if whole {
		_ = os.Mkdir(filepath.Join(dir, "hooks"), 0o777)
	}
	if !strings.Contains(strings.ToLower(readSettings(filepath.Join(main, "config"))), "worktreeconfig") {
		return
	}
	if file, err := os.OpenFile(filepath.Join(dir, "config.worktree"), os.O_CREATE|os.O_EXCL, 0o666); err == nil {
		_ = file.Close()
	}
}

// readSettings reads nothing from a pipe, a device or a huge file, which a
// command may have left under that name.
func readSettings(path string) string {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > 1<<20 {
		return ""
	}
	text, _ := os.ReadFile(path)
	return string(text)
}

// holdRepositories opens their folders, so that [Plan.Sweep] finds them wherever
// the command moves them.
func (p *Plan) holdRepositories() {
	for _, dir := range p.Repositories {
		root, err := os.OpenRoot(dir)
		if errors.Is(err, fs.ErrPermission) && os.Chmod(dir, 0o700) == nil {
			root, err = os.OpenRoot(dir)
		}
		if err != nil {
			continue
		}
		if folder, err := root.Open("."); err == nil {
			p.held = append(p.held, repository{root, folder})
		}
	}
}

// repository is open twice, since only a file can change the mode of a folder
// that may not be searched.
type repository struct {
	root   *os.Root
	folder *os.File
}

// Sweep removes any commondir from the repositories, once the command that was
// started in [Plan.Enter] has ended, and says what it did. That file cannot be
// kept out in advance: git refuses an empty one, and any other changes how it
// treats the repository.
func (p *Plan) Sweep() (notices []string) {
	if p == nil {
		return nil
	}
	for _, r := range p.held {
		path, err := filepath.Join(r.root.Name(), commonDir), r.removeCommonDir()
		if err == nil {
			notices = append(notices, "the sandbox removed "+path+", which would point git to other settings and hooks")
		} else if !errors.Is(err, fs.ErrNotExist) {
			notices = append(notices, fmt.Sprintf("remove %s before you run git: the sandbox could not (%v)", path, err))
		}
	}
	return notices
}

func (r repository) removeCommonDir() error {
	if err := r.root.Remove(commonDir); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	// The command may have changed the folder's mode.
	info, err := r.folder.Stat()
	if err != nil {
		return err
	}
	if err := r.folder.Chmod(info.Mode() | 0o700); err != nil {
		return err
	}
	return r.root.Remove(commonDir)
}
