package clone

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/belay/belay/internal/exec/git"
	"github.com/belay/belay/internal/files/remove"
)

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
	program.Env = append(program.Env, c.git().Env...)
	_, err = program.Output(ctx, "push", "--quiet", "--no-verify", "--no-follow-tags", "--", to.URL, commit+":refs/heads/"+c.Branch())
	return commit, explain(err)
}

// commit brings the branch in the private repository up to date with the workspace, and returns its tip.
func (c Clone) commit(ctx context.Context, message string) (string, error) {
	s, err := c.snapshot(ctx)
	if err != nil {
		return "", err
	}
	if len(s.nested) > 0 {
		return "", fmt.Errorf("%s is a git repository of its own, whose files would be left out: delete its .git, or have git ignore it", s.nested[0])
	}
	program := c.git().WithIdentity(ctx)
	switch before, err := program.Output(ctx, "rev-parse", s.tip+"^{tree}"); {
	case err != nil:
		return "", err
	case before == s.tree && !s.pushed:
		return "", ErrUnchanged
	case before == s.tree:
		return s.tip, nil
	}
	tip, err := program.Output(ctx, "commit-tree", "--no-gpg-sign", "-p", s.tip, "-m", message, s.tree)
	if err != nil {
		return "", err
	}
	_, err = program.Output(ctx, "update-ref", "refs/heads/"+c.Branch(), tip)
	return tip, err
}

// Diff returns how the branch would differ from the ref that was cloned, after a push now. It
// leaves out the new repositories in the workspace, and lists them.
func (c Clone) Diff(ctx context.Context, withPatch bool) (diff git.Diff, nested []string, err error) {
	unlock, err := c.lock(ctx)
	if err != nil {
		return diff, nil, err
	}
	defer unlock()
	s, err := c.snapshot(ctx)
	if err != nil {
		return diff, nil, err
	}
	diff, err = c.git().Diff(ctx, "HEAD", s.tree, git.DiffOptions{Patch: withPatch})
	return diff, s.nested, err
}

// git returns git for the private repository, with no credentials.
func (c Clone) git() git.Program {
	return git.Program{Dir: c.private(), Env: []string{"GIT_DIR=" + c.private(repositoryFolder)}}
}

// snapshot is the workspace's files, as a tree in the private repository.
type snapshot struct {
	tree string
	// tip is the commit of the last push or, unless pushed is set, the one that was cloned.
	tip    string
	pushed bool
	// nested lists the new repositories in the workspace, which the tree lacks.
	nested []string
}

func (c Clone) snapshot(ctx context.Context) (s snapshot, err error) {
	s.tip, err = c.git().Output(ctx, "rev-parse", "--quiet", "--verify", "refs/heads/"+c.Branch())
	s.pushed = err == nil
	if git.ExitedWith(err, 1) {
		s.tip, err = c.git().Output(ctx, "rev-parse", "HEAD^{commit}")
	}
	staging := c.private("staging")
	files := filepath.Join(staging, "files")
	if err := errors.Join(err, remove.All(staging), os.MkdirAll(files, 0o700)); err != nil {
		return s, err
	}
	defer remove.All(staging) //nolint:errcheck // The next snapshot, or the sweep, removes what is left.
	on := func(folder string) git.Program {
		return git.Program{Dir: folder, Env: append(c.git().Env, "GIT_WORK_TREE="+folder, "GIT_INDEX_FILE="+filepath.Join(staging, "index"))}
	}
	if _, err := on(files).Output(ctx, "read-tree", s.tip); err != nil {
		return s, err
	}
	listing, err := on(c.Workspace).Output(ctx, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
	if err != nil {
		return s, err
	}
	var names []string
	for _, name := range git.Fields(listing) {
		if folder, isRepository := strings.CutSuffix(name, "/"); isRepository {
			s.nested = append(s.nested, folder)
		} else {
			names = append(names, name)
		}
	}
	if err := copyFiles(ctx, c.Workspace, files, names); err != nil {
		return s, err
	}
	if _, err := on(files).Output(ctx, "add", "--all", "--force"); err != nil {
		return s, err
	}
	s.tree, err = on(files).Output(ctx, "write-tree")
	return s, err
}
