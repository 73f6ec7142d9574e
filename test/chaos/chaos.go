// Package chaos runs agents, graphs and watches on real processes while it injects
// faults, and then has package check verify the outcome. A job is one root run, and a
// trial is a whole test with many jobs. See docs/chaos.md.
package chaos

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"

	"github.com/belay/belay"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/internal/testkit/fakegmail"
	"github.com/belay/belay/internal/testkit/fakellm"
	"github.com/belay/belay/internal/testkit/storetest"
	"github.com/belay/belay/internal/testkit/testenv"
	"github.com/belay/belay/test/chaos/check"
	"github.com/belay/belay/test/chaos/outside"
)

const (
	jobsAtOnce = 8
	// maxInputTokens is more than Belay estimates for any of the jobs' requests.
	maxInputTokens = 4000
	// stuckTimeout is how long anything may take before it counts as stuck.
	stuckTimeout = 4 * time.Minute
	// timePerFault is added to the trial's time limit for each fault.
	timePerFault = 2 * time.Second
	pollInterval = 50 * time.Millisecond
)

// works is the rule that the trial checks itself: Belay's processes stay up, the
// client's calls succeed, and all work finishes.
const works check.Rule = "nothing crashes or wedges"

// Config describes a trial.
type Config struct {
	// Worker is the path of a build of ./worker.
	Worker string
	// Seed decides the jobs and the pauses between faults.
	Seed   uint64
	Faults []Fault
	// Until, if set, ends the trial as soon as a finished job breaks that rule.
	Until check.Rule
}

// trial is one run of [Run].
type trial struct {
	testing.TB
	Config
	ctx        context.Context
	end        context.CancelFunc
	background sync.WaitGroup
	dir        string
	// group is the process group of the server and the workers.
	group int

	injector   injector
	postgres   *storetest.Pair
	storeLinks links
	world      outside.World
	mailbox    *fakegmail.Server
	provider   *provider
	models     []*fakellm.Server
	temporal   client.Client
	client     *belay.Client

	// live counts the jobs in progress.
	live atomic.Int64
	// release counts the roll-outs so far, and pauses the times that a run has paused.
	release, pauses atomic.Int64

	mu         sync.Mutex
	jobs       []check.Job
	violations []check.Violation
}

// Run keeps jobs going while it injects the faults, lets all work finish, and
// checks the record. If the test fails, the record and the logs are kept.
func Run(tb testing.TB, config Config) Report {
	began := time.Now()
	t := &trial{TB: tb, Config: config, injector: injector{injected: map[Fault]int{}}}
	t.makeDir()
	t.group = testenv.ProcessGroup(t)
	t.ctx, t.end = context.WithTimeout(t.Context(), timeLimit(config.Faults))
	defer t.background.Wait()
	defer t.end()
	t.startCluster(config.Worker)
	t.addWatches()

	injecting, stopInjecting := context.WithCancel(t.ctx)
	var (
		work sync.WaitGroup
		next atomic.Int64
		mail []string
	)
	work.Go(func() { mail = t.sendMail(injecting) })
	for range jobsAtOnce {
		work.Go(func() {
			for injecting.Err() == nil {
				t.finished(t.attend(newPlan(config.Seed, int(next.Add(1)-1), int(t.release.Load()))))
			}
		})
	}
	t.injector.inject(injecting, config.Seed, config.Faults, func() bool { return t.live.Load() > 0 }, t.runSpell)
	injected := t.injector.disarm()
	stopInjecting()
	work.Wait()

	record := t.record(t.jobs...)
	if config.Until == "" {
		record = t.checkAll(mail)
	}
	require.NoError(t, os.WriteFile(filepath.Join(t.dir, "record.json"), []byte(encode(record)), 0o600))
	_, stale := t.world.Ledger()
	t.end()
	t.background.Wait()
	return Report{Injected: injected, Record: record, Violations: t.violations, stale: stale, took: time.Since(began)}
}

func timeLimit(faults []Fault) time.Duration {
	limit := 2 * stuckTimeout
	for _, fault := range faults {
		limit += timePerFault
		if fault.At == ForASpell {
			limit += timePerSpell
		}
	}
	return limit
}

func (t *trial) makeDir() {
	var err error
	t.dir, err = os.MkdirTemp("", "belay-chaos")
	require.NoError(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the record, the logs and Temporal's database are in %s", t.dir)
		} else {
			_ = os.RemoveAll(t.dir)
		}
	})
}

// finished records a job that has ended. If t.Until is set, it checks the job at once.
func (t *trial) finished(job check.Job) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.Until == "" {
		t.jobs = append(t.jobs, job)
	} else if t.ctx.Err() == nil {
		t.jobs, t.violations = append(t.jobs, job), append(t.violations, check.Check(t.record(job))...)
		if slices.ContainsFunc(t.violations, func(v check.Violation) bool { return v.Rule == t.Until }) {
			t.end()
		}
	}
}

// record returns a record of the given jobs and of the effects that they caused.
func (t *trial) record(jobs ...check.Job) check.Record {
	ledger, _ := t.world.Ledger()
	return check.Record{
		Jobs: jobs, LargestCall: check.Usage{Input: maxInputTokens, Output: outside.MaxOutputTokens},
		TokenPrice: float64(price) / float64(budgets.Dollar) / 1e6,
		Ledger: slices.DeleteFunc(ledger, func(e check.Effect) bool {
			return !slices.ContainsFunc(jobs, func(job check.Job) bool { return job.ID == e.Job })
		}),
	}
}

// checkAll waits until nothing can write any more, and then checks the whole record.
func (t *trial) checkAll(mail []string) check.Record {
	ctx, cancel := context.WithTimeout(t.ctx, stuckTimeout)
	defer cancel()
	for what, done := range map[string]func() bool{
		"every worker to be back":   func() bool { return t.injector.healthy() == workers },
		"every workflow to close":   t.closed,
		"every mail to be sent out": func() bool { return t.allMailReported(mail) },
	} {
		if !await(ctx, done) {
			t.violation("gave up waiting for %s", what)
		}
	}
	for _, worker := range t.injector.workers {
		sleep(ctx, time.Until(worker.frozenUntil().Add(resumeGrace)))
	}

	record := t.record()
	record.Ledger, _ = t.world.Ledger()
	record.Mail = mail
	for _, job := range t.jobs {
		record.Jobs = append(record.Jobs, t.review(job))
	}
	for _, w := range watches {
		w.Digests = t.world.Digests(w.ID)
		record.Watches = append(record.Watches, w)
	}
	for _, llm := range t.models {
		for _, refusal := range llm.Violations() {
			if !strings.HasSuffix(refusal, "wrong API key") {
				t.violation("a provider refused a malformed request: %s", refusal)
			}
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.violations = append(t.violations, check.Check(record)...)
	return record
}

// violation records a fault in Belay that package check cannot find in the record.
func (t *trial) violation(format string, args ...any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ctx.Err() != context.Canceled {
		t.violations = append(t.violations, check.Violation{Rule: works, Of: "the trial", Detail: fmt.Sprintf(format, args...)})
	}
}

// sleep waits for d or until ctx is done, and reports whether ctx is still live.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// await reports whether a condition came to hold before ctx was done.
func await(ctx context.Context, condition func() bool) bool {
	for !condition() {
		if !sleep(ctx, pollInterval) {
			return false
		}
	}
	return true
}
