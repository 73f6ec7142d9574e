package workflows

import "go.temporal.io/sdk/workflow"

// group tracks the functions that were started with one Run's Go method.
type group struct {
	running int
	err     error
}

// Go runs f concurrently. f must use the Run that it is given, not this one.
//
// Work never outlives the function that started it. When Drive, or a function passed
// to Go, returns, Belay waits for everything that it started. If it returned an error,
// that work is cancelled first.
func (r *Run) Go(f func(run *Run) error) {
	started := r.started
	started.running++
	r.exec.working++
	workflow.Go(r.ctx, func(ctx workflow.Context) {
		err := r.exec.supervise(ctx, f)
		if started.err == nil {
			started.err = err
		}
		started.running--
		r.exec.working--
	})
}

// Wait waits for every function that was started with this Run's [Run.Go], even if the
// run is cancelled. It returns the first error that one of them has returned since the
// last Wait.
func (r *Run) Wait() error {
	awaitIgnoringCancel(r.ctx, func() bool { return r.started.running == 0 })
	err := r.started.err
	r.started.err = nil
	return err
}

// supervise calls f with a Run of its own, and then waits for the work that f started.
// If f fails, it cancels that work first.
func (e *execution) supervise(ctx workflow.Context, f func(*Run) error) error {
	ctx, cancel := workflow.WithCancel(ctx)
	run := &Run{ctx: ctx, exec: e, started: &group{}}
	if err := f(run); err != nil {
		cancel()
		_ = run.Wait()
		return err
	}
	defer cancel()
	return run.Wait()
}
