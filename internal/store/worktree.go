package store

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/belay/belay/internal/runid"
)

// WorktreeName returns the name of the worktree that a run works in, or "" if it has none.
func (s Spec) WorktreeName() string {
	if len(s.Worktrees) == 0 {
		return ""
	}
	return s.Worktrees[len(s.Worktrees)-1]
}

const maxWorktreeStem = 60

var notInBranchName = regexp.MustCompile(`[^A-Za-z0-9_]+`)

// nameWorktree gives a new run the name of its own worktree. A run that goes on with the
// conversation of another gets that run's, so that it finds the files as they were left.
func (tx *Tx) nameWorktree(ctx context.Context, n *NewRun, base Run) error {
	if !n.Spec.OwnWorktree {
		return nil
	}
	// The random part keeps the branch apart from that of another run with the same ID.
	stem := notInBranchName.ReplaceAllString(n.Key.RunID(), "-")
	name := strings.TrimSuffix(stem[:min(len(stem), maxWorktreeStem)], "-") + "-" + runid.New()[:4]
	if base.Key != "" && base.Key.Depth() == n.Key.Depth() && base.Workspace == n.Spec.Workspace {
		// The conversation of a run with several attempts goes on from the best of them.
		attempts, err := OrZero(AttemptsRecord.Get(ctx, tx.Reader, base.Key))
		if err != nil {
			return err
		}
		if len(attempts) > 0 {
			base.Key = runid.NewKey(base.Key.Tenant(), attempts[0].RunID)
		}
		earlier, err := SpecRecord.Get(ctx, tx.Reader, base.Key)
		if err != nil {
			return err
		}
		if earlier.OwnWorktree {
			name = earlier.WorktreeName()
		}
	}
	n.Spec.Worktrees = append(slices.Clip(n.Spec.Worktrees), name)
	return nil
}

// OpenRunsIn returns the keys of the unfinished runs that have a workspace, including children.
func (r Reader) OpenRunsIn(ctx context.Context, workspace string) ([]runid.Key, error) {
	return all(ctx, r, plainColumn[runid.Key], `SELECT key FROM runs WHERE finished_at = 0 AND workspace = $1`, workspace)
}
