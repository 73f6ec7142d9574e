package main

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"syscall"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/localhost"
)

// longRun measures one run of many rounds. Its worker is in this process, so that the
// worker's heap can be measured without the server's.
func longRun(ctx context.Context, b *bench) error {
	const rounds, sample, stage = 10_000, 500, 2500
	c, err := belay.Connect(ctx, belay.Config{Home: b.home, Temporal: b.temporal, TaskQueue: "long"})
	if err != nil {
		return err
	}
	defer c.Close()
	w, err := startWorker(c)
	if err != nil {
		return err
	}
	defer w.Stop()
	run, err := c.Start(ctx, work{Tool: "read", Rounds: rounds, Bytes: resultBytes}.request(approvals.AllowAll))
	if err != nil {
		return err
	}
	var ends []time.Time
	compactions := 0
	for event, err := range run.Events(ctx, 0) {
		if err != nil {
			return err
		}
		switch event.Type {
		case harness.ContextCompacted:
			compactions++
		case harness.ToolFinished:
			ends = append(ends, event.Time)
			if len(ends)%stage == 0 {
				if err := b.reportGrowth(len(ends), event.Time.Sub(ends[len(ends)-stage])/(stage-1)); err != nil {
					return err
				}
			}
		}
	}
	if err := completes(ctx, run); err != nil {
		return err
	}
	first, last := ends[sample].Sub(ends[0]), ends[rounds-1].Sub(ends[rounds-1-sample])
	report("10,000 rounds", "first 500 %s a round, last 500 %s (%.2f ×); %d compactions",
		ms(first/sample), ms(last/sample), last.Seconds()/first.Seconds(), compactions)
	return nil
}

func (b *bench) reportGrowth(rounds int, pace time.Duration) error {
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	store, err := os.Stat(localhost.StorePath(b.home))
	if err != nil {
		return err
	}
	report(fmt.Sprintf("after %d rounds", rounds), "%s a round; the worker's live heap %.1f MB; the store %.0f MB",
		ms(pace), float64(memory.HeapAlloc)/1e6, float64(store.Size())/1e6)
	return nil
}

func waitingRuns(ctx context.Context, b *bench) error {
	const atOnce = 16
	idle, err := b.idleCPU(ctx)
	if err != nil {
		return err
	}
	runs := make([]*belay.Run, 2000)
	if err := each(ctx, len(runs), atOnce, func(ctx context.Context, i int) (err error) {
		if runs[i], err = b.belay.Start(ctx, work{Tool: "write", Rounds: 1, Bytes: resultBytes}.request(approvals.AskAlways)); err != nil {
			return err
		}
		for event, err := range runs[i].Events(ctx, 0) {
			if err != nil || event.Type == harness.ApprovalRequested {
				return err
			}
		}
		return fmt.Errorf("run %s ended without asking", runs[i].ID())
	}); err != nil {
		return err
	}
	waiting, err := b.idleCPU(ctx)
	if err != nil {
		return err
	}
	report("2,000 runs waiting", "%.1f%% of a core; with no runs, %.1f%%", waiting, idle)

	b.stopHost(syscall.SIGKILL)
	start := time.Now()
	if err := b.startHost(ctx); err != nil {
		return err
	}
	if err := each(ctx, len(runs), atOnce, func(ctx context.Context, i int) error {
		if err := runs[i].Approve(ctx, ""); err != nil {
			return err
		}
		return completes(ctx, runs[i])
	}); err != nil {
		return err
	}
	report("after kill -9", "all approved and completed in %.0f s", time.Since(start).Seconds())
	return nil
}

// idleCPU returns the percentage of one core that the host uses while it is idle.
func (b *bench) idleCPU(ctx context.Context) (float64, error) {
	// An idle Go program collects garbage every two minutes, so span includes one
	// collection.
	const warmUp, span = 20 * time.Second, 2 * time.Minute
	var readings [2]time.Duration
	for i, pause := range []time.Duration{warmUp, span} {
		time.Sleep(pause)
		var err error
		if readings[i], err = b.hostCPU(ctx); err != nil {
			return 0, err
		}
	}
	return 100 * (readings[1] - readings[0]).Seconds() / span.Seconds(), nil
}
