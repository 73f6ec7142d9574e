package fleet_test

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"

	"github.com/belay/belay"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/storetest"
	"github.com/belay/belay/internal/testkit/temporaltest"
	"github.com/belay/belay/model/script"
)

// billedEvents are the events of a history that Temporal Cloud counts as actions.
var billedEvents = []enums.EventType{
	enums.EVENT_TYPE_WORKFLOW_EXECUTION_STARTED, enums.EVENT_TYPE_ACTIVITY_TASK_SCHEDULED, enums.EVENT_TYPE_TIMER_STARTED,
	enums.EVENT_TYPE_WORKFLOW_EXECUTION_SIGNALED, enums.EVENT_TYPE_UPSERT_WORKFLOW_SEARCH_ATTRIBUTES,
}

// measuredFleet is some belay-worker processes with their default settings, on a PostgreSQL that syncs its commits.
type measuredFleet struct {
	*cluster
	workers []*process
	client  *belay.Client
}

func startMeasuredFleet(b *testing.B, workers int) measuredFleet {
	f := measuredFleet{cluster: newCluster(b, temporaltest.Server(b))}
	f.postgres.Set(b, "fsync", "on")
	for range workers {
		w := f.newWorker("heartbeat_timeout: 30s").start()
		w.awaitReadiness(http.StatusOK)
		write(b, filepath.Join(w.workspace("acme", "site"), "a.txt"), strings.Repeat(strings.Repeat("x", 63)+"\n", 64))
		f.workers = append(f.workers, w)
	}
	f.client = f.connect().AsTenant("acme")
	return f
}

// start starts runs that are spread over the workers' workspaces.
func (f measuredFleet) start(count int, mode approvals.Mode, rounds ...script.Reply) (runs []*belay.Run) {
	model := f.model(replies(rounds...))
	for i := range count {
		workspace := f.workers[i%len(f.workers)].workspace("acme", "site")
		run, err := f.client.Start(f.t.Context(), belay.Request{Input: "Work.", Model: model, Workspace: workspace, Approve: mode})
		require.NoError(f.t, err)
		runs = append(runs, run)
	}
	return runs
}

// counters returns figures that only grow, by the names of their units.
func (f measuredFleet) counters() map[string]float64 {
	conn := storetest.Connect(f.t, f.database)
	counters := map[string]float64{
		"store-commits": storetest.Value[float64](f.t, conn, `SELECT CAST(CAST(pg_snapshot_xmax(pg_current_snapshot()) AS TEXT) AS FLOAT)`),
		"WAL-KB":        storetest.Value[float64](f.t, conn, `SELECT CAST(pg_current_wal_lsn() - '0/0' AS FLOAT) / 1000`),
		"store-KB":      storetest.Value[float64](f.t, conn, `SELECT CAST(pg_database_size(current_database()) AS FLOAT) / 1000`),
		"store-CPU-ms":  postgresCPU(f.t, storetest.Value[int](f.t, conn, `SELECT pg_backend_pid()`)),
	}
	for _, w := range f.workers {
		cpu, _ := w.metric("process_cpu_seconds_total")
		counters["worker-CPU-ms"] += 1000 * cpu
	}
	return counters
}

// postgresCPU returns the milliseconds of CPU that a backend's server has used, in all its processes.
func postgresCPU(t testing.TB, backend int) (used float64) {
	stat := func(pid string) []string {
		_, afterName, _ := strings.Cut(read("/proc/"+pid+"/stat"), ") ")
		return strings.Fields(afterName)
	}
	const parent, firstTime, lastTime, tickMilliseconds = 1, 11, 14, 10
	server := stat(fmt.Sprint(backend))[parent]
	folders, err := filepath.Glob("/proc/[0-9]*")
	require.NoError(t, err)
	for _, folder := range folders {
		if fields := stat(filepath.Base(folder)); len(fields) > lastTime && (fields[parent] == server || filepath.Base(folder) == server) {
			for _, field := range fields[firstTime : lastTime+1] {
				ticks, _ := strconv.ParseFloat(field, 64)
				used += ticks * tickMilliseconds
			}
		}
	}
	return used
}

func (f measuredFleet) reportGrowth(b *testing.B, before map[string]float64, count int, of string) {
	for unit, after := range f.counters() {
		b.ReportMetric((after-before[unit])/float64(count), unit+"/"+of)
	}
	b.ReportMetric(0, "ns/op")
}

// finish waits for runs, and returns the number of actions in their histories.
func (f measuredFleet) finish(runs []*belay.Run) (actions int) {
	for _, run := range runs {
		for _, event := range events(f.t, f.temporal.Client(), run) {
			if slices.Contains(billedEvents, event.GetEventType()) {
				actions++
			}
		}
		require.Equal(f.t, harness.Completed, info(f.t, run).Status)
	}
	return actions
}

func reads(rounds int) (all []script.Reply) {
	for i := range rounds {
		all = append(all, call("read_file", "path", "a.txt", "limit", 100+i)) // Equal calls would count as a loop.
	}
	return all
}

// BenchmarkRounds runs 48 runs at once, each with 20 rounds that read a file of 4 KB.
func BenchmarkRounds(b *testing.B) {
	const runs, rounds = 48, 20
	for _, workers := range []int{1, 2, 4} {
		b.Run(fmt.Sprint("workers=", workers), func(b *testing.B) {
			f := startMeasuredFleet(b, workers)
			f.finish(f.start(runs, approvals.AllowAll, reads(2)...))
			before := f.counters()
			for b.Loop() {
				f.finish(f.start(runs, approvals.AllowAll, reads(rounds)...))
			}
			b.ReportMetric(float64(b.N*runs*rounds)/b.Elapsed().Seconds(), "rounds/s")
			f.reportGrowth(b, before, b.N*runs*rounds, "round")
		})
	}
}

// BenchmarkWritesOfARound compares a run of 40 rounds with a run of none, to tell what a round
// costs from what a run costs.
func BenchmarkWritesOfARound(b *testing.B) {
	const rounds = 40
	var commands []script.Reply
	for i := range rounds {
		commands = append(commands, shell(fmt.Sprint("echo ", i)))
	}
	for name, played := range map[string][]script.Reply{"read": reads(rounds), "shell": commands} {
		b.Run(name, func(b *testing.B) {
			f := startMeasuredFleet(b, 1)
			measure := func(rounds ...script.Reply) (actions, commits float64) {
				before := f.counters()["store-commits"]
				actions = float64(f.finish(f.start(1, approvals.AllowAll, rounds...)))
				return actions, f.counters()["store-commits"] - before
			}
			for b.Loop() {
				runActions, runCommits := measure()
				actions, commits := measure(played...)
				b.ReportMetric(runActions, "actions/run")
				b.ReportMetric(runCommits, "store-commits/run")
				b.ReportMetric((actions-runActions)/rounds, "actions/round")
				b.ReportMetric((commits-runCommits)/rounds, "store-commits/round")
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}

// BenchmarkWaitingRuns measures what 1,000 runs cost that wait for an approval.
func BenchmarkWaitingRuns(b *testing.B) {
	const runs = 1000
	f := startMeasuredFleet(b, 1)
	w, waiting := f.workers[0], 0
	before := f.counters()
	memoryBefore, _ := w.metric("process_resident_memory_bytes")
	for b.Loop() {
		for range runs / 50 {
			waiting += len(f.start(50, approvals.AskAlways, shell("rm a.txt")))
			eventually(b, "the runs wait", func() bool {
				time.Sleep(time.Second)
				pending, _ := w.metric("belay_requests_pending")
				return int(pending) == waiting
			})
		}
	}
	f.reportGrowth(b, before, waiting, "run")
	start := time.Now()
	memory, _ := w.metric("process_resident_memory_bytes")
	b.ReportMetric(float64(time.Since(start).Milliseconds()), "scrape-ms")
	b.ReportMetric((memory-memoryBefore)/1000/float64(waiting), "worker-KB/run")
}
