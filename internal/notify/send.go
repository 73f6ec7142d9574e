package notify

import (
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/store/journal"
	"github.com/belay/belay/watch"
)

const (
	pollInterval = time.Second
	sendTimeout  = time.Minute
	// The pause after a failed try doubles from firstRetry up to lastRetry.
	firstRetry = 5 * time.Second
	lastRetry  = 15 * time.Minute
	// giveUpAfter is how long a notice is tried, from when it was first due.
	giveUpAfter = 3 * 24 * time.Hour
)

// errNotDue means that another worker has dealt with a notice since this one read it.
var errNotDue = errors.New("the notice is no longer due")

// Run sends notices until ctx ends. A destination that is down delays only its own.
func (n *Notifier) Run(ctx context.Context) {
	if err := n.adopt(ctx); err != nil && ctx.Err() == nil {
		n.Logger.Warn("cannot look for the notices of changed destinations", zap.Error(err))
	}
	var senders sync.WaitGroup
	for _, r := range n.routes {
		senders.Go(func() {
			for ctx.Err() == nil {
				if err := n.sendDue(ctx, r); err != nil && ctx.Err() == nil {
					n.Logger.Warn("a notice was not sent, and will be tried again", zap.Stringer("to", r.To), zap.Error(err))
				}
				select {
				case <-time.After(pollInterval):
				case <-ctx.Done():
				}
			}
		})
	}
	senders.Wait()
}

// sendDue sends a route's notices that are due, oldest first, until one fails.
func (n *Notifier) sendDue(ctx context.Context, r route) error {
	for {
		notice, err := n.Store.NextNotice(ctx, r.id, n.Now())
		if errors.Is(err, store.ErrNotFound) {
			return nil
		} else if err != nil {
			return err
		}
		s := send{Notifier: n, route: r, notice: notice}
		// ErrNotFound means that the run has been removed, and the notice with it.
		if err := s.run(ctx); err != nil && !errors.Is(err, errNotDue) && !errors.Is(err, store.ErrNotFound) {
			return err
		}
	}
}

// send is one attempt to send a notice.
type send struct {
	*Notifier
	route  route
	notice store.Notice
	// owner is the identity of the notice's run.
	owner harness.Identity
}

func (s *send) run(ctx context.Context) error {
	root, err := s.Store.Run(ctx, s.notice.Run.Root())
	if err != nil {
		return err
	}
	s.owner = root.Identity
	switch holds, err := s.stillHolds(ctx); {
	case err != nil:
		return err
	case !holds:
		return s.drop(ctx)
	}
	if now := s.Now(); s.route.NextDelivery(now).After(now) {
		return s.change(ctx, func(notice *store.Notice) { notice.Due = s.route.NextDelivery(now) })
	}

	effect := journal.Effect[*store.RunTx, struct{}]{
		Key: s.notice.ID, Owner: string(root.Key), Hash: s.notice.ID, Lease: s.Lease, Repeatable: s.repeatable(),
		Transact: s.transact, MayTake: s.checkDue, OnStart: s.markDispatched, Run: s.dispatch,
		OnConfirm: func(ctx context.Context, tx *store.RunTx, _ struct{}) error { return tx.DeleteNotice(ctx, s.notice.ID) },
		OnUnknown: func(context.Context, *store.RunTx, error) error { return nil },
	}
	if _, canLookUp := s.route.To.(watch.Reconciler); canLookUp {
		effect.Reconcile = s.reconcile
	}
	failure := effect.Perform(ctx)
	switch {
	case failure == nil:
		return s.drop(ctx) // An earlier attempt may have confirmed it.
	case ctx.Err() != nil, errors.Is(failure, errNotDue):
		return failure
	case errors.Is(failure, journal.ErrUnknown) && effect.Reconcile == nil:
		s.warn("a notice may not have arrived, and is not sent again", failure)
		return s.drop(ctx)
	case s.Now().Sub(s.notice.CreatedAt) > giveUpAfter+s.route.RemindAfter:
		s.warn("a notice could not be sent, and is given up", failure)
		return s.drop(ctx)
	}
	return errors.Join(failure, s.postpone(ctx, failure))
}

func (s *send) warn(message string, err error) {
	s.Logger.Warn(message, zap.Stringer("to", s.route.To), zap.String("run", string(s.notice.Run)), zap.Error(err))
}

// stillHolds reports whether the run is still waiting or paused, if the notice says so.
func (s *send) stillHolds(ctx context.Context) (bool, error) {
	switch notice := s.notice; watch.NoticeEvent(notice.Event) {
	case watch.RunWaiting:
		request, err := store.OrZero(s.Store.Request(ctx, notice.Run, notice.Subject))
		return request.ID != "" && request.Decision == nil, err
	case watch.RunPaused:
		paused, err := s.Store.PausedSteps(ctx, notice.Run.Root())
		return slices.ContainsFunc(paused, func(step store.PausedStep) bool { return step.Pause.Reason == notice.Subject }), err
	}
	return true, nil
}

func (s *send) repeatable() bool {
	repeater, ok := s.route.To.(watch.Repeater)
	return ok && repeater.Repeatable()
}

func (s *send) transact(ctx context.Context, f func(*store.RunTx) error) error {
	return s.Store.UpdateRun(ctx, s.notice.Run.Root(), f)
}

// checkDue reads the notice again, under its tree's lock.
func (s *send) checkDue(ctx context.Context, tx *store.RunTx) error {
	notice, err := tx.Notice(ctx, s.notice.ID)
	if errors.Is(err, store.ErrNotFound) || err == nil && notice.Due.After(s.Now()) {
		return errNotDue
	} else if err == nil {
		s.notice = notice
	}
	return err
}

func (s *send) markDispatched(ctx context.Context, tx *store.RunTx) error {
	s.notice.Dispatched = s.Now()
	return tx.PutNotice(ctx, s.notice)
}

// change updates the stored notice, if there still is one.
func (s *send) change(ctx context.Context, f func(*store.Notice)) error {
	return s.transact(ctx, func(tx *store.RunTx) error {
		notice, err := tx.Notice(ctx, s.notice.ID)
		if err != nil {
			return err
		}
		f(&notice)
		return tx.PutNotice(ctx, notice)
	})
}

func (s *send) drop(ctx context.Context) error {
	return s.transact(ctx, func(tx *store.RunTx) error { return tx.DeleteNotice(ctx, s.notice.ID) })
}

func (s *send) postpone(ctx context.Context, failure error) error {
	return s.change(ctx, func(notice *store.Notice) {
		notice.Wait = min(max(2*notice.Wait, firstRetry), lastRetry)
		if busy, ok := errors.AsType[*watch.BusyError](failure); ok {
			notice.Wait = min(max(notice.Wait, busy.RetryAfter), lastRetry)
		}
		notice.Due = s.Now().Add(notice.Wait)
	})
}

// dispatch is the journal's Run hook.
func (s *send) dispatch(ctx context.Context, _ string) (struct{}, error) {
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	err := s.route.To.Send(ctx, s.env(), s.delivery())
	if err != nil && s.repeatable() {
		err = watch.NotSent(err) // It may have arrived, but sending it again does no harm.
	} else if err != nil && !errors.Is(err, harness.ErrNotApplied) {
		s.warn("nothing shows whether a notice arrived", err)
	}
	return struct{}{}, err
}

// reconcile is the journal's Reconcile hook.
func (s *send) reconcile(ctx context.Context, _ string) (struct{}, error) {
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	return struct{}{}, s.route.To.(watch.Reconciler).Reconcile(ctx, s.env(), s.delivery())
}

func (s *send) env() watch.Env {
	return watch.Env{Owner: s.owner, Root: s.route.Root, Access: watch.Access{All: true}, Now: s.Now}
}

func (s *send) delivery() watch.Delivery {
	stored := s.notice
	notice := watch.Notice{
		Event: watch.NoticeEvent(stored.Event), RunID: stored.Run.Root().RunID(), Tenant: s.owner.Tenant, User: s.owner.User, Reminder: stored.Reminder,
	}
	switch notice.Event {
	case watch.RunWaiting:
		notice.RequestID = stored.Subject
	case watch.RunFinished:
		notice.Status = stored.Subject
	}
	if s.ConsoleURL != "" {
		notice.URL = strings.TrimSuffix(s.ConsoleURL, "/") + "/runs/" + url.PathEscape(notice.RunID)
	}
	return watch.Delivery{Digest: notice.Digest(stored.ID, stored.Text), Dispatched: stored.Dispatched, Note: stored.Note, SaveNote: func(ctx context.Context, note string) error {
		return s.change(ctx, func(notice *store.Notice) { notice.Note = note })
	}}
}
