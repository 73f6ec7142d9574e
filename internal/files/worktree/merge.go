package worktree

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/belay/belay/internal/exec/git"
	"github.com/belay/belay/internal/text/clip"
)

// ErrGone means that neither the worktree nor its branch exists.
var ErrGone = errors.New("the worktree and its branch are gone")

// Commit commits whatever is uncommitted in the worktree, and brings its branch up to date.
// It does nothing if the worktree does not exist.
func (w Worktree) Commit(ctx context.Context, message string) error {
	unlock, err := w.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	r, found := w.open()
	if !found {
		return nil
	}
	program := r.Program().WithIdentity(ctx)
	if unmerged, err := program.Output(ctx, "ls-files", "--unmerged"); err != nil {
		return err
	} else if unmerged != "" {
		return fmt.Errorf("the worktree %s has conflicts that are not resolved: resolve them there, and commit", w.Top())
	}
	nested, err := addAll(ctx, program)
	if err != nil {
		return err
	}
	_, err = program.Output(ctx, "diff", "--cached", "--quiet", "--no-ext-diff")
	if git.ExitedWith(err, 1) {
		_, err = program.Output(ctx, "commit", "--quiet", "--no-gpg-sign", "--cleanup=whitespace", "--message", message)
	}
	if err == nil && len(nested) > 0 {
		return w.nestedError(nested[0])
	}
	if err != nil || r.Branch(ctx) == Branch(w.Name) {
		return err
	}
	// The agent has checked out something else, and its work is there.
	if _, err := program.Output(ctx, "merge-base", "--is-ancestor", "refs/heads/"+Branch(w.Name), "HEAD"); err != nil {
		return fmt.Errorf("the worktree %s has left the branch %s: check that branch out there", w.Top(), Branch(w.Name))
	}
	_, err = program.Output(ctx, "update-ref", "refs/heads/"+Branch(w.Name), "HEAD")
	return err
}

// addAll stages every change, and returns the new repositories that it has left out. Git would
// record only a commit's ID for each, and none of its files.
func addAll(ctx context.Context, program git.Program) (nested []string, err error) {
	untracked, err := program.Output(ctx, "ls-files", "-z", "--others", "--exclude-standard")
	if err != nil {
		return nil, err
	}
	args := []string{"add", "--all", "--", "."}
	for _, name := range git.Fields(untracked) {
		if folder, isRepository := strings.CutSuffix(name, "/"); isRepository {
			nested, args = append(nested, folder), append(args, ":(exclude,literal)"+folder)
		}
	}
	_, err = program.Output(ctx, args...)
	return nested, err
}

func (w Worktree) nestedError(folder string) error {
	return fmt.Errorf("%s is a git repository of its own, and would be lost with the worktree: move it away, or delete its .git to keep its files",
		filepath.Join(w.Top(), folder))
}

// Diff returns what merging the worktree would bring in, including what is not committed yet.
// Its paths are relative to the top of the repository.
func (w Worktree) Diff(ctx context.Context, withPatch bool) (diff git.Diff, err error) {
	r, found := w.open()
	source, err := w.source()
	if err != nil || !found {
		return diff, cmp.Or(err, ErrGone)
	}
	head, err := resolve(ctx, source, "HEAD")
	if err != nil {
		return diff, err
	}
	program := r.Program()
	base, err := program.Output(ctx, "merge-base", head, "HEAD")
	if err != nil {
		return diff, err
	}
	// The changes are staged in a copy of the index, because the agent may still be using it.
	temp, err := os.MkdirTemp(w.Storage, ".index")
	if err != nil {
		return diff, err
	}
	defer os.RemoveAll(temp)
	// Git never writes into an index, but replaces it. So a link is as good as a copy.
	index := filepath.Join(temp, "index")
	program.Env = append(program.Env, "GIT_INDEX_FILE="+index)
	if os.Link(filepath.Join(r.Dir, "index"), index) != nil {
		if _, err := program.Output(ctx, "read-tree", "HEAD"); err != nil {
			return diff, err
		}
	}
	if _, err := addAll(ctx, program); err != nil {
		return diff, err
	}
	tree, err := program.Output(ctx, "write-tree")
	if err != nil {
		return diff, err
	}
	return program.Diff(ctx, base, tree, git.DiffOptions{Patch: withPatch})
}

// Merged is the outcome of [Worktree.Merge].
type Merged struct {
	// Into is the source's branch, or its commit if it has none.
	Into string
	// Paths lists the files that the merge changed, relative to the top of the repository.
	Paths []string
	// Conflicts, if there are any, means that nothing was merged.
	Conflicts []string
}

// Merge merges the worktree's branch into whatever the source has checked out.
//
// The merge is worked out in git's object store, and the source is then only moved forward to
// the result. So the source is never left half merged, or with conflict markers.
func (w Worktree) Merge(ctx context.Context, message string) (m Merged, err error) {
	unlock, err := w.lock(ctx)
	if err != nil {
		return m, err
	}
	defer unlock()
	source, err := w.source()
	if err != nil {
		return m, err
	}
	tip, err := w.tip(ctx, source)
	if git.ExitedWith(err, 1) {
		return m, ErrGone
	} else if err != nil {
		return m, err
	}
	head, err := resolve(ctx, source, "HEAD")
	if err != nil {
		return m, err
	}
	if m.Into = source.Branch(ctx); m.Into == "" {
		m.Into = head
	}

	program := source.Program().WithIdentity(ctx)
	result, conflicts, err := mergeCommit(ctx, program, head, tip, message)
	if m.Conflicts = conflicts; err != nil || len(conflicts) > 0 {
		return m, err
	}
	changed, err := program.Output(ctx, "diff-tree", "-r", "-z", "--name-only", "--no-renames", head, result)
	if err != nil {
		return m, err
	}
	m.Paths = slices.Sorted(slices.Values(git.Fields(changed)))
	if err := w.checkNothingIsLost(ctx, source, m.Paths); err != nil {
		return m, err
	}
	_, err = program.Output(ctx, "merge", "--quiet", "--ff-only", "--no-squash", "--no-autostash", "--no-overwrite-ignore", result)
	if err != nil {
		return m, fmt.Errorf("nothing was merged: %w", err)
	}
	return m, nil
}

// checkNothingIsLost checks the paths that a merge is about to change, which are in order.
func (w Worktree) checkNothingIsLost(ctx context.Context, source git.Repository, paths []string) error {
	for _, name := range paths {
		if exists(filepath.Join(w.Top(), name, ".git")) {
			return w.nestedError(name)
		}
	}
	inTheWay := slices.DeleteFunc(uncommitted(ctx, source), func(name string) bool {
		_, merged := slices.BinarySearch(paths, name)
		return !merged
	})
	if len(inTheWay) > 0 {
		return fmt.Errorf("nothing was merged: commit or stash your own changes to %s first", clip.Line(strings.Join(inTheWay, ", "), 500))
	}
	return nil
}

// mergeCommit returns a commit that has both head and tip in its history.
func mergeCommit(ctx context.Context, program git.Program, head, tip, message string) (commit string, conflicts []string, err error) {
	switch base, err := program.Output(ctx, "merge-base", head, tip); {
	case err != nil:
		return "", nil, fmt.Errorf("the two branches have no history in common: %w", err)
	case base == head:
		return tip, nil, nil
	case base == tip:
		return head, nil, nil
	}
	output, err := program.Output(ctx, "merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", head, tip)
	fields := git.Fields(output)
	if git.ExitedWith(err, 1) && len(fields) > 1 {
		return "", slices.Compact(fields[1:]), nil
	} else if err != nil {
		return "", nil, fmt.Errorf("both branches have new commits, and merging them needs git 2.38 or later: %w", err)
	}
	commit, err = program.Output(ctx, "commit-tree", "--no-gpg-sign", "-p", head, "-p", tip, "-m", message, strings.TrimSpace(fields[0]))
	return commit, nil, err
}
