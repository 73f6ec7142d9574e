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

// GitControls lists the entries of a git directory that can make git run a program, or
// make it read its hooks and settings from somewhere else. They must be read-only,
// because the user later runs git outside the sandbox.
var GitControls = []string{"hooks", "config", "config.worktree", commonDir}

// commonDir is the file in a git directory that redirects git to the settings and hooks
// of another directory. Linked worktrees use it to point to their main repository.
const commonDir = "commondir"

// maxFolders limits the search for repositories, because it runs before every command.
const maxFolders = 2000

// skippedFolders are not searched for repositories. They have many subfolders, and do
// not contain the user's own repositories.
var skippedFolders = []string{"node_modules", "target", ".venv", "objects", "refs", "logs"}

// protectGit freezes the controls of the git directories in a folder, which is itself one if
// isGitDir is set.
func (p *Plan) protectGit(folder string, isGitDir bool) {
	inGitDir := func(path string) bool { return isGitDir || strings.Contains(path+"/", "/.git/") }
	controls, repositories := findGitControls(folder, inGitDir)
	p.freeze(controls, inGitDir)
	for _, dir := range repositories {
		if withinAny(dir, p.Writable) {
			p.Repositories = append(p.Repositories, dir)
		}
	}
}

// FreezeRepositories makes all of each git directory read-only, and not only its controls.
func (p *Plan) FreezeRepositories() { p.freeze(p.Repositories, func(string) bool { return false }) }

// WorkingTrees returns the top folders of the repositories that the plan protects.
func (p *Plan) WorkingTrees() (tops []string) {
	for _, path := range slices.Concat(p.Frozen, p.Repositories) {
		if filepath.Base(path) == ".git" {
			tops = append(tops, filepath.Dir(path))
		}
	}
	return tops
}

// findGitControls searches a folder for git directories, breadth first. paths lists
// the [GitControls] of each directory, whether or not they exist, and any .git files.
// repositories lists the directories that have their own settings, and so must not gain
// a commondir file. The search also creates missing controls: see [createControls].
func findGitControls(folder string, insideGit func(path string) bool) (paths, repositories []string) {
	queue := []string{folder}
	for next := 0; next < min(len(queue), maxFolders); next++ {
		dir := queue[next]
		entries, err := os.ReadDir(dir)
		if errors.Is(err, syscall.ENOTDIR) {
			continue // This is the .git file of a submodule or a linked worktree.
		}
		has := func(name string) bool {
			return slices.ContainsFunc(entries, func(e os.DirEntry) bool { return e.Name() == name })
		}
		// Submodules and linked worktrees have their own git directories inside .git.
		if filepath.Base(dir) == ".git" || insideGit(dir) && (has("config") || has(commonDir)) {
			main := dir
			if filepath.Base(dir) != ".git" && filepath.Base(filepath.Dir(dir)) == "worktrees" && has(commonDir) {
				main = filepath.Dir(filepath.Dir(dir))
			}
			// Use Lstat instead of entries, because an earlier command may have made
			// the folder unlistable while leaving it writable.
			_, err := os.Lstat(filepath.Join(dir, "config"))
			standalone := main == dir && err == nil
			if standalone {
				repositories = append(repositories, dir)
			}
			createControls(dir, main, standalone)
			for _, name := range GitControls {
				if name != commonDir || !standalone {
					paths = append(paths, filepath.Join(dir, name))
				}
			}
		}
		for _, entry := range entries {
			path := filepath.Join(dir, entry.Name())
			switch {
			case entry.Name() == ".git":
				if !entry.IsDir() { // A .git file says where the git directory is.
					paths = append(paths, path)
				}
				queue = slices.Insert(queue, next+1, path)
			case entry.IsDir() && !slices.Contains(skippedFolders, entry.Name()):
				queue = append(queue, path)
			}
		}
	}
	return paths, repositories
}

// createControls creates an empty hooks folder and config.worktree file in the git
// directory dir, where git would read them, because only a path that exists can be made
// read-only. main is the directory that holds the repository's settings, and standalone
// is true if that is dir itself.
func createControls(dir, main string, standalone bool) {
	if standalone {
		_ = os.Mkdir(filepath.Join(dir, "hooks"), 0o777)
	}
	if !strings.Contains(strings.ToLower(readSettings(filepath.Join(main, "config"))), "worktreeconfig") {
		return
	}
	if file, err := os.OpenFile(filepath.Join(dir, "config.worktree"), os.O_CREATE|os.O_EXCL, 0o666); err == nil {
		_ = file.Close()
	}
}

// readSettings returns the content of a git config file. It returns "" for a pipe, a
// device or a very large file, which an earlier command may have put there to block the
// caller.
func readSettings(path string) string {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > 1<<20 {
		return ""
	}
	text, _ := os.ReadFile(path)
	return string(text)
}

// openRepositories opens the plan's git directories, so that [Plan.RemoveGitRedirects]
// can reach them even if the command moves them.
func (p *Plan) openRepositories() {
	for _, dir := range p.Repositories {
		root, err := os.OpenRoot(dir)
		if errors.Is(err, fs.ErrPermission) && os.Chmod(dir, 0o700) == nil {
			root, err = os.OpenRoot(dir)
		}
		if err != nil {
			continue
		}
		if folder, err := root.Open("."); err == nil {
			p.opened = append(p.opened, repository{root, folder})
		}
	}
}

// repository is an open git directory. root is used to remove files from it. folder is
// needed to restore its mode, which root cannot do once the search permission is gone.
type repository struct {
	root   *os.Root
	folder *os.File
}

// RemoveGitRedirects removes any commondir file that the command created in the plan's
// repositories, and returns messages that say what it did. Call it after the command
// that was started in [Plan.Enter] has ended.
//
// Unlike the other [GitControls], commondir cannot be blocked in advance with a
// read-only placeholder: git rejects an empty one, and any content changes how git
// treats the repository.
func (p *Plan) RemoveGitRedirects() (notices []string) {
	if p == nil {
		return nil
	}
	for _, r := range p.opened {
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
	// On a read-only mount, removing a file that does not exist would fail for another reason.
	if _, err := r.root.Lstat(commonDir); errors.Is(err, fs.ErrNotExist) {
		return err
	}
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
