package turn

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/belay/belay/activities/internal/finish"
	"github.com/belay/belay/activities/internal/runenv"
	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/activities/internal/transcript"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// StartAttempts stores one child for each attempt at the run's task. Each starts from the
// conversation that the run itself started from.
func StartAttempts(ctx context.Context, _ *runenv.Worker, a *step.Attempt, _ struct{}) ([]runid.Key, error) {
	spec, err := store.SpecRecord.Get(ctx, a.Store.Reader, a.Run.Key)
	if err != nil {
		return nil, err
	}
	child := spec.Inherited()
	child.Input, child.OwnWorktree = spec.Input, true
	base := store.Run{Key: a.Run.Base, Progress: store.Progress{Length: a.Run.BaseLength, Cut: a.Run.Cut, Round: a.Run.Round}}
	return step.Once(ctx, a, func(tx *store.RunTx) (children []runid.Key, _ error) {
		for n := range spec.Attempts {
			key, err := tx.CreateChildFrom(ctx, fmt.Sprint("attempt-", n+1), child, base)
			if err != nil {
				return nil, err
			}
			children = append(children, key)
		}
		return children, nil
	})
}

// CompareAttempts ranks the attempts, whose workflows have closed, and returns how the best ended.
func CompareAttempts(ctx context.Context, w *runenv.Worker, a *step.Attempt, children []runid.Key) (wire.Outcome, error) {
	return step.Once(ctx, a, func(tx *store.RunTx) (none wire.Outcome, _ error) {
		var attempts []harness.Attempt
		results := map[string]harness.Result{}
		for _, child := range children {
			result, err := finish.ChildResult(ctx, w, tx, child)
			if err != nil {
				return none, err
			}
			attempt, err := measure(ctx, tx.Reader, child, result)
			if err != nil {
				return none, err
			}
			attempts, results[attempt.RunID] = append(attempts, attempt), result
		}
		slices.SortStableFunc(attempts, compareAttempts)
		best := results[attempts[0].RunID]

		if err := store.AttemptsRecord.Put(ctx, tx.Tx, a.Run.Key, attempts); err != nil {
			return none, err
		}
		if err := store.OutputRecord.Put(ctx, tx.Tx, a.Run.Key, best.Output); err != nil {
			return none, err
		}
		if best.Text != "" {
			if _, err := transcript.AppendMessage(ctx, tx, model.NewMessage(model.Assistant, best.Text)); err != nil {
				return none, err
			}
		}
		outcome, err := a.SaveEnding(ctx, tx, step.EndingOf(best))
		if err != nil {
			return none, err
		}
		outcome.Text, err = a.SaveText(ctx, tx, "answer", best.Text)
		return *outcome, err
	})
}

// compareAttempts puts first the attempts that passed their checks, then those that changed
// something, then the smaller change, and then the lower cost.
func compareAttempts(a, b harness.Attempt) int {
	group := func(attempt harness.Attempt) (n int) {
		if attempt.Status != harness.Completed {
			n += 2
		}
		if attempt.Files == 0 {
			n++
		}
		return n
	}
	return cmp.Or(group(a)-group(b), a.Added+a.Removed-b.Added-b.Removed, a.Files-b.Files, cmp.Compare(a.Cost, b.Cost), a.Tokens-b.Tokens)
}

// measure adds up the replies that an attempt and its own subagents got.
func measure(ctx context.Context, r store.Reader, child runid.Key, result harness.Result) (harness.Attempt, error) {
	attempt := harness.Attempt{RunID: child.RunID(), Status: result.Status, Reason: result.Reason}
	if result.Changes != nil {
		attempt.Size = result.Changes.Size
	}
	replies, err := r.EventData(ctx, child, harness.ModelFinished)
	for _, data := range replies {
		var reply harness.ModelReply
		if err := json.Unmarshal(data, &reply); err != nil {
			return attempt, err
		}
		attempt.Tokens += reply.Usage.Total()
		attempt.Cost += reply.Cost
	}
	return attempt, err
}
