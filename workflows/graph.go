package workflows

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/graphs/drivername"
	"github.com/belay/belay/internal/wire"
)

// The store knows a graph and its state, and says which nodes to start. These
// drivers hold only the IDs of the nodes that are running.
var (
	graphDriver  = Driver{Name: drivername.Graph, Drive: driveGraph}
	planDriver   = Driver{Name: drivername.Plan, Drive: driveGraph}
	repeatDriver = Driver{Name: drivername.Repeat, Drive: driveRepeat}
)

const (
	// A run can continue as new only while no node is running. When its history
	// is long it starts no more of them for up to drainPatience, and from
	// mustDrainEvents on for as long as that takes.
	drainPatience   = 5 * time.Second
	mustDrainEvents = 20_000

	// An activity cannot wake its workflow, so the workflow polls for the frames of
	// a streaming plan. Each poll adds to a history that cannot be shed until the
	// planner has finished. The pause therefore doubles up to steadyFramePause, and
	// then grows by a tenth with each poll that starts nothing. A week of silence
	// costs about 110 polls, and a frame waits for about a tenth of the silence
	// before it.
	firstFramePause  = 100 * time.Millisecond
	steadyFramePause = 2 * time.Second

	// growingFramePause is the change that let the pause grow beyond steadyFramePause.
	growingFramePause = "growing-frame-pause"
)

// crew is the work of a graph that is under way.
type crew struct {
	*Run
	cancels map[string]workflow.CancelFunc
	// ended holds the nodes whose ends the store has still to be told of.
	ended []string
	// nudged is set when the planner has finished, and err when the run must.
	nudged bool
	err    error
	// framePause is zero unless a plan is streaming.
	framePause time.Duration

	// progressed says that a node has started since the run continued as new.
	progressed bool
	drainUntil time.Time
	drainAfter int
}

func driveGraph(run *Run) (Text, error) {
	c := &crew{Run: run, cancels: map[string]workflow.CancelFunc{}}
	opened, err := perform[wire.Opened](run, wire.OpenGraph, "", struct{}{})
	if err != nil {
		return Text{}, err
	}
	if opened.Planning {
		c.startPlanner(opened.Streaming)
	}
	for {
		if err := c.shedHistory(); err != nil {
			return Text{}, err
		}
		done, err := c.advance()
		if err == nil && !done {
			err = c.awaitNews()
		}
		if err != nil {
			return Text{}, err
		}
		if done {
			return c.close()
		}
	}
}

func (c *crew) advance() (done bool, err error) {
	in := wire.Advance{Ended: c.ended, Hold: c.draining()}
	c.ended, c.nudged = nil, false
	delete(c.inbox.settled, wire.Revised)
	moves, err := perform[wire.NextNodes](c.Run, wire.AdvanceGraph, "", in)
	for _, id := range moves.Cancel {
		if cancel := c.cancels[id]; cancel != nil {
			cancel()
		}
	}
	for _, id := range moves.Start {
		c.start(id)
	}
	return moves.Done, err
}

func (c *crew) start(id string) {
	ctx, cancel := workflow.WithCancel(c.ctx)
	c.cancels[id], c.progressed = cancel, true
	c.framePause = min(c.framePause, firstFramePause)
	(&Run{ctx: ctx, execution: c.execution, started: c.started}).Go(func(node *Run) error {
		// A node's failure is its outcome. An error here is the whole run's.
		if _, err := perform[harness.NodeStatus](node, wire.RunNode, id, id); err != nil && ctx.Err() == nil {
			c.err = err
		}
		cancel()
		delete(c.cancels, id)
		c.ended = append(c.ended, id)
		return nil
	})
}

func (c *crew) startPlanner(streaming bool) {
	if streaming {
		c.framePause = firstFramePause
	}
	c.Go(func(planner *Run) (err error) {
		for attempt, again := 1, true; again && err == nil; attempt++ {
			again, err = perform[bool](planner, wire.WritePlan, "", attempt)
		}
		if c.nudged, c.framePause = true, 0; err != nil {
			c.err = err
		}
		return nil
	})
}

// awaitNews waits until there is reason to advance.
func (c *crew) awaitNews() error {
	timeout := c.framePause
	if c.framePause < steadyFramePause {
		c.framePause = min(2*c.framePause, steadyFramePause)
	}
	if !c.drainUntil.IsZero() {
		timeout = max(c.drainUntil.Sub(workflow.Now(c.ctx)), time.Millisecond)
	}
	woken, err := c.await(timeout, "pause before the graph advances", func() bool {
		return len(c.ended) > 0 || c.working == 0 || c.nudged || c.inbox.settled[wire.Revised] || c.err != nil
	})
	if err != nil {
		return err
	}
	if !woken && timeout >= steadyFramePause && c.framePause > 0 && workflow.GetVersion(c.ctx, growingFramePause, workflow.DefaultVersion, 1) == 1 {
		c.framePause += c.framePause / 10
	}
	return c.err
}

// draining reports whether to hold back new nodes, for the sake of shedHistory.
func (c *crew) draining() bool {
	length, now := workflow.GetInfo(c.ctx).GetCurrentHistoryLength(), workflow.Now(c.ctx)
	switch {
	case !c.progressed || length < min(max(c.plan.MaxHistoryEvents, c.drainAfter), mustDrainEvents):
		return false
	case length >= mustDrainEvents:
		c.drainUntil = time.Time{}
	case c.drainUntil.IsZero():
		c.drainUntil = now.Add(drainPatience)
	case !now.Before(c.drainUntil):
		c.drainUntil, c.drainAfter = time.Time{}, length+c.plan.MaxHistoryEvents
		return false
	}
	return true
}

// shedHistory continues as new if that is due and the store knows all there is.
func (c *crew) shedHistory() error {
	if !c.progressed || c.working > 0 || len(c.ended) > 0 {
		return nil
	}
	c.progressed, c.drainUntil = false, time.Time{}
	return c.Checkpoint(nil)
}

func (c *crew) close() (Text, error) {
	answer, err := perform[wire.Text](c.Run, wire.CloseGraph, "", struct{}{})
	if err != nil {
		return Text(answer), err
	}
	return Text(answer), c.standBy(Text(answer))
}

// standBy offers an answer that the driver has no way to revise.
func (r *Run) standBy(answer Text) error {
	more, err := r.EndTurn(answer)
	if more {
		return Stop(harness.ReasonNotAccepted, "the answer was not accepted, and the "+r.driver.Name+" driver makes no revisions")
	}
	return err
}

func driveRepeat(run *Run) (Text, error) {
	pass := 1
	if err := run.Restore(&pass); err != nil {
		return Text{}, err
	}
	for {
		if ran, err := perform[bool](run, wire.RunPass, "", pass); err != nil || !ran {
			return Text{}, err
		}
		pass++
		if err := run.Checkpoint(pass); err != nil {
			return Text{}, err
		}
	}
}
