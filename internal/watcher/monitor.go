package watcher

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.temporal.io/sdk/client"
	"go.uber.org/zap"

	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/watch"
)

const (
	// A watch's Schedule is checked this often, and not until the watch has had this long to get one.
	scheduleCheckInterval = 20 * time.Second
	// A listener that has lost its connection waits this long. The polls go on meanwhile.
	relistenAfter = 30 * time.Second
	listenerLease = 2 * time.Minute
)

// Monitor does the part of a worker's watches that no workflow can do. It checks their Schedules,
// because a watch that has lost its Schedule has no workflow. It sends their alerts, and it keeps the
// connections of the sources that listen.
type Monitor struct {
	*Engine
	Schedules client.ScheduleClient
	Logger    *zap.Logger
	TaskQueue string
	// Interval is how often to look at the stored watches.
	Interval time.Duration
	// WorkerID is set if several workers share the store. Each source then has one listener.
	WorkerID string
	// Wake starts a poll.
	Wake func(context.Context, store.Watch) error

	work sync.WaitGroup
	// busy holds a key for each task that is running.
	busy sync.Map
}

// Run works until ctx ends.
func (m *Monitor) Run(ctx context.Context) {
	defer m.work.Wait()
	listeners := map[listenerKey]context.CancelFunc{}
	var schedulesChecked time.Time
	for ctx.Err() == nil {
		watches, err := m.Store.LiveWatches(ctx)
		if err == nil {
			checkSchedules := time.Since(schedulesChecked) > scheduleCheckInterval
			if checkSchedules {
				schedulesChecked = time.Now()
			}
			m.visit(ctx, watches, listeners, checkSchedules)
		}
		pause(ctx, m.Interval)
	}
}

// listenerKey changes whenever a watch's listener must start afresh.
type listenerKey struct {
	watch   wire.WatchKey
	awakeAt int64
}

func (m *Monitor) visit(ctx context.Context, watches []store.Watch, listeners map[listenerKey]context.CancelFunc, checkSchedules bool) {
	wanted := map[listenerKey]bool{}
	var scheduled []store.Watch
	for _, w := range watches {
		if w.Spec.TaskQueue != m.TaskQueue {
			continue
		}
		if needsAlert(w, m.Now()) {
			m.start(ctx, "send the alerts of "+string(w.Key), func() error { return m.Alert(ctx, w) })
		}
		if m.Now().Sub(w.AwakeAt) > scheduleCheckInterval {
			scheduled = append(scheduled, w)
		}
		key := listenerKey{w.Key, w.AwakeAt.UnixMicro()}
		wanted[key] = w.State == watch.Active
		if wanted[key] && listeners[key] == nil {
			listening, stop := context.WithCancel(ctx)
			listeners[key] = stop
			m.work.Go(func() { m.keepListening(listening, w) })
		}
	}
	for key, stop := range listeners {
		if !wanted[key] {
			stop()
			delete(listeners, key)
		}
	}
	if checkSchedules {
		m.start(ctx, "check the Schedules of watches", func() (err error) {
			for _, w := range scheduled {
				err = errors.Join(err, m.CheckSchedule(ctx, m.Schedules, w))
			}
			return err
		})
	}
}

// start runs a task in the background, unless it is still running.
func (m *Monitor) start(ctx context.Context, task string, f func() error) {
	if _, running := m.busy.LoadOrStore(task, true); running {
		return
	}
	m.work.Go(func() {
		defer m.busy.Delete(task)
		if err := f(); err != nil && ctx.Err() == nil && !errors.Is(err, errStale) {
			m.Logger.Warn("cannot "+task, zap.Error(err))
		}
	})
}

// keepListening listens to a watch's source until ctx ends, if the source is one that listens.
func (m *Monitor) keepListening(ctx context.Context, w store.Watch) {
	for ctx.Err() == nil {
		d, err := m.definition(ctx, w)
		listener, ok := d.Source.(watch.Listener)
		if !ok || !listener.Listens() {
			return
		}
		if err == nil {
			err = m.listen(ctx, w, listener)
		}
		if err != nil && ctx.Err() == nil && !errors.Is(err, errStale) {
			m.Logger.Warn("cannot listen to the source of a watch, which still polls", zap.String("watch", string(w.Key)), zap.Error(err))
		}
		pause(ctx, relistenAfter)
	}
}

// listen listens for as long as this worker holds the watch's lease for that.
func (m *Monitor) listen(ctx context.Context, w store.Watch, listener watch.Listener) error {
	if err := m.leaseListener(ctx, w.Key); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	m.work.Go(func() {
		defer stop()
		for pause(ctx, listenerLease/3) {
			if m.leaseListener(ctx, w.Key) != nil {
				return
			}
		}
	})
	return listener.Listen(ctx, m.env(w), func() {
		if err := m.Wake(ctx, w); err != nil && ctx.Err() == nil {
			m.Logger.Warn("cannot wake a watch", zap.String("watch", string(w.Key)), zap.Error(err))
		}
	})
}

// leaseListener takes or renews the right to listen. It returns errStale if another worker has it.
func (m *Monitor) leaseListener(ctx context.Context, key wire.WatchKey) error {
	if m.WorkerID == "" {
		return nil
	}
	return m.Store.UpdateWatch(ctx, key, func(tx *store.WatchTx) error {
		if tx.W.Listener != m.WorkerID && tx.W.ListensUntil.After(m.Now()) {
			return errStale
		}
		tx.W.Listener, tx.W.ListensUntil = m.WorkerID, m.Now().Add(listenerLease)
		return nil
	})
}

// pause waits for a time, and reports whether ctx is still live.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
