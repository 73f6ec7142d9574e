package eval

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/belay/belay"
)

// Runner makes attempts at evals. The worker must see the same temporary folder
// as this process.
type Runner struct {
	Client *belay.Client
	// Request is the part that all runs share, such as the harness, the model
	// and the sandbox. An eval's budgets replace its budgets.
	Request belay.Request
	// Home is Belay's own folder, which is hidden from the commands of checks.
	Home string

	// Scripted makes each eval's solution its model.
	Scripted bool
	// JudgeModel defaults to the model of the attempt.
	JudgeModel string
	// Repeat is the number of attempts at each eval, and Parallel how many are
	// under way at once. Both are at least one.
	Repeat, Parallel int
	// Keep leaves the workspaces of attempts that do not pass.
	Keep bool

	// Started and Finished report progress, one call at a time. Either may be nil.
	Started  func(eval string, attempt Attempt)
	Finished func(eval string, attempt Attempt)
}

// Validate reports an eval that the runner could not attempt.
func (r Runner) Validate(evals []Eval) error {
	for _, e := range evals {
		if r.Scripted && e.Solution == "" {
			return fmt.Errorf(`%s has no scripted solution: add "solution: FILE", or run it with a model`, e.file)
		}
	}
	return nil
}

// Run makes every attempt, in rounds over the evals. If ctx ends, it cancels the
// runs under way, waits for them, and reports the attempts that had finished.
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
	tell := func(listener func(string, Attempt), name string, attempt Attempt) {
		mu.Lock()
		defer mu.Unlock()
		if listener != nil {
			listener(name, attempt)
		}
	}
	for n := range max(r.Repeat, 1) * len(evals) {
		if slots <- struct{}{}; ctx.Err() != nil {
			break
		}
		running.Go(func() {
			defer func() { <-slots }()
			e, result := evals[n%len(evals)], &report.Evals[n%len(evals)]
			a := &attempt{Runner: r, eval: e, result: Attempt{Number: n/len(evals) + 1, Checks: []CheckResult{}}}
			if !a.make(ctx, func() { tell(r.Started, e.Name, a.result) }) {
				return
			}
			tell(r.Finished, e.Name, a.result)
			mu.Lock()
			defer mu.Unlock()
			result.Attempts = append(result.Attempts, a.result)
		})
	}
	running.Wait()
	report.Interrupted = ctx.Err() != nil
	report.total()
	return report
}
