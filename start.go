package belay

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/config/roots"
	"github.com/belay/belay/internal/exec/git"
	"github.com/belay/belay/internal/graphs/drivername"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/internal/wire/temporalui"
)

// Start starts a run and returns without waiting for it. The run continues even if
// this process exits. If the run fails, the failure is in its result.
func (c *Client) Start(ctx context.Context, req Request) (*Run, error) {
	return c.start(ctx, req, store.NewRun{}, func(*store.Spec) {})
}

// start stores a run and then starts its workflow. If the process dies between
// these two steps, the next start with the same ID starts the workflow. If no such
// start comes, a worker marks the run as failed.
//
// adjust may change the spec before the defaults are applied.
func (c *Client) start(ctx context.Context, req Request, n store.NewRun, adjust func(*store.Spec)) (_ *Run, err error) {
	if n, err = c.newRun(req, n, adjust); err != nil {
		return nil, err
	}
	environment, err := c.newEnvironment(ctx, req, n)
	if err != nil {
		return nil, err
	}
	if err := c.checkTemporal(ctx); err != nil {
		return nil, err
	}
	if err := c.checkFolders(n.Spec); err != nil {
		return nil, invalid("%w", err)
	}
	run, row, isNew, err := c.create(ctx, n)
	if err != nil || row.Begun || row.Status.Finished() {
		return run, err
	}
	if err := c.saveEnvironment(row.Key, environment, isNew); err != nil {
		return run, err
	}
	return run, c.launch(ctx, row.Key)
}

// newRun checks a request, and completes n from it. It reads nothing and stores nothing.
func (c *Client) newRun(req Request, n store.NewRun, adjust func(*store.Spec)) (_ store.NewRun, err error) {
	id := cmp.Or(req.ID, runid.New())
	if err := checkID("run ID", id); err != nil {
		return n, err
	}
	n.Key, n.Graph = runid.NewKey(c.tenant, id), req.Graph
	if n.Identity, err = c.identity(cmp.Or(req.Session, id)); err != nil {
		return n, err
	}
	if n.Spec, err = req.spec(); err != nil {
		return n, err
	}
	adjust(&n.Spec)
	if n.Spec.Ref != "" && n.Spec.Repository == "" {
		return n, invalid("a ref needs a repository")
	}
	if err := isolate(&n, req.Attempts); err != nil {
		return n, err
	}
	n.Spec.Harness = cmp.Or(n.Spec.Harness, defaultHarness)
	n.Spec.TaskQueue = cmp.Or(n.Spec.TaskQueue, c.taskQueue)
	return n, checkInput(n)
}

// create stores a run, or finds the client's run that already has its ID.
func (c *Client) create(ctx context.Context, n store.NewRun) (run *Run, row store.Run, isNew bool, err error) {
	err = c.store.CreateRun(ctx, n)
	isNew = err == nil
	switch {
	case errors.Is(err, store.ErrNoAttachment), errors.Is(err, store.ErrNoRoot), errors.Is(err, runid.ErrTooLong), errors.As(err, new(*store.ContinuedError)):
		return nil, row, false, invalid("%w", err)
	case errors.Is(err, store.ErrNotFound):
		return nil, row, false, notFound("run %s has been removed", n.ForkOf.RunID())
	case err != nil && !errors.Is(err, store.ErrExists):
		return nil, row, false, err
	}
	run, row, err = c.find(ctx, n.Key.RunID())
	if errors.Is(err, ErrNotFound) || err == nil && run.checkOwner() != nil {
		return nil, row, false, invalid("the run ID %s is taken", n.Key.RunID())
	}
	return run, row, isNew, err
}

// isolate gives a root run its worktree, or the driver that gives one to each of its attempts.
func isolate(n *store.NewRun, attempts int) error {
	spec := &n.Spec
	spec.Worktree = spec.Worktree || attempts > 0
	switch {
	case spec.Worktree && spec.Workspace == "":
		return invalid("a worktree needs a workspace")
	case attempts > 1 && (spec.Driver.Name != "" || len(spec.Input) == 0):
		return invalid("several attempts need an agent, and a task of their own")
	case attempts > 1:
		spec.Attempts, spec.Driver = attempts, harness.Driver{Name: drivername.Attempts}
	default:
		spec.OwnWorktree = spec.Worktree
	}
	return nil
}

// checkFolders checks the folders that a run names, if the local host is to run it. That host
// shares this machine, so a missing folder can be refused at once.
func (c *Client) checkFolders(spec store.Spec) error {
	if c.home == "" {
		return nil
	}
	if spec.Repository != "" && spec.TaskQueue == DefaultTaskQueue {
		return fmt.Errorf("%w: on the local host, clone it yourself and name the folder as the workspace", store.ErrNoRoot)
	}
	if err := roots.CheckWorkspace(spec.Workspace); err != nil {
		return err
	}
	for _, folder := range spec.Writable {
		if _, err := os.Stat(folder); err != nil {
			return fmt.Errorf("the writable folder %s does not exist: create it first", folder)
		}
	}
	if _, found := git.Find(spec.Workspace); spec.Worktree && !found {
		return fmt.Errorf("the workspace %s is not in a git repository, which a worktree needs", spec.Workspace)
	}
	return nil
}

// launch starts the workflow of a stored run, unless it is running already.
func (c *Client) launch(ctx context.Context, key runid.Key) error {
	spec, err := store.SpecRecord.Get(ctx, c.store.Reader, key)
	if err != nil {
		return err
	}
	// Temporal may reuse the ID of a closed workflow. That is safe, because the
	// store refuses a second run with the same ID, and a second workflow would find
	// the stored steps of the first. It is also needed, so that an ID is free again
	// once its run has been removed from the store.
	options := client.StartWorkflowOptions{
		ID: string(key), TaskQueue: spec.TaskQueue, Priority: fairShare(key.Tenant()),
		WorkflowIDConflictPolicy: enums.WORKFLOW_ID_CONFLICT_POLICY_USE_EXISTING,
		WorkflowIDReusePolicy:    enums.WORKFLOW_ID_REUSE_POLICY_ALLOW_DUPLICATE,
	}
	if options.StaticSummary, options.StaticDetails, err = c.describeWorkflow(ctx, key, spec); err != nil {
		return err
	}
	if _, err := c.temporal.ExecuteWorkflow(ctx, options, wire.RunWorkflow, struct{}{}); err != nil {
		return fmt.Errorf("start run %s on Temporal (to try again, start it with the same ID): %w", key.RunID(), err)
	}
	return nil
}

// describeWorkflow returns what the Temporal UI says about a run. It quotes the task only if a worker
// of the run's queue has said that it is not private.
func (c *Client) describeWorkflow(ctx context.Context, key runid.Key, spec store.Spec) (summary, details string, err error) {
	private, err := c.store.QueueIsPrivate(ctx, spec.TaskQueue)
	if errors.Is(err, store.ErrNotFound) {
		summary, details = temporalui.Run(key, "", "")
		return summary, details, nil
	} else if err != nil || private || spec.Private {
		return "", "", err
	}
	summary, details = temporalui.Run(key, spec.Harness, spec.Task())
	return summary, details, nil
}

// fairShare returns the priority that makes Temporal divide a backlog evenly
// among tenants. A run's activities and children inherit it.
func fairShare(tenant string) temporal.Priority {
	const maxFairnessKeyBytes = 64
	if len(tenant) > maxFairnessKeyBytes {
		tenant = fmt.Sprintf("%x", sha256.Sum256([]byte(tenant)))
	}
	return temporal.Priority{FairnessKey: tenant}
}

// checkInput checks the task. A fork needs none, because it can take the task of
// the run that it comes from. Nor does a compaction.
func checkInput(n store.NewRun) error {
	if len(n.Spec.Input) == 0 && (n.ForkOf != "" || n.Spec.Compacts()) {
		return nil
	}
	if err := harness.ValidateInput(n.Spec.Input...); err != nil {
		return invalid("the task: %w", err)
	}
	return nil
}

func (c *Client) identity(session string) (harness.Identity, error) {
	id := harness.Identity{Tenant: c.tenant, User: cmp.Or(c.user, defaultName), Session: session}
	return id, cmp.Or(checkID("tenant", id.Tenant), checkID("user", id.User), checkID("session", id.Session))
}
