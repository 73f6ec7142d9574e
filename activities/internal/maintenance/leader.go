package maintenance

import (
	"context"
	"time"

	"go.temporal.io/sdk/client"
	"go.uber.org/zap"

	"github.com/belay/belay/activities/internal/runenv"
	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/internal/health"
	"github.com/belay/belay/internal/store/namespace"
)

const (
	leaderLease = "leader"
	// farewellTimeout bounds each write of a worker that is stopping.
	farewellTimeout = 2 * time.Second
)

// Lead does the work that concerns the whole store, until ctx is done. Of the workers that share a
// PostgreSQL store, one at a time does it. Temporal allows few queries of its index a second, and
// reading the store's health costs more as more runs wait.
func Lead(ctx context.Context, w *runenv.Worker, c client.Client, guard *namespace.Guard) {
	lead := func(ctx context.Context) {
		warn := func(err error) { w.Logger.Warn("could not report the health of the store's runs", zap.Error(err)) }
		if stop, err := health.Publish(w.Telemetry.Meter, w.Store, w.Quotas, warn); err != nil {
			warn(err)
		} else {
			defer stop() //nolint:errcheck // It cannot fail.
		}
		reaper{w, c, guard}.run(ctx)
	}
	for {
		if !w.Store.IsShared() {
			lead(ctx)
		} else if takeLease(ctx, w) {
			whileLeaseHeld(ctx, w, lead)
		}
		if !step.Sleep(ctx, renewalInterval(w)) {
			return
		}
	}
}

// renewalInterval is how often a worker renews the records that lapse after its heartbeat timeout.
func renewalInterval(w *runenv.Worker) time.Duration { return w.HeartbeatTimeout / 3 }

// takeLease reports false if the store fails, which [KeepReportingPresence] logs.
func takeLease(ctx context.Context, w *runenv.Worker) bool {
	ctx, cancel := context.WithTimeout(ctx, w.HeartbeatTimeout-renewalInterval(w))
	defer cancel()
	held, _ := w.Store.TakeLease(ctx, leaderLease, w.Self.ID, w.HeartbeatTimeout)
	return held
}

// whileLeaseHeld runs work, whose context ends if the lease cannot be renewed, and then releases the lease.
func whileLeaseHeld(ctx context.Context, w *runenv.Worker, work func(context.Context)) {
	leading, stop := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer stop()
		work(leading)
	}()
	for held := true; held; {
		held = step.Sleep(leading, renewalInterval(w)) && takeLease(leading, w)
	}
	stop()
	<-done
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), farewellTimeout)
	defer cancel()
	_ = w.Store.ReleaseLease(ctx, leaderLease, w.Self.ID) // Otherwise it lapses.
}
