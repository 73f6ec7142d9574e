package continuation

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strconv"

	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/graphs/drivername"
	"github.com/belay/belay/internal/graphs/schedule"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
)

// Refusal says why a run cannot be continued in the way that was asked.
type Refusal struct{ error }

// Check finds out whether a finished root run can be continued with the graph next or, if that
// is nil, as it was. If not, the error is a [*Refusal]. Check also returns a request for each
// unknown effect that a person must resolve first.
func Check(ctx context.Context, r store.Reader, root runid.Key, next *graph.Graph) ([]harness.Request, error) {
	l, err := Of(ctx, r, root, root)
	if err != nil {
		return nil, err
	}
	var work *graph.Node
	if next != nil {
		work = &graph.Node{Graph: next}
	}
	var c checker
	err = c.checkRun(ctx, l, "", work)
	return c.unresolved, err
}

// CheckGraph is the part of [Check] that a worker repeats, because a client cannot see the graph
// of a harness. work is a graph that the run is about to open.
func (l Lineage) CheckGraph(ctx context.Context, work graph.Node) error {
	return new(checker).checkRun(ctx, l, "", &work)
}

// CheckDriver returns a [*Refusal] if a run with this driver would not take over the finished
// work of the lineage.
func (l Lineage) CheckDriver(ctx context.Context, driver harness.Driver) error {
	if len(l.runs) == 0 {
		return nil
	}
	earlier, err := l.driver(ctx)
	switch {
	case err != nil:
		return err
	case earlier != driver.Name:
		err := new(checker).checkRun(ctx, l, "", new(graph.Node))
		if refusal, ok := errors.AsType[*Refusal](err); ok {
			return &Refusal{fmt.Errorf("the harness no longer has the driver %q: %w", earlier, refusal.error)}
		}
		return err
	case earlier == drivername.Team:
		return l.checkSameTeam(ctx, driver.Options)
	case isAgent(earlier), earlier == drivername.Graph, earlier == drivername.Plan, earlier == drivername.Repeat:
		return nil
	}
	return cannotContinue(l, earlier)
}

// isAgent reports whether a driver is the agent loop, whose conversation holds all its progress.
func isAgent(driver string) bool { return driver == "" || driver == wire.AgentDriver }

func cannotContinue(l Lineage, driver string) error {
	return &Refusal{fmt.Errorf("run %s has the driver %q, which would start again and repeat its effects", l.runs[0].Key.RunID(), driver)}
}

// checker walks the unfinished parts of an earlier tree.
type checker struct {
	// changedKeys are the keys to which the new graph gives another initial value.
	changedKeys []string
	unresolved  []harness.Request
}

// checkRun checks the earlier runs at the path at. next is the node that now stands for their
// work. It is nil if the work is as it was, and the zero node if nothing takes it over.
func (c *checker) checkRun(ctx context.Context, l Lineage, at string, next *graph.Node) error {
	if len(l.runs) == 0 {
		return nil
	}
	driver, err := l.driver(ctx)
	switch {
	case err != nil:
		return err
	case driver == drivername.Graph, driver == drivername.Plan:
		return c.checkGraph(ctx, l, at, next)
	case driver == drivername.Repeat:
		return c.checkRepeat(ctx, l, at, next)
	case driver == drivername.Team:
		return c.checkTeam(ctx, l, at, next)
	case isAgent(driver), next != nil, l.runs[0].Status == harness.Completed:
		return nil
	}
	return cannotContinue(l, driver)
}

func (c *checker) checkChild(ctx context.Context, l Lineage, at, name string, next *graph.Node) error {
	child, err := l.child(ctx, name)
	if err != nil {
		return err
	}
	return c.checkRun(ctx, child, path.Join(at, name), next)
}

func (c *checker) checkGraph(ctx context.Context, l Lineage, at string, next *graph.Node) error {
	earlier, err := l.Graph(ctx)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	work := earlier.Node
	switch {
	case next == nil && work.Plan != nil:
		work = graph.Node{Graph: &earlier.PlanGraph}
	case next == nil:
	case next.Repeat != nil || work.Plan != nil:
		work = graph.Node{}
	default:
		work = *next
		if body, _ := work.Body(); at == "" {
			c.changedKeys = changedKeys(earlier.Values, body.State)
		}
	}
	progress, err := schedule.BeginWithin(work, len(earlier.Items))
	if err != nil {
		return err
	}
	kept, err := earlier.Progress.Kept(progress, c.changedKeys)
	if change, ok := errors.AsType[*schedule.ChangeError](err); ok {
		return refuseChange(path.Join(at, change.Node), change.Change)
	}
	progress.Replay(kept)

	for _, report := range earlier.Progress.Reports() {
		before, _ := earlier.Progress.Node(report.ID)
		after, status := progress.Node(report.ID)
		if status != "" && status != harness.NodePending {
			continue // The node is kept, or the kept nodes show that it will not run.
		}
		if work.ForEach != nil && status != "" {
			after = schedule.ItemWork(*work.ForEach, report.ID)
		}
		call, err := store.OrZero(l.Call(ctx, report.ID))
		if err != nil {
			return err
		}
		if call.Unresolved() {
			c.unresolved = append(c.unresolved, call.request())
		}
		inner := &after
		if next == nil || sameAssignment(before, after) {
			inner = nil
		}
		if err := c.checkChild(ctx, l, at, report.ID, inner); err != nil {
			return err
		}
	}
	return nil
}

// sameAssignment reports whether two nodes leave their work to the same harness or to a planner
// with the same goal. The nodes of that work are not written in the graph, so it cannot change them.
func sameAssignment(a, b graph.Node) bool {
	return a.Agent != nil && b.Agent != nil && a.Agent.Harness == b.Agent.Harness ||
		a.Plan != nil && b.Plan != nil && a.Plan.Goal == b.Plan.Goal
}

// checkRepeat checks the pass that was interrupted. The finished passes are kept whole, so a
// correction applies only from this pass on.
func (c *checker) checkRepeat(ctx context.Context, l Lineage, at string, next *graph.Node) error {
	pass := 1
	for ; ; pass++ {
		if finished, err := l.hasPass(ctx, pass); err != nil {
			return err
		} else if !finished {
			break
		}
	}
	switch {
	case next == nil:
	case next.Repeat == nil && pass > 1:
		return refuseChange(path.Join(at, "1"), "removes it")
	case next.Repeat == nil:
		next = new(graph.Node)
	case next.Repeat.Build != "":
		next = nil // Only a worker can build the pass.
	default:
		next = &graph.Node{Graph: new(graph.Graph(next.Repeat.Pass))}
	}
	return c.checkChild(ctx, l, at, strconv.Itoa(pass), next)
}

func (c *checker) checkTeam(ctx context.Context, l Lineage, at string, next *graph.Node) error {
	names, err := l.memberRuns(ctx)
	if err != nil {
		return err
	}
	for _, name := range names {
		if next != nil {
			return &Refusal{fmt.Errorf("the team's member %s has begun its work, and nothing would take that work over", path.Join(at, name))}
		}
		if err := c.checkChild(ctx, l, at, name, nil); err != nil {
			return err
		}
	}
	return nil
}

func refuseChange(node, change string) error {
	return &Refusal{&schedule.ChangeError{Node: node, Change: change}}
}
