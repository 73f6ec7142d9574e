// Package clone makes a workspace by cloning a repository, and pushes the work in it to a branch.
//
// An agent can write to its workspace, and a repository's settings can make git run any program or
// talk to any server. So each clone has two repositories. The private one lies outside the agent's
// reach, and is the only one for which git is given the credentials. The workspace is cloned from
// it, and has no remote. Belay never runs git on the workspace's repository to push.
//
// Each operation can be repeated after a crash.
package clone

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/belay/belay/internal/exec/git"
	"github.com/belay/belay/internal/files/remove"
)

const (
	// These are in a clone's private folder. workspaceFile holds the path of the workspace.
	repositoryFolder = "repository.git"
	workspaceFile    = "workspace"
	preparedMark     = "prepared"
	lockFile         = "lock"

	draftInfix = ".draft-"
	lockPoll   = 50 * time.Millisecond
	// transferTimeout limits one clone or one push.
	transferTimeout = 30 * time.Minute
)

// ErrNoRef means that the repository answered, and has no such branch or tag.
var ErrNoRef = errors.New("the repository has no such branch or tag")

// Clone is a clone that may or may not exist yet.
type Clone struct {
	// Workspace is the folder that the agent works in. No other clone's has the same last name.
	Workspace string
	// Storage holds the private folders of all clones.
	Storage string
}

func (c Clone) private(parts ...string) string {
	return filepath.Join(append([]string{c.Storage, filepath.Base(c.Workspace)}, parts...)...)
}

func (c Clone) lock(ctx context.Context) (unlock func(), err error) {
	if err := os.MkdirAll(c.private(), 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(c.private(lockFile))
	if _, err := lock.TryLockContext(ctx, lockPoll); err != nil {
		return nil, err
	}
	return func() { _ = lock.Close() }, nil
}

// Create makes the workspace from a branch or a tag, unless it exists. An empty ref stands for
// the repository's default branch.
func (c Clone) Create(ctx context.Context, from Remote, ref string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, transferTimeout, fmt.Errorf("cloning took over %s", transferTimeout))
	defer cancel()
	unlock, err := c.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	if err := os.WriteFile(c.private(workspaceFile), []byte(c.Workspace), 0o600); err != nil {
		return err
	}
	if err := createWhole(c.private(repositoryFolder), func(draft string) error { return c.fetch(ctx, from, ref, draft) }); err != nil {
		return err
	}
	return createWhole(c.Workspace, func(draft string) error {
		// Without --no-local, the two repositories would share their files through hard links.
		_, err := git.Program{Dir: c.private()}.Output(ctx, "clone", "--quiet", "--no-local", "--template=", c.private(repositoryFolder), draft)
		if err == nil {
			_, err = git.Program{Dir: draft}.Output(ctx, "remote", "remove", "origin")
		}
		return err
	})
}

func (c Clone) fetch(ctx context.Context, from Remote, ref, into string) error {
	program, err := from.program(c.private())
	if err != nil {
		return err
	}
	args := []string{"clone", "--quiet", "--bare", "--no-local", "--single-branch", "--template="}
	if ref != "" {
		args = append(args, "--branch="+ref)
	}
	_, err = program.Output(ctx, append(args, "--", from.URL, into)...)
	if err != nil {
		return explain(err)
	}
	_, err = git.Program{Dir: into, Env: []string{"GIT_DIR=" + into}}.Output(ctx, "rev-parse", "--quiet", "--verify", "HEAD^{commit}")
	if git.ExitedWith(err, 1) {
		return ErrNoRef // The repository is empty.
	}
	return err
}

// createWhole has create build a folder under another name, unless the folder exists. Nobody can
// then find half of it.
func createWhole(folder string, create func(draft string) error) error {
	if _, err := os.Lstat(folder); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// A git that has outlived its worker may still be writing to an earlier draft.
	_ = removeDrafts(folder)
	draft := folder + draftInfix + rand.Text()
	if err := create(draft); err != nil {
		return err
	}
	return os.Rename(draft, folder)
}

func removeDrafts(folder string) (err error) {
	entries, _ := os.ReadDir(filepath.Dir(folder)) // The parent may not exist yet.
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), filepath.Base(folder)+draftInfix) {
			err = errors.Join(err, remove.All(filepath.Join(filepath.Dir(folder), entry.Name())))
		}
	}
	return err
}

// Prepared reports whether [Clone.MarkPrepared] has been called.
func (c Clone) Prepared() bool {
	_, err := os.Stat(c.private(preparedMark))
	return err == nil
}

// MarkPrepared records that the workspace has been set up.
func (c Clone) MarkPrepared() error { return os.WriteFile(c.private(preparedMark), nil, 0o600) }

// Sweep removes the clones in a storage folder whose workspaces are no longer in use.
func Sweep(storage string, inUse func(workspace string) (bool, error)) error {
	entries, err := os.ReadDir(storage)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		err = errors.Join(err, sweep(filepath.Join(storage, entry.Name()), inUse))
	}
	return err
}

func sweep(private string, inUse func(workspace string) (bool, error)) error {
	written, _ := os.ReadFile(filepath.Join(private, workspaceFile))
	workspace := string(written)
	if filepath.Base(workspace) != filepath.Base(private) {
		return nil // The clone is only being begun.
	}
	if used, err := inUse(workspace); err != nil || used {
		return err
	}
	if err := removeDrafts(workspace); err != nil {
		return err
	}
	// The file that names the workspace goes last, so that an interrupted removal is taken up again.
	for _, folder := range []string{workspace, filepath.Join(private, repositoryFolder), private} {
		if err := remove.All(folder); err != nil {
			return err
		}
	}
	return nil
}
