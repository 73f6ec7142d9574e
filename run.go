package belay

import (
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

// Run is a handle on a run. It holds nothing open, and is safe for concurrent use.
type Run struct {
	client   *Client
	key      runid.Key
	identity harness.Identity
}

// Run returns the run with an ID, which may be a child's, or [ErrNotFound].
func (c *Client) Run(ctx context.Context, id string) (*Run, error) {
	run, _, err := c.find(ctx, id)
	return run, err
}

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
	run := &Run{client: c, key: row.Key, identity: row.Identity}
	if run.owned() != nil {
		spec, err := store.SpecRecord.Get(ctx, c.store.Reader, row.Key)
		if err != nil {
			return nil, row, err
		}
		if !slices.Contains(spec.Reviewers, c.user) {
			return nil, row, absent
		}
	}
	return run, row, nil
}

// owned refuses a client that is only a reviewer.
func (r *Run) owned() error {
	if user := r.client.user; user != "" && user != r.identity.User {
		return &harness.Rejection{Reason: harness.RejectWrongReviewer, Message: fmt.Sprintf("run %s belongs to %s", r.ID(), r.identity.User)}
	}
	return nil
}

// ID returns the run's ID, which is unique within its tenant.
func (r *Run) ID() string { return r.key.RunID() }

// Summary is a run's line in a list.
type Summary struct {
	ID     string         `json:"id"`
	Status harness.Status `json:"status"`
	harness.Identity
	Harness   string `json:"harness"`
	Workspace string `json:"workspace,omitempty"`
	// Title is the start of the task, on one line.
	Title string `json:"title"`
	// WorkflowID is the run's name in Temporal, to which signals go.
	WorkflowID string    `json:"workflow_id"`
	CreatedAt  time.Time `json:"created_at"`
	FinishedAt time.Time `json:"finished_at,omitzero"`
}

func summarise(run store.Run, waiting bool) Summary {
	if run.Status == harness.Running && waiting {
		run.Status = harness.AwaitingInput
	}
	return Summary{
		ID: run.Key.RunID(), Status: run.Status, Identity: run.Identity, Harness: run.Harness, Workspace: run.Workspace,
		Title: run.Title, WorkflowID: string(run.Key), CreatedAt: run.CreatedAt, FinishedAt: run.FinishedAt,
	}
}

// Info is where a run stands.
type Info struct {
	Summary
	// Model is the main model, once a worker has settled it.
	Model     string           `json:"model,omitempty"`
	TaskQueue string           `json:"task_queue"`
	Budget    budgets.Snapshot `json:"budget"`
	// Pending lists what the run and its children wait for a person to answer,
	// oldest first.
	Pending []harness.Request `json:"pending"`
	// WaitingFor names the worker that the run needs, if that is missing.
	WaitingFor string `json:"waiting_for,omitempty"`
	// LastSeq is the newest event that the other fields reflect.
	LastSeq int64 `json:"last_seq"`
	// Result is set once the run has finished.
	Result *harness.Result `json:"result,omitempty"`
}

// Info returns where the run stands. It reads only the store.
func (r *Run) Info(ctx context.Context) (info Info, err error) {
	s := r.client.store
	if info.LastSeq, err = s.LastSeq(ctx, r.key); err != nil {
		return info, err
	}
	if info.Pending, err = r.pending(ctx); err != nil {
		return info, err
	}
	run, err := s.Run(ctx, r.key)
	if err != nil {
		return info, err
	}
	info.Summary = summarise(run, len(info.Pending) > 0)

	spec, err := store.SpecRecord.Get(ctx, s.Reader, r.key)
	if err != nil {
		return info, err
	}
	pin, err := store.OrZero(store.SnapshotRecord.Get(ctx, s.Reader, r.key))
	if err != nil {
		return info, err
	}
	info.Model, info.TaskQueue = pin.Models[harness.MainRole].Name, spec.TaskQueue

	if !run.Status.Finished() {
		if info.WaitingFor, err = r.client.missingWorker(ctx, run, spec.TaskQueue); err != nil {
			return info, err
		}
	}

	ledger, err := s.Ledger(ctx, r.key)
	if info.Budget = ledger.Snapshot(); err != nil || !run.Status.Finished() {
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
		if !request.Queued && r.covers(request.RunID) {
			pending = append(pending, request.Request)
		}
	}
	return pending, err
}

// covers reports whether an ID is that of the run or of a descendant.
func (r *Run) covers(id string) bool { return id == r.ID() || strings.HasPrefix(id, r.ID()+"/") }

// Result waits for the run to end. A run that fails has a result, not an error.
func (r *Run) Result(ctx context.Context) (result harness.Result, err error) {
	err = r.client.poll(ctx, func() (done bool, err error) {
		if result, err = store.ResultRecord.Get(ctx, r.client.store.Reader, r.key); errors.Is(err, store.ErrNotFound) {
			_, err = r.client.store.LastSeq(ctx, r.key) // It may have been removed.
			return false, err
		}
		return true, err
	})
	return result, err
}

// Cancel asks the run and its children to stop, and returns at once. Work that has
// started is awaited, and nothing is undone. Cancelling a finished run does nothing.
func (r *Run) Cancel(ctx context.Context) error {
	if err := r.owned(); err != nil {
		return err
	}
	run, err := r.client.store.Run(ctx, r.key)
	if err != nil || run.Status.Finished() {
		return err
	}
	if err := r.client.checkTemporal(ctx); err != nil {
		return err
	}
	// The store comes first. From then on no effect can start, and if this process
	// dies before it tells Temporal, a worker does so.
	if err := r.client.store.UpdateRun(ctx, r.key, func(tx *store.RunTx) error {
		if !tx.Run.Status.Finished() {
			tx.Run.Status = harness.Cancelling
		}
		return nil
	}); err != nil {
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

// Artifact returns a large value of the run's session: a tool's whole output, an
// event's whole data, archived turns or an attachment. Only the run's own user
// can read one.
func (r *Run) Artifact(ctx context.Context, id string) ([]byte, error) {
	run, err := r.client.store.Run(ctx, r.key)
	if err != nil {
		return nil, err
	}
	body, err := r.client.store.RunArtifact(ctx, run, id)
	if r.owned() != nil || errors.Is(err, store.ErrNotFound) {
		return nil, notFound("run %s has no artifact %q", r.ID(), id)
	}
	return body, err
}
