package workflows

import "go.temporal.io/sdk/workflow"

// group is the work that one function started with Go.
type group struct {
	running int
	err     error
}

// Go runs f concurrently. f must use the Run that it is given, not this one.
//
// All that a function starts is awaited before it counts as having returned, and
// is cancelled first if it returns an error.
func (r *Run) Go(f func(run *Run) error) {
	started := r.started
	started.running++
	r.working++
	workflow.Go(r.ctx, func(ctx workflow.Context) {
		err := (&Run{ctx: ctx, execution: r.execution}).supervise(f)
		if started.err == nil {
			started.err = err
		}
		started.running--
		r.working--
	})
}

// Wait waits for all that [Run.Go] started on this Run, also after a cancel, and
// returns the first error among it since the last Wait.
func (r *Run) Wait() error {
	r.awaitCalmly(func() bool { return r.started.running == 0 })
	err := r.started.err
	r.started.err = nil
	return err
}

// supervise calls f with a Run of its own, and lets nothing that it starts outlive it.
func (r *Run) supervise(f func(*Run) error) error {
	ctx, cancel := workflow.WithCancel(r.ctx)
	run := &Run{ctx: ctx, execution: r.execution, started: &group{}}
	if err := f(run); err != nil {
		cancel()
		_ = run.Wait()
		return err
	}
	defer cancel()
	return run.Wait()
}

// awaitCalmly waits for a condition even if the run is cancelled.
func (r *Run) awaitCalmly(condition func() bool) {
	_ = workflow.Await(r.calm(), condition) // It fails only when cancelled.
}

// calm returns a context that no cancel reaches.
func (r *Run) calm() workflow.Context {
	calm, _ := workflow.NewDisconnectedContext(r.ctx)
	return calm
}
