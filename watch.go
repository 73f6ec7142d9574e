package belay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"go.temporal.io/sdk/client"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/config/yamlfile"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/watcher"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/watch"
)

// changeTimeout is how long a client waits for a worker to change a watch.
const changeTimeout = time.Minute

// Watch is a handle to a stored watch. It does not need to be closed, and is safe
// for concurrent use.
type Watch struct {
	client *Client
	key    wire.WatchKey
}

// LoadWatch reads and validates a watch file that uses Belay's built-in sources
// and destinations. For a file that uses your own, call [watch.Load].
func LoadWatch(path string) (watch.Definition, error) {
	d, err := watch.Load(path, withBuiltinAdapters(watch.Adapters{}, runInFile{}))
	if _, isRun := d.Notify.(runInFile); err != nil || !isRun {
		return d, err
	}
	root, err := yamlfile.ParseFile(path)
	if err != nil {
		return d, err
	}
	request, err := readRun(root.At("notify").Without("type"), d.Root)
	d.Notify = RunDestination{Run: request}
	return d, err
}

// watches returns a watch engine with no adapters. That is enough for the
// operations that a client performs without a worker.
func (c *connection) watches() *watcher.Engine {
	return &watcher.Engine{Store: c.store, Now: time.Now}
}

// AddWatch activates a watch for the client's user. A worker on the watch's task
// queue first checks that the source and the destination work. The watch does not
// report anything that the source already holds.
//
// If the watch exists, a higher version updates it, and the same version repairs
// its Temporal Schedule. If the watch is refused, nothing changes and the error
// matches [ErrInvalid].
func (c *Client) AddWatch(ctx context.Context, d watch.Definition) (_ *Watch, err error) {
	proposal := store.WatchProposal{Owner: harness.Identity{Tenant: c.tenant, User: cmp.Or(c.user, defaultName)}}
	if d.Root, err = filepath.Abs(d.Root); err != nil {
		return nil, err
	}
	if err := c.storeRunDestination(&d); err != nil {
		return nil, invalid("watch %s: %w", d.ID, err)
	}
	if proposal.Spec, err = watcher.Encode(d, c.taskQueue); err == nil {
		err = snapshotTriageHarness(&proposal.Spec)
	}
	if err != nil {
		return nil, invalid("watch %s: %w", d.ID, err)
	}
	if err := cmp.Or(checkID("tenant", c.tenant), checkID("user", proposal.Owner.User)); err != nil {
		return nil, err
	}
	if err := c.checkTemporal(ctx); err != nil {
		return nil, err
	}

	// The definition may contain a secret URL, so it is passed to the worker through
	// the store, and stays out of Temporal's history.
	w, id := &Watch{c, wire.NewWatchKey(c.tenant, d.ID)}, uuid.NewString()
	if err := c.store.PutWatchProposal(ctx, id, proposal); err != nil {
		return nil, err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		_ = c.store.DeleteWatchProposal(ctx, id) // If this fails, a later proposal cleans up.
	}()
	if err := w.change(ctx, proposal.Spec.TaskQueue, id); err != nil {
		return nil, err
	}
	return w, nil
}

// change runs the workflow in which a worker activates the proposal, if one is
// given, and then brings the watch's Schedule and subscription up to date.
func (w *Watch) change(ctx context.Context, taskQueue, proposal string) error {
	options := client.StartWorkflowOptions{
		ID: w.key.Workflow("change-" + uuid.NewString()), TaskQueue: taskQueue, WorkflowExecutionTimeout: 24 * time.Hour,
		StaticSummary: "Belay watch: apply a change",
	}
	run, err := w.client.temporal.ExecuteWorkflow(ctx, options, wire.ChangeWatchWorkflow, wire.WatchChange{Watch: w.key, Proposal: proposal})
	if err != nil {
		return fmt.Errorf("watch %s: %w", w.ID(), err)
	}
	limited, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	var refusal string
	switch err := run.Get(limited, &refusal); {
	case err != nil && limited.Err() != nil && ctx.Err() == nil:
		return fmt.Errorf("watch %s: no worker on task queue %s answered within %s: start one", w.ID(), taskQueue, changeTimeout)
	case err != nil:
		return fmt.Errorf("watch %s: %w", w.ID(), err)
	case refusal != "":
		stored, err := store.OrZero(w.client.store.WatchProposal(ctx, proposal))
		return errors.Join(invalid("watch %s: %s", w.ID(), cmp.Or(stored.Refusal, refusal)), err)
	}
	return nil
}

// Watch returns the watch with the given ID, even if it has been deleted. If there
// is none, the error matches [ErrNotFound].
func (c *Client) Watch(ctx context.Context, id string) (*Watch, error) {
	_, err := c.watches().Find(ctx, harness.Identity{Tenant: c.tenant, User: c.user}, id)
	if errors.Is(err, store.ErrNotFound) {
		return nil, notFound("there is no watch %q", id)
	} else if err != nil {
		return nil, err
	}
	return &Watch{c, wire.NewWatchKey(c.tenant, id)}, nil
}

// Watches returns the status of each of the user's watches, or of every watch in
// the tenant if the client has no user. They are sorted by ID, and do not include
// their logs. It reads only the store, so it needs no worker.
func (c *Client) Watches(ctx context.Context) ([]watch.Status, error) {
	if err := checkID("tenant", c.tenant); err != nil {
		return nil, err
	}
	rows, err := c.store.Watches(ctx, harness.Identity{Tenant: c.tenant, User: c.user})
	if err != nil {
		return nil, err
	}
	statuses := make([]watch.Status, len(rows))
	for i, row := range rows {
		if statuses[i], err = c.watches().Status(ctx, row); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(statuses, func(a, b watch.Status) int { return strings.Compare(a.ID, b.ID) })
	return statuses, nil
}

// ID returns the watch's ID, which is unique within its tenant.
func (w *Watch) ID() string { return w.key.ID() }

// Status returns the watch's current status, including its log. It reads only the
// store, so it needs no worker.
func (w *Watch) Status(ctx context.Context) (status watch.Status, err error) {
	row, err := w.client.store.Watch(ctx, w.key)
	if err == nil {
		status, err = w.client.watches().Status(ctx, row)
	}
	if err == nil {
		status.Log, err = w.client.store.WatchLog(ctx, w.key)
	}
	return status, err
}

// Poll reads the source now, delivers any digest that is due, and returns when it
// has done both. It respects quiet hours, the cooldown and the daily cap, but
// skips the back-off that follows a failure. If reading or sending failed, it
// returns that error together with the report.
func (w *Watch) Poll(ctx context.Context) (report watch.Report, err error) {
	run, err := w.wake(ctx, wire.ByUser)
	if err != nil {
		return report, err
	}
	failure := run.Get(ctx, &report)
	row, err := w.client.store.Watch(ctx, w.key)
	if failure != nil {
		err = fmt.Errorf("watch %s: %w", w.ID(), failure)
	}
	for _, problem := range row.Problems {
		if problem.Part == watcher.PartSource || problem.Part == watcher.PartSend {
			err = errors.Join(err, fmt.Errorf("watch %s: %s: %s", w.ID(), problem.Part, problem.Message))
		}
	}
	return report, err
}

// Send is like [Watch.Poll], but the events that are pending now pass the quiet hours, the cooldown
// and the daily cap.
func (w *Watch) Send(ctx context.Context) (watch.Report, error) {
	if err := w.client.checkTemporal(ctx); err != nil {
		return watch.Report{}, err
	}
	if err := w.client.watches().SendNow(ctx, w.key); err != nil {
		return watch.Report{}, refusalToInvalid(err)
	}
	return w.Poll(ctx)
}

// CheckWatches is like [Client.Watches], but first asks Temporal whether the Schedule of each watch
// has been deleted or paused there. Workers ask that too, but only from time to time.
func (c *Client) CheckWatches(ctx context.Context) ([]watch.Status, error) {
	rows, err := c.store.Watches(ctx, c.who())
	if err == nil && slices.ContainsFunc(rows, func(row store.Watch) bool { return row.State == watch.Active }) {
		err = c.checkTemporal(ctx)
	}
	for _, row := range rows {
		if err == nil {
			err = c.watches().CheckSchedule(ctx, c.temporal.ScheduleClient(), row)
		}
	}
	if err != nil {
		return nil, err
	}
	return c.Watches(ctx)
}

// wake starts the workflow that polls the watch and delivers its digests.
func (w *Watch) wake(ctx context.Context, cause wire.WakeCause) (client.WorkflowRun, error) {
	row, err := w.client.store.Watch(ctx, w.key)
	if err != nil {
		return nil, err
	}
	if err := w.client.checkTemporal(ctx); err != nil {
		return nil, err
	}
	if row.State != watch.Active {
		return nil, invalid("watch %s is %s", w.ID(), row.State)
	}
	options := client.StartWorkflowOptions{ID: w.key.Workflow(string(cause) + "-" + uuid.NewString()), TaskQueue: row.Spec.TaskQueue, StaticSummary: "Belay watch: poll now"}
	return w.client.temporal.ExecuteWorkflow(ctx, options, wire.WakeWorkflow, wire.WatchWake{Watch: w.key, Cause: cause})
}

// Pause stops the watch from reading and sending. The watch keeps its cursor and
// its pending events, and a send that is in progress still finishes. Pause needs
// no worker.
func (w *Watch) Pause(ctx context.Context) error { return w.setState(ctx, watch.Paused) }

// Resume undoes [Watch.Pause] and starts a poll, which reports the mail that
// arrived while the watch was paused.
func (w *Watch) Resume(ctx context.Context) error {
	row, err := w.client.store.Watch(ctx, w.key)
	if err != nil {
		return err
	}
	if err := w.client.checkTemporal(ctx); err != nil {
		return err
	}
	// Unpause the Schedule before changing the stored state. In the other order, a
	// crash could leave an active watch that is never polled.
	if row.State == watch.Paused {
		row.State = watch.Active
		if err := watcher.SetSchedule(ctx, w.client.temporal.ScheduleClient(), row); err != nil {
			return err
		}
	}
	if err := w.setState(ctx, watch.Active); err != nil {
		return err
	}
	_, err = w.wake(ctx, wire.BySchedule)
	return err
}

// Delete ends the watch, removes its Schedule and its push subscription, and drops
// the events that it has not delivered. The watch's log is kept.
func (w *Watch) Delete(ctx context.Context) error {
	if err := w.setState(ctx, watch.Deleted); err != nil {
		return err
	}
	row, err := w.client.store.Watch(ctx, w.key)
	if err != nil {
		return err
	}
	// Only a worker can end a subscription. If the watch has none, no worker is needed.
	if row.SubscribedUntil.IsZero() {
		return w.client.watches().Retire(ctx, w.key)
	}
	return w.change(ctx, row.Spec.TaskQueue, "")
}

func (w *Watch) setState(ctx context.Context, state watch.State) error {
	engine := w.client.watches()
	if err := w.client.checkTemporal(ctx); err != nil {
		return err
	}
	if err := engine.SetState(ctx, w.key, state); err != nil {
		return refusalToInvalid(err)
	}
	return engine.SyncSchedule(ctx, w.client.temporal.ScheduleClient(), w.key)
}

// Resolve tells the watch what to do about a digest that may or may not have
// arrived. With [harness.Retry] the digest is sent again, and with any other
// resolution it is dropped from the queue. Unless the watch is paused, Resolve
// delivers whatever is then due before it returns.
func (w *Watch) Resolve(ctx context.Context, as harness.Resolution) error {
	if err := w.client.checkTemporal(ctx); err != nil {
		return err
	}
	if err := w.client.watches().Resolve(ctx, w.key, as); err != nil {
		return refusalToInvalid(err)
	}
	run, err := w.wake(ctx, wire.ByDigest)
	if errors.Is(err, ErrInvalid) {
		return nil
	} else if err != nil {
		return err
	}
	return run.Get(ctx, nil)
}

// refusalToInvalid makes a [*watcher.Refusal] match [ErrInvalid], and returns any
// other error unchanged.
func refusalToInvalid(err error) error {
	if _, ok := errors.AsType[*watcher.Refusal](err); ok {
		return invalid("%w", err)
	}
	return err
}
