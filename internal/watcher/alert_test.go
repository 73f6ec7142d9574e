package watcher_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/watcher"
	"github.com/belay/belay/watch"
)

// routeAlerts gives the rig a route for notices, and returns what receives them.
func (r *rig) routeAlerts() *sink {
	alerts := &sink{}
	r.Routes = map[string]watch.NoticeRoute{
		"all":      {To: destination{sink: alerts}},
		"stranger": {To: destination{sink: alerts}, Users: []string{"stranger"}},
	}
	return alerts
}

// alert does what a monitor does for the watch.
func (r *rig) alert(ctx context.Context, e *watcher.Engine) error {
	w, err := r.store.Watch(r.t.Context(), key)
	require.NoError(r.t, err)
	return e.Alert(ctx, w)
}

func (s *sink) texts() (texts []string) {
	for _, digest := range s.digests {
		texts = append(texts, digest.Text())
	}
	return texts
}

func TestAFailingWatchSaysSoOnceAndAgainWhenItRecovers(t *testing.T) {
	r := newRig(t)
	alerts := r.routeAlerts()
	r.add(define())
	alerts.before = once(errRefused)
	for _, err := range []error{&watch.BusyError{Err: errors.New("a brief limit")}, nil, errors.New("no login"), errors.New("still none"), nil, nil, nil} {
		r.feed.err = err
		r.after(10 * time.Second)
		_ = r.alert(t.Context(), r.Engine)
	}
	assert.Equal(t, []string{"Belay watch inbox is failing\nsource: no login", "Belay watch inbox has recovered"}, alerts.texts())
	assert.Equal(t, []string{"added", "failing", "recovered"}, r.actions())
}

func TestAnUnknownSendIsAnnouncedUnlessTheWatchResendsIt(t *testing.T) {
	for resend, want := range map[bool][]int{false: {0, 1}, true: {1, 0}} {
		r, d := newRig(t), define()
		alerts := r.routeAlerts()
		d.ResendUnknown = resend
		r.add(d)
		r.feed.add("a")
		r.sink.before = once(errLostRequest)
		r.after(0)
		r.after(time.Minute)
		require.NoError(t, r.alert(t.Context(), r.Engine))
		assert.Equal(t, want, []int{len(r.sink.digests), len(alerts.digests)})
	}
}

func TestResendingEndsAndThenAsksAPerson(t *testing.T) {
	r, d := newRig(t), define()
	d.ResendUnknown = true
	r.add(d)
	r.feed.add("a")
	r.sink.after = func() error { return errLostReply }
	for range 10 {
		r.after(time.Hour)
	}
	assert.Equal(t, []any{4, watch.HoldUnknown}, []any{len(r.sink.digests), r.status().Hold})
}

func TestACrashAtAnyStepNeverRepeatsAnAlert(t *testing.T) {
	for step, died := 0, true; died; step++ {
		r := newRig(t)
		alerts := r.routeAlerts()
		r.add(define())
		r.feed.err = errors.New("no login")
		r.after(0)

		ctx, cancel := context.WithCancel(t.Context())
		m := &mortal{Store: r.store, die: cancel}
		m.left.Store(int64(step))
		doomed := *r.Engine
		doomed.Store, doomed.Lease, alerts.after = m, 40*time.Millisecond, m.step
		_ = r.alert(ctx, &doomed)
		died, alerts.after = ctx.Err() != nil, nil
		cancel()

		_ = r.alert(t.Context(), r.Engine)
		require.NoError(t, r.alert(t.Context(), r.Engine))
		// Between recording that a send has begun and making it, a crash looks the same as a lost
		// reply. The first three steps come before that.
		require.LessOrEqual(t, len(alerts.digests), 1, step)
		if step < 3 || !died {
			require.Len(t, alerts.digests, 1, step)
		}
	}
}
