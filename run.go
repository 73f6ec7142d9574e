package belay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.temporal.io/api/serviceerror"

	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/store"
)

// Run is a handle to a run. It does not need to be closed, and is safe for concurrent
// use.
type Run struct {
	client   *Client
	key      runid.Key
	identity harness.Identity
	// createdAt tells the run from a later one that has the same ID.
	createdAt time.Time
}

var errRemoved = notFound("the run has been removed")

// load returns the run's row. Once a run has been removed, somebody else may start another with its
// ID, and the handle must not reach that one.
func (r *Run) load(ctx context.Context) (store.Run, error) {
	row, err := r.client.store.Run(ctx, r.key)
	if errors.Is(err, store.ErrNotFound) || err == nil && !row.CreatedAt.Equal(r.createdAt) {
		return store.Run{}, errRemoved
	}
	return row, err
}

// Run returns the run with the given ID, which may be a child run. If there is none,
// the error matches [ErrNotFound].
func (c *Client) Run(ctx context.Context, id string) (*Run, error) {
	run, _, err := c.find(ctx, id)
	return run, err
}

// find returns a run and its row in the store, if the client owns it or is one of its
// reviewers or approvers.
func (c *Client) find(ctx context.Context, id string) (*Run, store.Run, error) {
	absent := notFound("there is no run %q", id)
	if slices.ContainsFunc(append(strings.Split(id, "/"), c.tenant), func(part string) bool { return !runid.Valid(part) }) {
		return nil, store.Run{}, absent
	}
	row, err := c.store.Run(ctx, runid.NewKey(c.tenant, id))
	if errors.Is(err, store.ErrNotFound) {
		return nil, row, absent
	} else if err != nil {
		return nil, row, err
	}
	run := &Run{client: c, key: row.Key, identity: row.Identity, createdAt: row.CreatedAt}
	if run.checkOwner() != nil {
		spec, err := store.SpecRecord.Get(ctx, c.store.Reader, row.Key)
		if err != nil {
			return nil, row, err
		}
		if slices.Contains(spec.Reviewers, c.user) {
			return run, row, nil
		}
		if isApprover, err := c.store.IsApprover(ctx, row.Key, c.user); err != nil || !isApprover {
			return nil, row, cmp.Or(err, absent)
		}
	}
	return run, row, nil
}

// checkOwner returns an error unless the client is the run's user, or acts for the
// whole tenant. A reviewer is not an owner.
func (r *Run) checkOwner() error {
	if user := r.client.user; user != "" && user != r.identity.User {
		return &harness.Rejection{Reason: harness.RejectWrongReviewer, Message: fmt.Sprintf("run %s belongs to %s", r.ID(), r.identity.User)}
	}
	return nil
}

// ID returns the run's ID, which is unique within its tenant.
func (r *Run) ID() string { return r.key.RunID() }

// Summary holds the facts about a run that [Client.List] returns.
type Summary struct {
	ID     string         `json:"id"`
	Status harness.Status `json:"status"`
	harness.Identity
	Harness   string `json:"harness"`
	Workspace string `json:"workspace,omitempty"`
	// Title is the start of the task, on one line.
	Title string `json:"title"`
	// WorkflowID is the ID of the run's Temporal workflow. Use it to send signals with
	// Temporal's own tools.
	WorkflowID string    `json:"workflow_id"`
	CreatedAt  time.Time `json:"created_at"`
	FinishedAt time.Time `json:"finished_at,omitzero"`
	// Paused is set while the run or one of its children is paused. Of several pauses,
	// it is the oldest.
	Paused *harness.Pause `json:"paused,omitempty"`
}

// summarize returns a run's summary. waiting says whether it has a pending request.
func (c *Client) summarize(ctx context.Context, run store.Run, waiting bool) (Summary, error) {
	if run.Status == harness.Running && waiting {
		run.Status = harness.AwaitingInput
	}
	summary := Summary{
		ID: run.Key.RunID(), Status: run.Status, Identity: run.Identity, Harness: run.Harness, Workspace: run.Workspace,
		Title: run.Title, WorkflowID: workflowOf(run), CreatedAt: run.CreatedAt, FinishedAt: run.FinishedAt,
	}
	if run.Status.Finished() {
		return summary, nil
	}
	paused, err := c.store.PausedSteps(ctx, run.Key)
	if len(paused) > 0 {
		summary.Paused = &paused[0].Pause
	}
	return summary, err
}

// Info is the current state of a run.
type Info struct {
	Summary
	// Model is the main model. It is empty until a worker has begun the run.
	Model string `json:"model,omitempty"`
	// Driver names what decides the run's steps, such as "agent", "graph" or "team". It too is empty until the run has begun.
	Driver    string `json:"driver,omitempty"`
	TaskQueue string `json:"task_queue"`
	// SleepsUntil is set while the run's agent sleeps in the tool "wait".
	SleepsUntil time.Time        `json:"sleeps_until,omitzero"`
	Budget      budgets.Snapshot `json:"budget"`
	// Pending lists the requests, of the run and its children, that are waiting for a
	// person. The oldest is first.
	Pending []harness.Request `json:"pending"`
	// WaitingFor describes the worker that the run needs, if no such worker is
	// running.
	WaitingFor string `json:"waiting_for,omitempty"`
	// LastSeq is the newest event that the other fields reflect.
	LastSeq int64 `json:"last_seq"`
	// Result is set once the run has finished.
	Result *harness.Result `json:"result,omitempty"`
	// Unresolved lists the calls of a finished graph, plan or team whose effects are
	// unknown. Settle each with [Run.Resolve] before you call [Run.Continue].
	Unresolved []harness.Request `json:"unresolved,omitempty"`
	// ContinuedAs is the ID of the run that continues this graph, plan or team, if any.
	ContinuedAs string `json:"continued_as,omitempty"`
}

// Info returns the current state of the run. It reads only the store.
func (r *Run) Info(ctx context.Context) (info Info, err error) {
	s := r.client.store
	if info.LastSeq, err = s.LastSeq(ctx, r.key); err != nil {
		return info, err
	}
	if info.Pending, err = r.pending(ctx); err != nil {
		return info, err
	}
	run, err := r.load(ctx)
	if err != nil {
		return info, err
	}
	if info.Summary, err = r.client.summarize(ctx, run, len(info.Pending) > 0); err != nil {
		return info, err
	}

	spec, err := store.SpecRecord.Get(ctx, s.Reader, r.key)
	if err != nil {
		return info, err
	}
	snapshot, err := store.OrZero(store.SnapshotRecord.Get(ctx, s.Reader, r.key))
	if err != nil {
		return info, err
	}
	info.Model, info.Driver, info.TaskQueue = snapshot.Models[harness.MainRole].Name, snapshot.Driver, spec.TaskQueue

	if !run.Status.Finished() {
		if info.WaitingFor, err = r.client.missingWorker(ctx, run, spec.TaskQueue); err != nil {
			return info, err
		}
		calls, err := s.OpenCalls(ctx, r.key)
		if err != nil {
			return info, err
		}
		for _, call := range calls {
			if call.Delegated != nil && call.Delegated.WaitUntil.After(info.SleepsUntil) {
				info.SleepsUntil = call.Delegated.WaitUntil
			}
		}
	}

	ledger, err := s.Ledger(ctx, r.key)
	info.Budget = ledger.Snapshot()
	if err != nil || !run.Status.Finished() {
		return info, err
	}
	next, err := store.OrZero(store.ContinuedRecord.Get(ctx, s.Reader, r.key))
	if err != nil {
		return info, err
	}
	info.ContinuedAs = next.RunID()
	if info.Unresolved, err = r.unresolved(ctx, run); err != nil {
		return info, err
	}
	result, err := store.ResultRecord.Get(ctx, s.Reader, r.key)
	info.Result, info.Pending = &result, []harness.Request{}
	return info, err
}

func (r *Run) pending(ctx context.Context) ([]harness.Request, error) {
	open, err := r.client.store.OpenRequests(ctx, r.key)
	pending := []harness.Request{}
	for _, request := range open {
		if !request.Queued && r.isSelfOrDescendant(request.RunID) {
			pending = append(pending, request.Request)
		}
	}
	return pending, err
}

// isSelfOrDescendant reports whether id names this run or one of its descendants.
func (r *Run) isSelfOrDescendant(id string) bool {
	return id == r.ID() || strings.HasPrefix(id, r.ID()+"/")
}

// Result waits for the run to end. If the run fails, the failure is in the result, and
// the error is nil.
func (r *Run) Result(ctx context.Context) (result harness.Result, err error) {
	err = r.await(ctx, func(store.Run) (done bool, err error) {
		result, err = store.OrZero(store.ResultRecord.Get(ctx, r.client.store.Reader, r.key))
		return result.Status != "", err
	})
	if err != nil {
		return harness.Result{}, err
	}
	return result, nil
}

// Cancel asks the run and its children to stop, and returns without waiting. The run
// ends once the work that is in progress has stopped, and nothing is undone.
// Cancelling a finished run does nothing.
func (r *Run) Cancel(ctx context.Context) error {
	if err := r.checkOwner(); err != nil {
		return err
	}
	run, err := r.load(ctx)
	if err != nil || run.Status.Finished() {
		return err
	}
	if err := r.client.checkTemporal(ctx); err != nil {
		return err
	}
	// Record the cancel in the store first. From then on no effect can start, and if
	// this process dies before it tells Temporal, a worker tells Temporal instead.
	if err := r.client.store.MarkCancelling(ctx, r.key); err != nil {
		return err
	}
	if err := r.client.temporal.CancelWorkflow(ctx, string(r.key), ""); err != nil && !workflowGone(err) {
		return fmt.Errorf("the cancel of run %s is stored, and a worker will deliver it, but Temporal did not take it now: %w", r.ID(), err)
	}
	return nil
}

func workflowGone(err error) bool {
	_, gone := errors.AsType[*serviceerror.NotFound](err)
	return gone
}

// Artifact returns a large value that is stored for the run's session: the full output
// of a tool, the full data of an event, archived turns or an attachment. Reviewers
// cannot read artifacts.
func (r *Run) Artifact(ctx context.Context, id string) ([]byte, error) {
	run, err := r.load(ctx)
	if err != nil {
		return nil, err
	}
	body, err := r.client.store.RunArtifact(ctx, run, id)
	if r.checkOwner() != nil || errors.Is(err, store.ErrNotFound) {
		return nil, notFound("run %s has no artifact %q", r.ID(), id)
	}
	return body, err
}

// workflowOf returns the ID of the workflow that does a run's work. A child that completed without
// ever beginning was worked out by its parent.
func workflowOf(run store.Run) string {
	if run.Status == harness.Completed && !run.Begun {
		return string(cmp.Or(run.Key.Parent(), run.Key))
	}
	return string(run.Key)
}
