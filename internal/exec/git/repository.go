package git

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const (
	maxPointerBytes = 8 << 10
	// readTimeout bounds a command that only reads settings. One of the files could be a pipe.
	readTimeout = 5 * time.Second
)

// Repository is the location of one working tree and its git directories. Its paths are
// absolute, with their links resolved.
type Repository struct {
	// Top is the top folder of the working tree.
	Top string
	// Dir holds the working tree's HEAD and index.
	Dir string
	// Common holds the objects, the branches and the settings. It differs from Dir only in
	// a linked worktree.
	Common string
}

// Find returns the repository that contains a folder.
func Find(folder string) (r Repository, found bool) {
	top, err := filepath.EvalSymlinks(folder)
	for ; err == nil; top = filepath.Dir(top) {
		if r, found = At(top); found || top == filepath.Dir(top) {
			break
		}
	}
	return r, found
}

// At returns the repository whose top is the given folder, which must have no links in its path.
func At(top string) (r Repository, found bool) {
	dir := filepath.Join(top, ".git")
	if target, isPointer := strings.CutPrefix(readPointer(dir), "gitdir: "); isPointer {
		dir = absolute(top, target)
	}
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil || !isFolder(dir) {
		return Repository{}, false
	}
	r = Repository{Top: top, Dir: dir, Common: dir}
	if parent := filepath.Dir(dir); filepath.Base(parent) == "worktrees" && isFolder(filepath.Join(filepath.Dir(parent), "objects")) {
		r.Common = filepath.Dir(parent)
	}
	return r, true
}

// Prefix returns the path from the top of the repository that contains a folder to that folder,
// with a final slash. It is empty for the top itself, and outside a repository.
func Prefix(folder string) string {
	r, found := Find(folder)
	resolved, err := filepath.EvalSymlinks(folder)
	if !found || err != nil {
		return ""
	}
	return strings.TrimPrefix(resolved+"/", strings.TrimSuffix(r.Top, "/")+"/")
}

// Program returns git for this repository.
func (r Repository) Program() Program {
	return Program{Dir: r.Top, Env: []string{"GIT_DIR=" + r.Dir, "GIT_COMMON_DIR=" + r.Common, "GIT_WORK_TREE=" + r.Top}}
}

// OwnsDirectory reports whether the git directory belongs to this working tree. A .git file
// or link can name any repository, so the directory must point back, as those of linked
// worktrees and submodules do.
func (r Repository) OwnsDirectory(ctx context.Context) bool {
	if r.Dir == filepath.Join(r.Top, ".git") {
		return true
	}
	back := filepath.Dir(readPointer(filepath.Join(r.Dir, "gitdir")))
	if r.Dir == r.Common {
		back, _ = r.read(ctx, "config", "--local", "core.worktree")
	}
	resolved, err := filepath.EvalSymlinks(absolute(r.Dir, back))
	return err == nil && resolved == r.Top
}

// Branch returns the name of the branch that is checked out, or "" if there is none.
func (r Repository) Branch(ctx context.Context) string {
	branch, _ := r.read(ctx, "symbolic-ref", "--quiet", "--short", "HEAD")
	return branch
}

// TrackedDespiteRules returns the files under a folder of the working tree that are tracked,
// although a pattern would have them ignored. The paths are relative to that folder.
func (r Repository) TrackedDespiteRules(ctx context.Context, folder string) ([]string, error) {
	program := r.Program()
	program.Dir = folder
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	listing, err := program.Output(ctx, "ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
	return Fields(listing), err
}

func (r Repository) read(ctx context.Context, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	return r.Program().Output(ctx, args...)
}

// readPointer returns the line in a small regular file, or "" for anything else.
func readPointer(path string) string {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > maxPointerBytes {
		return ""
	}
	text, _ := os.ReadFile(path)
	return strings.TrimRight(string(text), "\r\n")
}

func absolute(base, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(base, path)
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
