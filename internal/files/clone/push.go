package clone

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/belay/belay/internal/exec/git"
	"github.com/belay/belay/internal/files/remove"
)

// maxPushBytes limits the size of the files that a push looks at.
const maxPushBytes = 2 << 30

// ErrUnchanged means that the workspace is as it was cloned, and has never been pushed.
var ErrUnchanged = errors.New("no file has changed")

// Branch returns the branch that the clone's work is pushed to.
func (c Clone) Branch() string { return "belay/" + filepath.Base(c.Workspace) }

// Push commits the files that are in the workspace now, except those that git ignores, on top of
// the last push, and sends the commit to [Clone.Branch]. It never overwrites somebody else's commit.
func (c Clone) Push(ctx context.Context, to Remote, message string) (commit string, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, transferTimeout, fmt.Errorf("pushing took over %s", transferTimeout))
	defer cancel()
	unlock, err := c.lock(ctx)
	if err != nil {
		return "", err
	}
	defer unlock()
	if commit, err = c.commit(ctx, message); err != nil {
		return "", err
	}
	program, err := to.program(c.private())
	if err != nil {
		return "", err
	}
	program.Env = append(program.Env, "GIT_DIR="+c.private(repositoryFolder))
	_, err = program.Output(ctx, "push", "--quiet", "--no-verify", "--no-follow-tags", "--", to.URL, commit+":refs/heads/"+c.Branch())
	return commit, err
}

// commit brings the branch in the private repository up to date with the workspace, and returns its tip.
func (c Clone) commit(ctx context.Context, message string) (string, error) {
	staging := c.private("staging")
	if err := errors.Join(remove.All(staging), os.MkdirAll(filepath.Join(staging, "files"), 0o700)); err != nil {
		return "", err
	}
	defer remove.All(staging) //nolint:errcheck // The next push, or the sweep, removes what is left.
	on := func(folder string) git.Program {
		return git.Program{Dir: folder, Env: []string{
			"GIT_DIR=" + c.private(repositoryFolder), "GIT_WORK_TREE=" + folder, "GIT_INDEX_FILE=" + filepath.Join(staging, "index"),
		}}
	}
	program, branch := on(filepath.Join(staging, "files")).WithIdentity(ctx), "refs/heads/"+c.Branch()

	tip, err := program.Output(ctx, "rev-parse", "--quiet", "--verify", branch)
	isFirst := git.ExitedWith(err, 1)
	if isFirst {
		tip, err = program.Output(ctx, "rev-parse", "HEAD^{commit}")
	}
	if err != nil {
		return "", err
	}
	if _, err := program.Output(ctx, "read-tree", tip); err != nil {
		return "", err
	}
	names, err := on(c.Workspace).Output(ctx, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
	if err != nil {
		return "", err
	}
	if err := copyFiles(ctx, c.Workspace, program.Dir, git.Fields(names)); err != nil {
		return "", err
	}
	if _, err := program.Output(ctx, "add", "--all", "--force"); err != nil {
		return "", err
	}
	switch _, err := program.Output(ctx, "diff-index", "--cached", "--quiet", tip); {
	case err == nil && isFirst:
		return "", ErrUnchanged
	case !git.ExitedWith(err, 1):
		return tip, err
	}
	tree, err := program.Output(ctx, "write-tree")
	if err != nil {
		return "", err
	}
	if tip, err = program.Output(ctx, "commit-tree", "--no-gpg-sign", "-p", tip, "-m", message, tree); err != nil {
		return "", err
	}
	_, err = program.Output(ctx, "update-ref", branch, tip)
	return tip, err
}

// copier copies files out of a workspace, so that git reads them where no agent can write. In the
// workspace itself, git would look into nested repositories with their settings, and a command
// could swap a folder for a link to the worker's secrets while git was reading it.
type copier struct {
	from, to *os.Root
	// links holds the names of the symbolic links that have been copied.
	links map[string]bool
	// room is the number of bytes that may still be copied.
	room int64
}

func copyFiles(ctx context.Context, from, to string, names []string) (err error) {
	c := copier{links: map[string]bool{}, room: maxPushBytes}
	if c.from, err = os.OpenRoot(from); err != nil {
		return err
	}
	defer c.from.Close()
	if c.to, err = os.OpenRoot(to); err != nil {
		return err
	}
	defer c.to.Close()
	slices.Sort(names) // A link then comes before the files of the folder that it has replaced.
	for _, name := range names {
		if folder, isRepository := strings.CutSuffix(name, "/"); isRepository {
			return fmt.Errorf("%s is a git repository of its own, whose files would be left out: delete its .git, or have git ignore it", folder)
		}
		if err := errors.Join(context.Cause(ctx), c.copy(name)); err != nil {
			return err
		}
	}
	return nil
}

func (c *copier) copy(name string) error {
	for folder := path.Dir(name); folder != "."; folder = path.Dir(folder) {
		if c.links[folder] {
			return nil
		}
	}
	info, err := c.from.Lstat(name)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil // It has been deleted.
	} else if err != nil {
		return err
	}
	if err := c.to.MkdirAll(path.Dir(name), 0o700); err != nil {
		return err
	}
	switch info.Mode().Type() {
	case fs.ModeDir: // An empty folder keeps a submodule as it was.
		return c.to.MkdirAll(name, 0o700)
	case fs.ModeSymlink:
		target, err := c.from.Readlink(name)
		if err != nil {
			return err
		}
		c.links[name] = true
		return c.to.Symlink(target, name)
	case 0:
		return c.copyContent(name, info.Mode())
	}
	return nil
}

func (c *copier) copyContent(name string, mode fs.FileMode) error {
	source, err := c.from.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0) // It may have become a pipe.
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := c.to.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode.Perm()|0o600)
	if err != nil {
		return err
	}
	written, err := io.Copy(target, io.LimitReader(source, c.room+1))
	c.room -= written
	if err == nil && c.room < 0 {
		err = fmt.Errorf("the workspace has over %d GiB of files that git does not ignore", maxPushBytes>>30)
	}
	return errors.Join(err, target.Close())
}
