// Package health finds what the operator of a fleet must act on, in all tenants. Workers publish
// it as metrics, and "belay doctor" prints it.
package health

import (
	"context"
	"time"

	"github.com/belay/belay/budgets"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/watcher"
	"github.com/belay/belay/watch"
)

// Report is the state of a store at one time.
type Report struct {
	// Paused counts the paused runs for each reason.
	Paused map[string]ByTenant
	// Pending has the tenant with the longest wait first.
	Pending []store.PendingRequests
	// UnknownEffects counts those that hold up a run or a watch.
	UnknownEffects ByTenant
	FailingWatches []watch.Status
	Quotas         []QuotaUse
}

// ByTenant maps tenants to counts.
type ByTenant map[string]int

// Total returns the sum of the counts.
func (counts ByTenant) Total() (total int) {
	for _, n := range counts {
		total += n
	}
	return total
}

func countByTenant(runs []runid.Key) ByTenant {
	counts := ByTenant{}
	for _, key := range runs {
		counts[key.Tenant()]++
	}
	return counts
}

// Read returns the present report.
func Read(ctx context.Context, s *store.Store, quotas budgets.Quotas) (Report, error) {
	paused, err := s.PausedRuns(ctx)
	if err != nil {
		return Report{}, err
	}
	unknown, err := s.UnknownEffects(ctx)
	if err != nil {
		return Report{}, err
	}
	r := Report{Paused: map[string]ByTenant{}, UnknownEffects: countByTenant(unknown)}
	for reason, runs := range paused {
		r.Paused[reason] = countByTenant(runs)
	}
	if r.Pending, err = s.PendingRequests(ctx); err != nil {
		return r, err
	}
	if r.Quotas, err = readQuotaUse(ctx, s, quotas, time.Now()); err != nil {
		return r, err
	}
	err = r.addWatches(ctx, s)
	return r, err
}

func (r *Report) addWatches(ctx context.Context, s *store.Store) error {
	rows, err := s.LiveWatches(ctx)
	if err != nil {
		return err
	}
	engine := watcher.Engine{Store: s, Now: time.Now}
	for _, row := range rows {
		status, err := engine.Status(ctx, row)
		if err != nil {
			return err
		}
		if status.Hold == watch.HoldUnknown {
			r.UnknownEffects[status.Tenant]++
		}
		if _, fails := status.Failure(); fails {
			r.FailingWatches = append(r.FailingWatches, status)
		}
	}
	return nil
}
