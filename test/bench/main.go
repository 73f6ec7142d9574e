// Bench measures Belay beside two baselines on one local host: the floor, a
// workflow of two empty activities a round, and a plain Temporal agent that
// passes its transcript to each model activity.
//
// The host and its workers run in a second process, so that it can be killed and
// its CPU time read apart from the client's.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"syscall"
)

var measures = []struct {
	name, target string
	measure      func(context.Context, *bench) error
}{
	{"round", "at most 1.25 times the floor", timeOfARound},
	{"throughput", "at least 0.8 of the floor", throughput},
	{"history", "at most 1.6 KB, whatever the size of a result", historyOfARound},
	{"tokens", "95% within 100 ms, and no history", tokenLatency},
	{"long", "the end within 1.2 times the start, a flat heap, a store that grows linearly", longRun},
	{"waiting", "no CPU, and all finish after a restart", waitingRuns},
}

func main() {
	log.SetFlags(0)
	only := flag.String("only", "", "take only the measures that match this `pattern`")
	profile := flag.String("cpuprofile", "", "write the host's CPU profile of the last measure to this `file`")
	home := flag.String("serve", "", "be the host of this `folder`")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	if *home != "" {
		err = serve(ctx, *home, *profile)
	} else {
		err = measureAll(ctx, *only, *profile)
	}
	if stop(); err != nil {
		log.Fatal(err)
	}
}

func measureAll(ctx context.Context, only, profile string) error {
	wanted, err := regexp.Compile(only)
	if err != nil {
		return err
	}
	fmt.Printf("%s/%s, %d cores, %s\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version())
	for _, m := range measures {
		if !wanted.MatchString(m.name) {
			continue
		}
		fmt.Printf("\n%s (target: %s)\n", m.name, m.target)
		// Each measurement gets a new host, so that the data of an earlier one cannot
		// slow it down.
		b, err := newBench(ctx, profile)
		if err != nil {
			return err
		}
		err = m.measure(ctx, b)
		if b.close(); err != nil {
			return fmt.Errorf("%s: %w", m.name, err)
		}
	}
	return nil
}

func report(measure, format string, args ...any) {
	fmt.Printf("%-34s %s\n", measure, fmt.Sprintf(format, args...))
}
