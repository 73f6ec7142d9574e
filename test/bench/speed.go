package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/belay/belay/approvals"
	"github.com/belay/belay/harness"
)

func (b *bench) contenders() []contender {
	return []contender{b.baseline("floor"), b.agent("read", resultBytes), b.agent("write", resultBytes), b.baseline("plain")}
}

// race returns the median time that each contender takes for a number of concurrent
// runs. The contenders take turns, so that changes in the machine's speed affect them
// equally.
func race(ctx context.Context, contenders []contender, trials, runs, rounds int) ([]time.Duration, error) {
	times := make([][]time.Duration, len(contenders))
	for trial := range 1 + trials {
		for i, c := range contenders {
			length := rounds
			if trial == 0 {
				length = 2 // to warm up
			}
			start := time.Now()
			if err := each(ctx, runs, runs, func(ctx context.Context, _ int) error { _, err := c.run(ctx, length); return err }); err != nil {
				return nil, err
			}
			times[i] = append(times[i], time.Since(start))
		}
	}
	medians := make([]time.Duration, len(times))
	for i := range times {
		medians[i] = percentile(times[i][1:], 50)
	}
	return medians, nil
}

func each(ctx context.Context, n, atOnce int, f func(ctx context.Context, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for i := range n {
		group.Go(func() error { return f(ctx, i) })
	}
	return group.Wait()
}

func percentile(times []time.Duration, p int) time.Duration {
	return slices.Sorted(slices.Values(times))[(len(times)-1)*p/100]
}

func ms(d time.Duration) string { return fmt.Sprintf("%.1f ms", d.Seconds()*1000) }

func timeOfARound(ctx context.Context, b *bench) error {
	const rounds = 100
	times, err := race(ctx, b.contenders(), 5, 1, rounds)
	for i, took := range times {
		report("time a round, "+b.contenders()[i].name, "%s (%.2f × the floor)", ms(took/rounds), took.Seconds()/times[0].Seconds())
	}
	return err
}

func throughput(ctx context.Context, b *bench) error {
	const runs, rounds = 50, 20
	times, err := race(ctx, b.contenders(), 3, runs, rounds)
	for i, took := range times {
		report("50 at once, "+b.contenders()[i].name, "%.1f rounds/s (%.2f of the floor)", runs*rounds/took.Seconds(), times[0].Seconds()/took.Seconds())
	}
	return err
}

func historyOfARound(ctx context.Context, b *bench) error {
	const rounds = 100
	large := b.agent("read", 1<<20)
	large.name += ", 1 MB"
	for _, c := range append(b.contenders(), large) {
		id, err := c.run(ctx, rounds)
		if err != nil {
			return err
		}
		_, bytes, err := b.history(ctx, id)
		if err != nil {
			return err
		}
		report("history a round, "+c.name, "%d bytes", bytes/rounds)
	}
	return nil
}

func tokenLatency(ctx context.Context, b *bench) error {
	var delays []time.Duration
	var events [2]int
	for i, tokens := range []int{0, 1000} {
		run, err := b.belay.Start(ctx, work{Tool: "read", Tokens: tokens}.request(approvals.AllowAll))
		if err != nil {
			return err
		}
		for event, err := range run.Events(ctx, 0) {
			var delta harness.Delta
			if err == nil && event.Type == harness.TextDelta {
				err = event.Decode(&delta)
			}
			if err != nil {
				return err
			}
			for token := range strings.FieldsSeq(delta.Text) {
				sent, err := strconv.ParseInt(token, 10, 64)
				if err != nil {
					return err
				}
				delays = append(delays, time.Since(time.Unix(0, sent)))
			}
		}
		info, err := run.Info(ctx)
		if err != nil {
			return err
		}
		if err := b.temporal.GetWorkflow(ctx, info.WorkflowID, "").Get(ctx, nil); err != nil {
			return err
		}
		if events[i], _, err = b.history(ctx, info.WorkflowID); err != nil {
			return err
		}
	}
	report("token from provider to reader", "median %s, 95%% within %s; %d tokens add %d history events",
		ms(percentile(delays, 50)), ms(percentile(delays, 95)), len(delays), events[1]-events[0])
	return nil
}
