package worktree

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/belay/belay/internal/exec/git"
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
	program := asCommitter(ctx, r)
	if unmerged, err := program.Output(ctx, "ls-files", "--unmerged"); err != nil {
		return err
	} else if unmerged != "" {
		return fmt.Errorf("the worktree %s has conflicts that are not resolved: resolve them there, and commit", w.Top())
	}
	if _, err := program.Output(ctx, "add", "--all"); err != nil {
		return err
	}
	_, err = program.Output(ctx, "diff", "--cached", "--quiet", "--no-ext-diff")
	if git.ExitedWith(err, 1) {
		_, err = program.Output(ctx, "commit", "--quiet", "--no-gpg-sign", "--cleanup=whitespace", "--message", message)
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

// asCommitter returns git with the user's identity or, if git knows none, with Belay's.
func asCommitter(ctx context.Context, r git.Repository) git.Program {
	program := r.Program()
	for _, role := range []string{"AUTHOR", "COMMITTER"} {
		if _, err := program.Output(ctx, "var", "GIT_"+role+"_IDENT"); err != nil {
			program.Env = append(program.Env, "GIT_"+role+"_NAME=Belay", "GIT_"+role+"_EMAIL=belay@localhost")
		}
	}
	return program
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

	program := asCommitter(ctx, source)
	result, conflicts, err := mergeCommit(ctx, program, head, tip, message)
	if m.Conflicts = conflicts; err != nil || len(conflicts) > 0 {
		return m, err
	}
	changed, err := program.Output(ctx, "diff-tree", "-r", "-z", "--name-only", "--no-renames", head, result)
	if err != nil {
		return m, err
	}
	m.Paths = git.Fields(changed)
	_, err = program.Output(ctx, "merge", "--quiet", "--ff-only", "--no-squash", "--no-autostash", "--no-overwrite-ignore", result)
	if err != nil {
		return m, fmt.Errorf("nothing was merged: %w", err)
	}
	return m, nil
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
