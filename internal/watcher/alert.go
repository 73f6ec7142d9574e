package watcher

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/store/journal"
	"github.com/belay/belay/watch"
)

// One transaction notes that a watch has begun or ceased to fail, and stores an alert for each
// destination. Each alert then goes through the effect journal, so it is never repeated. One that
// may have arrived is given up, because the inbox shows the failure too.

const (
	// A busy source or a refused send is no failure while it has taken at most this many tries,
	// and has lasted less than this long.
	toleratedFailures = 2
	toleratedFor      = time.Minute
	alertTimeout      = time.Minute
	giveUpAlertAfter  = 3 * 24 * time.Hour
	maxWaitingAlerts  = 50
)

// nextHealth returns whether the watch should now count as failing, and why.
func nextHealth(w store.Watch, now time.Time) (failing bool, why string) {
	if w.State != watch.Active {
		return w.Failing, ""
	}
	for _, problem := range w.Problems {
		tries := w.PollWait.Failures
		if problem.Part == PartSend && w.Digest != nil {
			tries = w.Digest.Wait.Failures
		}
		isBrief := !w.Failing && problem.Part != PartSchedule && tries > 0 && tries <= toleratedFailures && now.Sub(problem.Since) < toleratedFor
		if _, fails := (watch.Status{State: w.State, Problems: []watch.Problem{problem}}).Failure(); fails && !isBrief {
			return true, problem.Part + ": " + problem.Message
		}
	}
	return false, ""
}

// needsAlert reports whether [Engine.Alert] has anything to do.
func needsAlert(w store.Watch, now time.Time) bool {
	failing, _ := nextHealth(w, now)
	return failing != w.Failing || slices.ContainsFunc(w.Alerts, func(a store.Alert) bool { return !a.Wait.Until.After(now) })
}

// Alert announces a change in a watch's health, and sends the alerts that are due.
func (e *Engine) Alert(ctx context.Context, w store.Watch) error {
	err := e.Store.UpdateWatch(ctx, w.Key, func(tx *store.WatchTx) error {
		defer func() { w = tx.W }()
		return e.noteHealth(ctx, tx)
	})
	if err != nil {
		return err
	}
	// Each destination gets its alerts in order, so only the first of each can be due.
	seen := map[string]bool{}
	for _, alert := range w.Alerts {
		if !seen[alert.Route] && !alert.Wait.Until.After(e.Now()) {
			err = errors.Join(err, e.sendAlert(ctx, w, alert))
		}
		seen[alert.Route] = true
	}
	return err
}

func (e *Engine) noteHealth(ctx context.Context, tx *store.WatchTx) error {
	w := &tx.W
	failing, why := nextHealth(*w, e.Now())
	if failing == w.Failing {
		return nil
	}
	event := watch.WatchRecovered
	if failing {
		event = watch.WatchFailing
	}
	if len(w.Alerts) == 0 {
		if err := tx.ForgetEffects(ctx, alertOwner(*w)); err != nil {
			return err
		}
	}
	for _, route := range e.alertRoutes(*w, event) {
		id := sha256.Sum256(fmt.Appendf(nil, "%s %d %d %s", w.Key, w.AddedAt.UnixMicro(), w.Logged, route))
		w.Alerts = append(w.Alerts, store.Alert{ID: fmt.Sprintf("%.16x", id), Route: route, Event: event, Text: why, CreatedAt: e.Now()})
	}
	w.Failing, w.Alerts = failing, w.Alerts[max(len(w.Alerts)-maxWaitingAlerts, 0):]
	return e.log(ctx, tx, string(event), "", "")
}

func alertOwner(w store.Watch) string { return w.Key.Workflow("alerts") }

// alertRoutes returns the value of [store.Alert.Route] for each destination that wants an alert.
func (e *Engine) alertRoutes(w store.Watch, event watch.NoticeEvent) []string {
	if w.Spec.Alert != nil {
		return []string{""}
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(e.Routes)), func(id string) bool {
		return !e.Routes[id].Wants(event, w.Owner.Tenant, w.Owner.User)
	})
}

func (e *Engine) sendAlert(ctx context.Context, w store.Watch, alert store.Alert) error {
	// change runs f on the stored alerts, unless another worker has dealt with this one.
	change := func(ctx context.Context, f func(tx *store.WatchTx, at int) error) error {
		return e.Store.UpdateWatch(ctx, w.Key, func(tx *store.WatchTx) error {
			at := slices.IndexFunc(tx.W.Alerts, func(a store.Alert) bool { return a.ID == alert.ID })
			if at < 0 {
				return errors.Join(errStale, journal.ErrOwnerGone)
			}
			return f(tx, at)
		})
	}
	route, known := e.Routes[alert.Route]
	if due := route.NextDelivery(e.Now()); known && due.After(e.Now()) {
		return change(ctx, func(tx *store.WatchTx, at int) error { tx.W.Alerts[at].Wait.Until = due; return nil })
	}
	failure := journal.Effect[*store.WatchTx, struct{}]{
		Key: alert.ID, Owner: alertOwner(w), Hash: alert.ID, Lease: e.Lease,
		Transact: func(ctx context.Context, f func(*store.WatchTx) error) error {
			return change(ctx, func(tx *store.WatchTx, _ int) error { return f(tx) })
		},
		OnStart: func(context.Context, *store.WatchTx) error { return nil },
		Run: func(ctx context.Context, _ string) (struct{}, error) {
			return struct{}{}, e.dispatchAlert(ctx, w, alert)
		},
		OnConfirm: func(context.Context, *store.WatchTx, struct{}) error { return nil },
		OnUnknown: func(context.Context, *store.WatchTx, error) error { return nil },
	}.Perform(ctx)

	unsent := errors.Is(failure, harness.ErrNotApplied)
	if failure != nil && !unsent && !errors.Is(failure, journal.ErrUnknown) {
		return failure
	}
	return errors.Join(failure, change(ctx, func(tx *store.WatchTx, at int) error {
		if unsent && e.Now().Sub(alert.CreatedAt) < giveUpAlertAfter {
			tx.W.Alerts[at].Wait = e.backOff(alert.Wait, firstSendRetry, failure)
		} else {
			tx.W.Alerts = slices.Delete(tx.W.Alerts, at, at+1)
		}
		return nil
	}))
}

// dispatchAlert sends an alert once.
func (e *Engine) dispatchAlert(ctx context.Context, w store.Watch, alert store.Alert) error {
	route, env := e.Routes[alert.Route], e.env(w)
	if alert.Route == "" {
		d, err := e.definition(ctx, w)
		if err != nil {
			return watch.NotSent(err)
		}
		route.To = d.Alert
	} else {
		env.Root, env.Access = route.Root, watch.Access{All: true}
	}
	if route.To == nil {
		return watch.NotSent(errors.New("the alert's destination has been removed"))
	}

	notice := watch.Notice{Event: alert.Event, WatchID: w.Key.ID(), Tenant: w.Owner.Tenant, User: w.Owner.User}
	if e.ConsoleURL != "" {
		notice.URL = strings.TrimSuffix(e.ConsoleURL, "/") + "/watches/" + url.PathEscape(notice.WatchID)
	}
	ctx, cancel := context.WithTimeout(ctx, alertTimeout)
	defer cancel()
	keepNoNote := func(context.Context, string) error { return nil } // An alert is never looked up.
	err := route.To.Send(ctx, env, watch.Delivery{Digest: notice.Digest(alert.ID, alert.Text), Dispatched: e.Now(), SaveNote: keepNoNote})
	if repeater, ok := route.To.(watch.Repeater); err != nil && ok && repeater.Repeatable() {
		return watch.NotSent(err) // It may have arrived, but sending it again does no harm.
	}
	return err
}
