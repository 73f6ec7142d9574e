// Package worktree gives a run a git worktree on a branch of its own, and merges that branch
// back. Git itself holds all the state, and each operation can be repeated after a crash.
package worktree

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/belay/belay/internal/exec/git"
	"github.com/belay/belay/internal/files/remove"
)

const (
	// These files are in the worktree's git directory. createdMark says that the checkout is
	// complete, and preparedMark that the harness's setup command has passed.
	createdMark  = "belay-created"
	preparedMark = "belay-prepared"

	lockPoll = 10 * time.Millisecond
)

// Worktree is a worktree that may or may not exist yet.
type Worktree struct {
	// Name is a valid name for both a folder and a branch.
	Name string
	// Storage is the folder that holds all worktrees.
	Storage string
	// Source is the workspace that the worktree stands in for. It may be a subfolder of its repository.
	Source string
}

// Branch returns the branch of the worktree with the given name.
func Branch(name string) string { return "belay/" + name }

// Names returns the names of the worktrees in a storage folder.
func Names(storage string) (names []string) {
	entries, _ := os.ReadDir(storage) // The folder is made with the first worktree.
	for _, entry := range entries {
		if (Worktree{Name: entry.Name(), Storage: storage}).Exists() {
			names = append(names, entry.Name())
		}
	}
	return names
}

// Top returns the top folder of the worktree.
func (w Worktree) Top() string { return filepath.Join(w.Storage, w.Name) }

// Workspace returns the folder in the worktree that corresponds to the source.
func (w Worktree) Workspace() string { return filepath.Join(w.Top(), git.Prefix(w.Source)) }

func (w Worktree) source() (git.Repository, error) {
	source, found := git.Find(w.Source)
	if !found {
		return source, fmt.Errorf("%s is not in a git repository, which a worktree needs", w.Source)
	}
	return source, nil
}

// open returns the worktree's repository, if its checkout is complete.
func (w Worktree) open() (git.Repository, bool) {
	top, err := filepath.EvalSymlinks(w.Top())
	if err != nil {
		return git.Repository{}, false
	}
	r, found := git.At(top)
	return r, found && r.Dir != r.Common && exists(filepath.Join(r.Dir, createdMark))
}

// Exists reports whether the worktree has been created, and not removed since.
func (w Worktree) Exists() bool {
	_, found := w.open()
	return found
}

// ExistsSince reports whether the worktree exists, and has done so since a time. A later run of a
// conversation makes a worktree of the same name again if the first has been merged.
func (w Worktree) ExistsSince(t time.Time) bool {
	r, found := w.open()
	mark, err := os.Stat(filepath.Join(r.Dir, createdMark))
	return found && err == nil && !mark.ModTime().After(t)
}

// lock keeps other operations on worktrees waiting. Git fails if it reads the list of a
// repository's worktrees while one is being added.
func (w Worktree) lock(ctx context.Context) (unlock func(), err error) {
	if err := os.MkdirAll(w.Storage, 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(w.Storage, ".lock"))
	if _, err := lock.TryLockContext(ctx, lockPoll); err != nil {
		return nil, err
	}
	return func() { _ = lock.Close() }, nil
}

// Create makes the worktree unless it exists. Its branch starts at the source's HEAD, unless
// the branch is left from an earlier worktree of this name.
func (w Worktree) Create(ctx context.Context) error {
	unlock, err := w.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	if w.Exists() {
		return nil
	}
	source, err := w.source()
	if err != nil {
		return err
	}
	if _, err := resolve(ctx, source, "HEAD"); git.ExitedWith(err, 1) {
		return fmt.Errorf("the repository %s has no commit for a worktree to start from", source.Top)
	} else if err != nil {
		return err
	}
	if _, isRepository := git.At(w.Top()); !isRepository && exists(filepath.Join(w.Top(), ".git")) {
		return fmt.Errorf("the worktree %s has lost its repository: move the folder away", w.Top())
	}
	if err := w.removeFolder(source); err != nil { // An interrupted checkout may be there.
		return err
	}

	args := []string{"worktree", "add", "--quiet", "--no-checkout", w.Top(), Branch(w.Name)}
	if _, err := w.tip(ctx, source); err != nil {
		args = []string{"worktree", "add", "--quiet", "--no-checkout", "--no-track", "-b", Branch(w.Name), w.Top(), "HEAD"}
	}
	if _, err := source.Program().Output(ctx, args...); err != nil {
		return err
	}
	r, _ := w.open()
	if _, err := r.Program().Output(ctx, "reset", "--quiet", "--hard", "--no-recurse-submodules"); err != nil {
		return err
	}
	// The source may be a folder in which git tracks nothing.
	if err := os.MkdirAll(w.Workspace(), 0o777); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(r.Dir, createdMark), nil, 0o666)
}

// SourceHasChanges reports whether the source has changes that are not committed, and so are
// not in a new worktree.
func (w Worktree) SourceHasChanges(ctx context.Context) bool {
	source, err := w.source()
	return err == nil && len(uncommitted(ctx, source)) > 0
}

// uncommitted returns the paths that have changes which are not committed, as far as git can tell.
func uncommitted(ctx context.Context, r git.Repository) (paths []string) {
	program := r.Program()
	program.Env = append(program.Env, "GIT_OPTIONAL_LOCKS=0") // This leaves the user's index alone.
	status, _ := program.Output(ctx, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules")
	for _, entry := range git.Fields(status) {
		paths = append(paths, entry[len("XY "):])
	}
	return paths
}

// Prepared reports whether [Worktree.MarkPrepared] has been called since the worktree was created.
func (w Worktree) Prepared() bool {
	r, found := w.open()
	return found && exists(filepath.Join(r.Dir, preparedMark))
}

// MarkPrepared records that the worktree has been set up.
func (w Worktree) MarkPrepared() error {
	r, found := w.open()
	if !found {
		return fmt.Errorf("the worktree %s is gone", w.Top())
	}
	return os.WriteFile(filepath.Join(r.Dir, preparedMark), nil, 0o666)
}

// Remove deletes the worktree with all that is in it, and its branch. It returns the branch's last
// commit, or "" if there was no branch.
func (w Worktree) Remove(ctx context.Context) (tip string, err error) {
	unlock, err := w.lock(ctx)
	if err != nil {
		return "", err
	}
	defer unlock()
	source, err := w.source()
	if err != nil {
		return "", remove.All(w.Top()) // The repository is gone, and the branch with it.
	}
	if err := w.removeFolder(source); err != nil {
		return "", err
	}
	if tip, err = w.tip(ctx, source); err != nil {
		return "", context.Cause(ctx)
	}
	_, err = source.Program().Output(ctx, "branch", "--quiet", "--delete", "--force", Branch(w.Name))
	return tip, err
}

// removeFolder does what "git worktree remove" does, but also for a worktree that is incomplete.
func (w Worktree) removeFolder(source git.Repository) error {
	dir := filepath.Join(source.Common, "worktrees", w.Name)
	// The mark goes first, so that nobody takes half a worktree for a run's work.
	if err := os.RemoveAll(filepath.Join(dir, createdMark)); err != nil {
		return err
	}
	if err := remove.All(w.Top()); err != nil {
		return err
	}
	return os.RemoveAll(dir)
}

// tip returns the latest commit of the worktree's branch.
func (w Worktree) tip(ctx context.Context, r git.Repository) (string, error) {
	return resolve(ctx, r, "refs/heads/"+Branch(w.Name))
}

func resolve(ctx context.Context, r git.Repository, revision string) (string, error) {
	return r.Program().Output(ctx, "rev-parse", "--quiet", "--verify", revision+"^{commit}")
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
