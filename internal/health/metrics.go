package health

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/belay/belay/budgets"
	"github.com/belay/belay/internal/store"
)

// readTimeout is below the 10 seconds that Prometheus allows a scrape by default.
const readTimeout = 8 * time.Second

type gauges struct {
	paused, pending, oldest, unknown, failing, quota metric.Float64ObservableGauge
}

// Publish has a meter read the report whenever it is collected, until stop is called. If the store
// fails, the meter gets no values, and failed gets the error.
func Publish(meter metric.Meter, s *store.Store, quotas budgets.Quotas, failed func(error)) (stop func() error, err error) {
	var all []metric.Observable
	gauge := func(name, description string, options ...metric.Float64ObservableGaugeOption) metric.Float64ObservableGauge {
		made, failure := meter.Float64ObservableGauge(name, append(options, metric.WithDescription(description))...)
		all, err = append(all, made), errors.Join(err, failure)
		return made
	}
	g := gauges{
		paused:  gauge("belay.runs.paused", "Runs that are paused."),
		pending: gauge("belay.requests.pending", "Approvals, questions and unknown effects that wait for a person."),
		oldest:  gauge("belay.requests.oldest_age", "How long the oldest pending request has waited.", metric.WithUnit("s")),
		unknown: gauge("belay.effects.unknown", "Effects whose unknown outcome holds up a run or a watch."),
		failing: gauge("belay.watches.failing", "Active watches that cannot read or send."),
		quota:   gauge("belay.quota.used", "The used share of a quota. For users' quotas, the highest in the tenant.", metric.WithUnit("1")),
	}
	if err != nil {
		return nil, err
	}
	registration, err := meter.RegisterCallback(func(ctx context.Context, o metric.Observer) error {
		ctx, cancel := context.WithTimeout(ctx, readTimeout)
		defer cancel()
		if report, err := Read(ctx, s, quotas); err != nil {
			failed(err) // An error from here would cost the worker's other metrics too.
		} else {
			g.observe(o, report)
		}
		return nil
	}, all...)
	if err != nil {
		return nil, err
	}
	return registration.Unregister, nil
}

func (g gauges) observe(o metric.Observer, r Report) {
	for reason, runs := range r.Paused {
		o.ObserveFloat64(g.paused, float64(runs.Total()), metric.WithAttributes(attribute.String("belay.pause.reason", reason)))
	}
	var (
		pending int
		age     time.Duration
	)
	for _, requests := range r.Pending {
		pending, age = pending+requests.Count, max(age, time.Since(requests.Oldest))
	}
	o.ObserveFloat64(g.pending, float64(pending))
	o.ObserveFloat64(g.oldest, age.Seconds())
	o.ObserveFloat64(g.unknown, float64(r.UnknownEffects.Total()))
	o.ObserveFloat64(g.failing, float64(len(r.FailingWatches)))

	// A series for each user would be too many. The uses are in falling order, so the first is the highest.
	seen := map[attribute.Distinct]bool{}
	for _, use := range r.Quotas {
		scope := "user"
		if use.User == "" {
			scope = "tenant"
		}
		labels := attribute.NewSet(
			attribute.String("belay.tenant", use.Tenant), attribute.String("belay.quota.scope", scope), attribute.String("belay.quota.limit", use.Limit))
		if !seen[labels.Equivalent()] {
			seen[labels.Equivalent()] = true
			o.ObserveFloat64(g.quota, use.Share, metric.WithAttributeSet(labels))
		}
	}
}
