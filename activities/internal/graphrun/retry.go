package graphrun

import (
	"context"
	"errors"
	"fmt"

	"github.com/belay/belay/activities/internal/graphstate"
	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/graphs/schedule"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/text/plainjson"
)

// failure is the error of a try whose work has failed in a way that retry and allow_failure
// cover. Any other failure is the node's outcome at once.
type failure struct {
	graph.Result
	reason string
	// mayHaveApplied is set if the try may have had an effect, which another would repeat.
	mayHaveApplied bool
}

func (f *failure) Error() string { return f.Result.Error }

// outcome returns the outcome of a node that does not allow the failure. An enclosing node may.
func (f *failure) outcome() schedule.Outcome {
	outcome := failedNode(f.reason, f.Error())
	outcome.Gravity = schedule.Gravity{MayHaveApplied: f.mayHaveApplied}
	return outcome
}

func (n *nodeRun) timedOut() *failure {
	return &failure{reason: harness.FailTimeout, Result: graph.Result{Error: "it timed out after " + n.Timeout.String()}}
}

// tryUntilSettled waits for the node's current try, and begins the next if that one fails.
func (n *nodeRun) tryUntilSettled(ctx context.Context) (outcome schedule.Outcome, err error) {
	a := n.attempt
	for {
		// A wait that expired before the launch last changed says nothing about the present one.
		a.Expired = a.Expired && a.ID.Resume > n.launch.By.Resume
		stored := n.launch
		if !stored.NextTryAt.IsZero() {
			if err := n.waitUntil(stored.NextTryAt); err != nil {
				return outcome, err
			}
			n.launch = graphstate.Launch{By: a.ID, At: stored.At, Retries: stored.Retries + 1, RetriedAt: store.Now()}
			if err := n.start(ctx, stored); err != nil {
				return outcome, err
			}
			continue
		}

		outcome, err = n.awaitWork(ctx)
		failed, ok := errors.AsType[*failure](err)
		switch {
		case !ok:
			return outcome, err
		case failed.mayHaveApplied || n.Retry == nil || stored.Retries+1 >= n.Retry.Attempts:
			return n.acceptFailure(ctx, failed)
		}
		wait := n.Retry.WaitAfter(stored.Retries + 1)
		n.launch.By, n.launch.NextTryAt = a.ID, store.Now().Add(wait)
		err = n.storeLaunch(ctx, stored, func(tx *store.RunTx) error {
			return tx.Warn(ctx, fmt.Sprintf("try %d of %d at node %s failed, and the next comes in %v: %s",
				stored.Retries+1, n.Retry.Attempts, n.ID, wait, clip.Line(failed.Error(), 300)))
		})
		if err != nil {
			return outcome, err
		}
	}
}

// acceptFailure returns the outcome of a node that has failed for the last time.
func (n *nodeRun) acceptFailure(ctx context.Context, failed *failure) (schedule.Outcome, error) {
	switch {
	case !n.AllowFailure:
		return failed.outcome(), nil
	case n.ForEach != nil:
		return n.itemsSoFar(ctx)
	case n.Approval != nil:
		return completedNode(schedule.Patch(ctx, n.Node, n.seen, graph.Decision{Comment: failed.Error(), By: step.ByBelay}))
	case n.Kind() == "set":
		return completedNode(schedule.Patch(ctx, graph.Node{ID: n.ID}, nil, failed.Result))
	}
	return completedNode(schedule.Patch(ctx, n.Node, n.seen, failed.Result))
}

// itemsSoFar completes a for_each that has failed, with an entry for each item as far as it got.
func (n *nodeRun) itemsSoFar(ctx context.Context) (outcome schedule.Outcome, _ error) {
	a := n.attempt
	child, err := a.Store.Run(ctx, a.Run.Key.Child(n.childName()))
	if err != nil {
		return outcome, err
	}
	s, err := graphstate.LoadFinished(ctx, a.Store.Reader, child)
	if err != nil {
		return outcome, err
	}
	results, err := s.Progress.ItemResults()
	return completedNode(graph.State{n.ID: results}, err)
}

// completedWith is [completedNode] for a node that has no result of its own. If such a node may
// fail, it also writes under its ID that it has not.
func (n *nodeRun) completedWith(patch graph.State, err error) (schedule.Outcome, error) {
	if _, written := patch[n.ID]; err != nil || written || !n.AllowFailure {
		return completedNode(patch, err)
	}
	result, err := plainjson.Marshal(graph.Result{OK: true})
	return completedNode(patch.With(graph.State{n.ID: result}), err)
}
