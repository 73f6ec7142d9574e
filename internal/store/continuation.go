package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/belay/belay/internal/runid"
)

// ContinuedRecord holds the key of the run that continues a graph, a plan or a team.
const ContinuedRecord Record[runid.Key] = "continued"

// ContinuedError means that a run has a continuation already. A second one would know nothing
// of what the first has done, and would repeat it.
type ContinuedError struct{ Run, As runid.Key }

func (e *ContinuedError) Error() string {
	return fmt.Sprintf("run %s has already been continued as %s: go on with that run", e.Run.RunID(), e.As.RunID())
}

// markContinued makes n the one continuation of the run that it continues.
func (s *Store) markContinued(ctx context.Context, tx *Tx, n NewRun) error {
	earlier := n.Spec.Continues
	return s.updateRun(ctx, tx, earlier, func(*RunTx) error {
		switch next, err := ContinuedRecord.Get(ctx, tx.Reader, earlier); {
		case err == nil:
			return &ContinuedError{Run: earlier, As: next}
		case !errors.Is(err, ErrNotFound):
			return err
		}
		return ContinuedRecord.Put(ctx, tx, earlier, n.Key)
	})
}

// Children returns the keys of all of a run's children.
func (r Reader) Children(ctx context.Context, parent runid.Key) ([]runid.Key, error) {
	return all(ctx, r, plainColumn[runid.Key], `SELECT key FROM runs WHERE root_key = $1 AND parent_key = $2`, parent.Root(), parent)
}

// StepsWith returns, in order, the numbers of a run's steps that have a certain record. pattern
// is the record's name, with % in place of the number.
func (r Reader) StepsWith(ctx context.Context, key runid.Key, pattern string) ([]int, error) {
	names, err := all(ctx, r, plainColumn[string], `SELECT name FROM records WHERE run_key = $1 AND name LIKE $2`, key, pattern)
	prefix, suffix, _ := strings.Cut(pattern, "%")
	var steps []int
	for _, name := range names {
		if step, err := strconv.Atoi(strings.TrimSuffix(strings.TrimPrefix(name, prefix), suffix)); err == nil {
			steps = append(steps, step)
		}
	}
	slices.Sort(steps)
	return steps, err
}
