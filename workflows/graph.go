package workflows

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/graphs/drivername"
	"github.com/belay/belay/internal/wire"
)

// A graph and its progress are in the store, and the AdvanceGraph activity decides
// which nodes to start. These drivers hold only the IDs of the nodes that are running.
var (
	graphDriver  = Driver{Name: drivername.Graph, Drive: driveGraph}
	planDriver   = Driver{Name: drivername.Plan, Drive: driveGraph}
	repeatDriver = Driver{Name: drivername.Repeat, Drive: driveRepeat}
)

const (
	// A run can continue as new only while no node is running. So when its history is
	// long, the loop drains: it starts no new nodes, and waits for the running ones.
	// It gives up after drainTimeout, so that one slow node does not hold up the rest.
	// Once the history has mustDrainEvents events, it waits as long as it takes.
	drainTimeout    = 5 * time.Second
	mustDrainEvents = 20_000

	// A streaming planner writes its plan in pieces, called frames. An activity cannot
	// wake its workflow, so the loop polls for new frames. Each poll adds to the
	// history, and the run cannot continue as new until the planner has finished. The
	// pause between polls therefore doubles up to steadyFramePause, and then grows by
	// a tenth after each poll that starts no node. A planner that stalls for a week
	// causes about 110 polls, and a frame is delayed by about a tenth of the stall
	// before it.
	firstFramePause  = 100 * time.Millisecond
	steadyFramePause = 2 * time.Second

	// growingFramePause is the GetVersion ID of the change that lets the pause grow
	// beyond steadyFramePause.
	growingFramePause = "growing-frame-pause"
)

// graphLoop runs a graph. It asks which nodes to start, starts them, waits for
// something to change, and asks again.
type graphLoop struct {
	run *Run
	// cancels holds the cancel function of each running node.
	cancels map[string]workflow.CancelFunc
	// ended lists the nodes that have ended since the last call to advance.
	ended []string
	// plannerDone wakes the loop when the planner finishes.
	plannerDone bool
	// err, if set, ends the run.
	err error
	// framePause is the time until the next poll. It is zero unless a plan is
	// streaming.
	framePause time.Duration

	// progressed is true if a node has started since the last checkpoint.
	progressed bool
	// drainUntil is when the current drain gives up. It is zero if there is no such
	// time.
	drainUntil time.Time
	// drainAfter is the length of history at which to try again, after a drain gave
	// up.
	drainAfter int
}

func driveGraph(run *Run) (Text, error) {
	g := &graphLoop{run: run, cancels: map[string]workflow.CancelFunc{}}
	opened, err := runStep[wire.Opened](run.ctx, run.exec, wire.OpenGraph, "", struct{}{})
	if err != nil {
		return Text{}, err
	}
	if opened.Planning {
		g.startPlanner(opened.Streaming)
	}
	for {
		if err := g.maybeContinueAsNew(); err != nil {
			return Text{}, err
		}
		done, err := g.advance()
		if err != nil {
			return Text{}, err
		}
		if done {
			return g.close()
		}
		if err := g.awaitChange(); err != nil {
			return Text{}, err
		}
	}
}

// advance reports the nodes that have ended, and then cancels and starts the nodes
// that the activity names.
func (g *graphLoop) advance() (done bool, err error) {
	in := wire.Advance{Ended: g.ended, Hold: g.draining()}
	g.ended, g.plannerDone = nil, false
	delete(g.run.exec.wakeUps, wire.Revised)
	next, err := runStep[wire.NextNodes](g.run.ctx, g.run.exec, wire.AdvanceGraph, "", in)
	for _, id := range next.Cancel {
		if cancel := g.cancels[id]; cancel != nil {
			cancel()
		}
	}
	for _, id := range next.Start {
		g.start(id)
	}
	return next.Done, err
}

func (g *graphLoop) start(id string) {
	ctx, cancel := workflow.WithCancel(g.run.ctx)
	g.cancels[id], g.progressed = cancel, true
	g.framePause = min(g.framePause, firstFramePause)
	(&Run{ctx: ctx, exec: g.run.exec, started: g.run.started}).Go(func(node *Run) error {
		// A node that fails returns a status. An error means that the whole run must end.
		if _, err := runStep[harness.NodeStatus](node.ctx, node.exec, wire.RunNode, id, id); err != nil && ctx.Err() == nil {
			g.err = err
		}
		cancel()
		delete(g.cancels, id)
		g.ended = append(g.ended, id)
		return nil
	})
}

func (g *graphLoop) startPlanner(streaming bool) {
	if streaming {
		g.framePause = firstFramePause
	}
	g.run.Go(func(planner *Run) (err error) {
		for attempt, again := 1, true; again && err == nil; attempt++ {
			again, err = runStep[bool](planner.ctx, planner.exec, wire.WritePlan, "", attempt)
		}
		g.plannerDone, g.framePause = true, 0
		if err != nil {
			g.err = err
		}
		return nil
	})
}

// awaitChange waits until a node ends, the plan changes, a drain gives up, or it is
// time to poll for frames.
func (g *graphLoop) awaitChange() error {
	timeout := g.framePause
	if g.framePause < steadyFramePause {
		g.framePause = min(2*g.framePause, steadyFramePause)
	}
	if !g.drainUntil.IsZero() {
		timeout = max(g.drainUntil.Sub(workflow.Now(g.run.ctx)), time.Millisecond)
	}
	woken, err := await(g.run.ctx, timeout, "pause before the graph advances", func() bool {
		return len(g.ended) > 0 || g.run.exec.working == 0 || g.plannerDone || g.run.exec.wakeUps[wire.Revised] || g.err != nil
	})
	if err != nil {
		return err
	}
	if !woken && timeout >= steadyFramePause && g.framePause > 0 && workflow.GetVersion(g.run.ctx, growingFramePause, workflow.DefaultVersion, 1) == 1 {
		g.framePause += g.framePause / 10
	}
	return g.err
}

// draining reports whether to hold back new nodes, so that the run can continue as
// new.
func (g *graphLoop) draining() bool {
	length, now := workflow.GetInfo(g.run.ctx).GetCurrentHistoryLength(), workflow.Now(g.run.ctx)
	switch {
	case !g.progressed || length < min(max(g.run.exec.state.Settings.MaxHistoryEvents, g.drainAfter), mustDrainEvents):
		return false
	case length >= mustDrainEvents:
		g.drainUntil = time.Time{}
	case g.drainUntil.IsZero():
		g.drainUntil = now.Add(drainTimeout)
	case !now.Before(g.drainUntil):
		g.drainUntil, g.drainAfter = time.Time{}, length+g.run.exec.state.Settings.MaxHistoryEvents
		return false
	}
	return true
}

// maybeContinueAsNew calls [Run.Checkpoint] if no node is running, and the store knows
// of every node that has ended.
func (g *graphLoop) maybeContinueAsNew() error {
	if !g.progressed || g.run.exec.working > 0 || len(g.ended) > 0 {
		return nil
	}
	g.progressed, g.drainUntil = false, time.Time{}
	return g.run.Checkpoint(nil)
}

func (g *graphLoop) close() (Text, error) {
	answer, err := runStep[wire.Text](g.run.ctx, g.run.exec, wire.CloseGraph, "", struct{}{})
	if err != nil {
		return Text(answer), err
	}
	return Text(answer), submitFinalAnswer(g.run, Text(answer))
}

// driveRepeat runs the passes of a repeat, one after another, until RunPass reports
// that no more are needed.
func driveRepeat(run *Run) (Text, error) {
	pass := 1
	if err := run.Restore(&pass); err != nil {
		return Text{}, err
	}
	for {
		if ran, err := runStep[bool](run.ctx, run.exec, wire.RunPass, "", pass); err != nil || !ran {
			return Text{}, err
		}
		pass++
		if err := run.Checkpoint(pass); err != nil {
			return Text{}, err
		}
	}
}
