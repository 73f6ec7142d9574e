package belay

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
)

// Start starts a run and returns at once. The run goes on whatever becomes of
// this process, and its own failures are in its result.
func (c *Client) Start(ctx context.Context, req Request) (*Run, error) {
	return c.start(ctx, req, store.NewRun{}, func(*store.Spec) {})
}

// start stores a run and then starts its workflow. If the process dies between
// the two, the next start with that ID completes them, or else a worker fails the run.
func (c *Client) start(ctx context.Context, req Request, n store.NewRun, adjust func(*store.Spec)) (_ *Run, err error) {
	id := cmp.Or(req.ID, newID())
	n.Key = wire.NewKey(c.tenant, id)
	if n.Identity, err = c.identity(cmp.Or(req.Session, id)); err != nil {
		return nil, cmp.Or(checkID("run ID", id), err)
	}
	if n.Spec, err = req.spec(); err != nil {
		return nil, err
	}
	adjust(&n.Spec)
	n.Graph = req.Graph
	n.Spec.TaskQueue = cmp.Or(n.Spec.TaskQueue, c.taskQueue)
	if err := cmp.Or(checkID("run ID", id), checkInput(n), c.reachable()); err != nil {
		return nil, err
	}
	if c.home != "" {
		if err := checkLocalWorkspace(n.Spec.Workspace); err != nil {
			return nil, err
		}
	}

	if err := c.store.CreateRun(ctx, n); errors.Is(err, store.ErrNoAttachment) {
		return nil, invalid("%w", err)
	} else if errors.Is(err, store.ErrNotFound) {
		return nil, notFound("run %s has been removed", n.ForkOf.RunID())
	} else if err != nil && !errors.Is(err, store.ErrExists) {
		return nil, err
	}
	run, row, err := c.find(ctx, id)
	if errors.Is(err, ErrNotFound) || err == nil && run.owned() != nil {
		return nil, invalid("the run ID %s is taken", id)
	} else if err != nil || row.Begun || row.Status.Finished() {
		return run, err
	}
	return run, c.launch(ctx, row.Key)
}

func (c *Client) launch(ctx context.Context, key wire.Key) error {
	spec, err := store.SpecRecord.Get(ctx, c.store.Reader, key)
	if err != nil {
		return err
	}
	// The store refuses a second run, and a second workflow would find the first
	// one's steps there. Refusing it here too would block an ID whose run has been
	// removed from the store.
	options := client.StartWorkflowOptions{
		ID: string(key), TaskQueue: spec.TaskQueue, Priority: fairShare(key.Tenant()),
		WorkflowIDConflictPolicy: enums.WORKFLOW_ID_CONFLICT_POLICY_USE_EXISTING,
		WorkflowIDReusePolicy:    enums.WORKFLOW_ID_REUSE_POLICY_ALLOW_DUPLICATE,
	}
	if _, err := c.temporal.ExecuteWorkflow(ctx, options, wire.RunWorkflow, struct{}{}); err != nil {
		return fmt.Errorf("start run %s on Temporal (to try again, start it with the same ID): %w", key.RunID(), err)
	}
	return nil
}

func checkInput(n store.NewRun) error {
	if len(n.Spec.Input) == 0 && n.ForkOf != "" {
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

// newID returns 60 random bits, in a form that is easy to type.
func newID() string { return strings.ToLower(rand.Text()[:12]) }
