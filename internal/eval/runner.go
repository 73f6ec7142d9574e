package eval

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/belay/belay"
)

// Runner runs evals. It creates each workspace in this process's temporary folder, so
// the worker must be able to see that folder.
type Runner struct {
	Client *belay.Client
	// Request holds the settings that all runs share, such as the harness, the model
	// and the sandbox. Each limit that an eval sets overrides the same limit here.
	Request belay.Request
	// Home is Belay's state folder. The commands that checks run cannot see it.
	Home string

	// Scripted replaces the model with each eval's Solution script.
	Scripted bool
	// JudgeModel defaults to the model of the attempt.
	JudgeModel string
	// Repeat is the number of attempts at each eval, and Parallel is the number of
	// attempts that run at once. Both default to one.
	Repeat, Parallel int
	// Keep preserves the workspaces of attempts that do not pass, for inspection.
	Keep bool

	// Started and Finished report progress. They are never called concurrently, and
	// either may be nil.
	Started  func(eval string, attempt Attempt)
	Finished func(eval string, attempt Attempt)
}

// Validate returns an error if the runner cannot attempt one of the evals.
func (r Runner) Validate(evals []Eval) error {
	for _, e := range evals {
		if r.Scripted && e.Solution == "" {
			return fmt.Errorf(`%s has no scripted solution: add "solution: FILE", or run it with a model`, e.file)
		}
	}
	return nil
}

// Run attempts each eval Repeat times, starting every eval once before it repeats any.
// If ctx is cancelled, Run cancels the runs in progress, waits for them to end, and
// reports only the attempts that had finished.
func (r Runner) Run(ctx context.Context, evals []Eval) Report {
	report := Report{Format: reportFormat, StartedAt: time.Now().UTC(), Evals: make([]Result, len(evals))}
	for i, e := range evals {
		report.Evals[i] = Result{Name: e.Name, File: e.file, Attempts: []Attempt{}}
	}

	var (
		mu      sync.Mutex
		running sync.WaitGroup
		slots   = make(chan struct{}, max(r.Parallel, 1))
	)
	notify := func(listener func(string, Attempt), name string, attempt Attempt) {
		mu.Lock()
		defer mu.Unlock()
		if listener != nil {
			listener(name, attempt)
		}
	}
	for n := range max(r.Repeat, 1) * len(evals) {
		slots <- struct{}{}
		if ctx.Err() != nil {
			break
		}
		running.Go(func() {
			defer func() { <-slots }()
			e, result := evals[n%len(evals)], &report.Evals[n%len(evals)]
			a := &attempt{Runner: r, eval: e, result: Attempt{Number: n/len(evals) + 1, Checks: []CheckResult{}}}
			if !a.execute(ctx, func() { notify(r.Started, e.Name, a.result) }) {
				return
			}
			notify(r.Finished, e.Name, a.result)
			mu.Lock()
			defer mu.Unlock()
			result.Attempts = append(result.Attempts, a.result)
		})
	}
	running.Wait()
	report.Interrupted = ctx.Err() != nil
	report.computeSummaries()
	return report
}
