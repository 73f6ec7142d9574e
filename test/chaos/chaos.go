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
	"github.com/belay/belay/test/chaos/settings"
)

const (
	fleetJobsAtOnce, hostJobsAtOnce = 8, 4
	// maxInputTokens is more than Belay estimates for any of the jobs' requests.
	maxInputTokens = 4000
	// stuckTimeout is how long anything may take before it counts as stuck.
	stuckTimeout = 4 * time.Minute
	// timePerFault or timePerHostFault is added to the trial's time limit for each fault.
	timePerFault, timePerHostFault = 2 * time.Second, 30 * time.Second
	pollInterval                   = 50 * time.Millisecond
)

// works is the rule that the trial checks itself: Belay's processes stay up, the
// client's calls succeed, and all work finishes.
const works check.Rule = "nothing crashes or wedges"

// Config describes a trial.
type Config struct {
	// Program is the path of a build of ./worker for [RunFleet], and of the belay command for [RunHost].
	Program string
	// Seed decides the jobs and the pauses between faults.
	Seed   uint64
	Faults []Fault
	// Until, if set, ends a trial of a fleet as soon as a finished job breaks that rule.
	Until check.Rule
}

// trial is one call of [RunFleet] or [RunHost].
type trial struct {
	testing.TB
	Config
	ctx        context.Context
	end        context.CancelFunc
	background sync.WaitGroup
	began      time.Time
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
	// release counts the roll-outs so far, and pauses the times that a run has paused
	// for another reason than a quota.
	release, pauses atomic.Int64

	mu         sync.Mutex
	jobs       []check.Job
	violations []check.Violation
}

// RunFleet keeps jobs, watches and a schedule going on a fleet while it injects the faults, lets
// all work finish, and checks the record. If the test fails, the record and the logs are kept.
func RunFleet(tb testing.TB, config Config) Report {
	t := newTrial(tb, config)
	defer t.stop()
	t.startCluster(config.Program)
	t.addWatches()
	schedule := t.addSchedule()

	var mail []string
	t.work(fleetJobsAtOnce,
		func(n int) check.Job { return t.attend(newPlan(config.Seed, n, int(t.release.Load()))) },
		func(injecting context.Context) { mail = t.sendMail(injecting) })
	if config.Until != "" {
		return t.report(t.record(t.jobs...))
	}
	schedule = t.endSchedule(schedule)
	t.expect("every mail to be sent out", func() bool { return t.allMailReported(mail) })

	record := t.finalRecord()
	record.Mail, record.Schedules = mail, []check.Schedule{schedule}
	for _, w := range watches {
		w.Digests = t.world.Digests(w.ID)
		record.Watches = append(record.Watches, w)
	}
	return t.report(record, check.Check(record)...)
}

// RunHost is like [RunFleet], for a local host whose jobs run shell commands and change files.
func RunHost(tb testing.TB, config Config) Report {
	t := newTrial(tb, config)
	defer t.stop()
	t.startHost(config.Program)
	t.work(hostJobsAtOnce, t.attendInWorkspace)
	record := t.finalRecord()
	return t.report(record, check.Check(record)...)
}

func newTrial(tb testing.TB, config Config) *trial {
	t := &trial{TB: tb, Config: config, began: time.Now(), injector: injector{injected: map[Fault]int{}}}
	t.makeDir()
	t.group = testenv.ProcessGroup(t)
	t.mailbox = fakegmail.New(t)
	t.provider = &provider{injector: &t.injector, scripts: map[string]script{}, served: map[string]check.Served{}}
	t.ctx, t.end = context.WithTimeout(t.Context(), timeLimit(config.Faults))
	return t
}

// stop ends the trial's processes and goroutines.
func (t *trial) stop() {
	t.end()
	t.background.Wait()
}

// work injects the faults while it keeps a number of jobs going, and then waits for those jobs.
// Each of the side tasks gets a context that is done after the last fault.
func (t *trial) work(atOnce int, job func(n int) check.Job, sideTasks ...func(injecting context.Context)) {
	injecting, stopInjecting := context.WithCancel(t.ctx)
	var (
		work sync.WaitGroup
		next atomic.Int64
	)
	for _, task := range sideTasks {
		work.Go(func() { task(injecting) })
	}
	for range atOnce {
		work.Go(func() {
			for injecting.Err() == nil {
				t.finished(job(int(next.Add(1) - 1)))
			}
		})
	}
	t.injector.inject(injecting, t.Seed, t.Faults, func() bool { return t.live.Load() > 0 }, t.runSpell)
	t.injector.disarm()
	stopInjecting()
	work.Wait()
}

// report saves the record, and ends the trial.
func (t *trial) report(record check.Record, found ...check.Violation) Report {
	require.NoError(t, os.WriteFile(filepath.Join(t.dir, "record.json"), []byte(encode(record)), 0o600))
	_, stale := t.world.Ledger()
	t.stop()
	return Report{Injected: t.injector.injected, Record: record, Violations: append(t.violations, found...), stale: stale, took: time.Since(t.began)}
}

func timeLimit(faults []Fault) time.Duration {
	limit := 2 * stuckTimeout
	for _, fault := range faults {
		switch {
		case fault.At == ForASpell:
			limit += timePerSpell
		case fault.Kind == KillHost || fault.Kind == FreezeHost:
			limit += timePerHostFault
		default:
			limit += timePerFault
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
		t.jobs, t.violations = append(t.jobs, job), append(t.violations, check.Jobs(t.record(job))...)
		if slices.ContainsFunc(t.violations, func(v check.Violation) bool { return v.Rule == t.Until }) {
			t.end()
		}
	}
}

// record returns a record of the given jobs and of the effects that they caused.
func (t *trial) record(jobs ...check.Job) check.Record {
	ledger, _ := t.world.Ledger()
	return check.Record{
		Jobs: jobs, LargestCall: check.Usage{Input: maxInputTokens, Output: settings.MaxOutputTokens},
		TokenPrice: float64(settings.Price) / float64(budgets.Dollar) / 1e6,
		Ledger: slices.DeleteFunc(ledger, func(e check.Effect) bool {
			return !slices.ContainsFunc(jobs, func(job check.Job) bool { return job.Name() == e.Job })
		}),
	}
}

// finalRecord waits until nothing can write any more, and returns the record of the whole trial.
func (t *trial) finalRecord() check.Record {
	record := t.record()
	t.expect("every worker to be back", func() bool { return t.injector.healthy() == len(t.injector.workers) })
	t.expect("every workflow to close", t.closed)
	t.expect("the list of runs", func() (ok bool) { record.Runs, ok = t.listRuns(); return ok })
	t.expect("every notice to be sent out", func() bool { return t.allNoticesSent(record.Runs) })
	for _, worker := range t.injector.workers {
		sleep(t.ctx, time.Until(worker.frozenUntil().Add(resumeGrace)))
	}

	record.Ledger, _ = t.world.Ledger()
	for _, job := range t.jobs {
		record.Jobs = append(record.Jobs, t.review(job))
	}
	t.expect("the usage ledger", func() bool {
		rows, err := t.client.Usage(t.ctx, belay.UsageOptions{By: []string{"user", "day"}})
		record.Usage = recode[[]check.DailyUsage](t, rows)
		return err == nil
	})
	for _, route := range routes {
		route.Notices = t.world.Notices(route.ID)
		record.Routes = append(record.Routes, route)
	}
	record.NoticesGivenUp, record.Interruptions = t.noticesGivenUp(), t.injector.interruptions()
	for _, llm := range t.models {
		for _, refusal := range llm.Violations() {
			if !strings.HasSuffix(refusal, "wrong API key") {
				t.violation("a provider refused a malformed request: %s", refusal)
			}
		}
	}
	return record
}

func (t *trial) listRuns() (runs []check.Run, ok bool) {
	for run, err := range t.client.List(t.ctx, belay.ListOptions{}) {
		if err != nil {
			return nil, false
		}
		runs = append(runs, check.Run{ID: run.ID, Title: run.Title, Status: string(run.Status), Finished: run.Status.Finished()})
	}
	return runs, true
}

// expect waits until a condition holds, and records a violation if that takes too long.
func (t *trial) expect(what string, holds func() bool) {
	ctx, cancel := context.WithTimeout(t.ctx, stuckTimeout)
	defer cancel()
	if !await(ctx, holds) {
		t.violation("gave up waiting for %s", what)
	}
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
