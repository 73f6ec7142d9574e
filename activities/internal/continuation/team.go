package continuation

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"

	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/store"
)

// A team keeps its progress in its workflow, and so starts again from its first step. It comes
// to the point where it stopped, because its leader's replies are repeated from the store and its
// members' answers are kept by [CreateAgent].

// RecallLeader returns what a team's leader replied at this point in an earlier run, or
// [store.ErrNotFound] if the leader has to be asked. earlier is the run's [store.Spec.Continues].
func RecallLeader(ctx context.Context, a *step.Attempt, earlier runid.Key) (string, error) {
	l, err := Of(ctx, a.Store.Reader, a.Run.Key, earlier)
	if err != nil || len(l.runs) == 0 {
		return "", orNotFound(err)
	}
	own, err := a.Store.StepsWith(ctx, a.Run.Key, replyRecord("%"))
	if err != nil {
		return "", err
	}
	current, _ := strconv.Atoi(a.Step)
	position, _ := slices.BinarySearch(own, current)
	return newest(l, func(run store.Run) (string, error) {
		replies, err := repliesActedOn(ctx, l.reader, run)
		if err != nil || position >= len(replies) {
			return "", orNotFound(err)
		}
		return store.Record[string](replyRecord(strconv.Itoa(replies[position]))).Get(ctx, l.reader, run.Key)
	})
}

func orNotFound(err error) error {
	if err == nil {
		return store.ErrNotFound
	}
	return err
}

func replyRecord(stepName string) string { return step.TextName(stepName, step.ReplyText) }

// repliesActedOn returns the steps at which the leader replied, up to the last start of a member.
// The later replies led to no work, and may be why the team failed.
func repliesActedOn(ctx context.Context, r store.Reader, run store.Run) ([]int, error) {
	replies, err := r.StepsWith(ctx, run.Key, replyRecord("%"))
	if err != nil {
		return nil, err
	}
	steps, err := r.StepsWith(ctx, run.Key, step.ResultName("%"))
	if err != nil {
		return nil, err
	}
	for _, number := range slices.Backward(steps) {
		result, err := store.Record[json.RawMessage](step.ResultName(strconv.Itoa(number))).Get(ctx, r, run.Key)
		if err != nil {
			return nil, err
		}
		// The step that starts a member has the member's key as its result.
		var child runid.Key
		if json.Unmarshal(result, &child) == nil && child.Parent() == run.Key {
			count, _ := slices.BinarySearch(replies, number)
			return replies[:count], nil
		}
	}
	return nil, nil
}

// memberRuns returns the names of the child runs that the team has had.
func (l Lineage) memberRuns(ctx context.Context) ([]string, error) {
	var names []string
	for _, run := range l.runs {
		children, err := l.reader.Children(ctx, run.Key)
		if err != nil {
			return nil, err
		}
		for _, child := range children {
			names = append(names, path.Base(string(child)))
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// checkSameTeam refuses options with which the leader's earlier replies would not lead to the
// same work.
func (l Lineage) checkSameTeam(ctx context.Context, options json.RawMessage) error {
	started, err := l.memberRuns(ctx)
	if err != nil || len(started) == 0 {
		return err
	}
	// Begin is a run's first step.
	stored, err := store.Record[string](step.TextName("1", step.OptionsText)).Get(ctx, l.reader, l.runs[0].Key)
	if err != nil {
		return err
	}
	var before, after graph.Team
	if err := errors.Join(json.Unmarshal([]byte(stored), &before), json.Unmarshal(options, &after)); err != nil {
		return &Refusal{fmt.Errorf("the team's driver.options: %w", err)}
	}
	if before.Mode != after.Mode {
		return &Refusal{fmt.Errorf("the team has begun its work in the mode %s, which cannot change", before.Mode)}
	}
	for _, member := range before.Members {
		if !slices.ContainsFunc(after.Members, func(m graph.Member) bool { return m.Name == member.Name }) {
			return &Refusal{fmt.Errorf("the team has begun its work, so its member %s cannot be removed", member.Name)}
		}
	}
	return nil
}
