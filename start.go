package belay

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// Start starts a run and returns at once. The run goes on whatever becomes of
// this process, and its own failures are in its result.
func (c *Client) Start(ctx context.Context, req Request) (*Run, error) {
	return c.start(ctx, req, store.NewRun{}, func(*store.Spec) {})
}

// Fork starts a run whose conversation is this one's up to the event at, less
// any round that was not complete by then. The two share that part in the store.
// Files and other effects are not rewound.
//
// The new run has a fresh budget and, unless req names one, a session of its own.
// It takes from this run whatever req leaves unset. With no input it takes up the
// same task. Only a run of the agent driver can be forked.
func (r *Run) Fork(ctx context.Context, at int64, req Request) (*Run, error) {
	last, err := r.client.store.LastSeq(ctx, r.key)
	if err != nil {
		return nil, err
	}
	if at < 1 || at > last {
		return nil, invalid("run %s has the events 1 to %d, and no event %d", r.ID(), last, at)
	}
	return r.branch(ctx, at, req)
}

// Continue is a fork at the end of a finished run: it goes on after a budget stop
// or a failure. It stays in the same session if no run has used that since.
func (r *Run) Continue(ctx context.Context, req Request) (*Run, error) {
	run, err := r.client.store.Run(ctx, r.key)
	if err != nil {
		return nil, err
	}
	if !run.Status.Finished() {
		return nil, invalid("run %s has not finished: steer it, or send it a follow-up", r.ID())
	}
	id := run.Identity
	latest, err := r.client.store.Runs(ctx, store.Filter{Tenant: id.Tenant, User: id.User, Session: id.Session, Limit: 1})
	if err != nil {
		return nil, err
	}
	if len(latest) == 1 && latest[0].Key == r.key {
		req.Session = cmp.Or(req.Session, id.Session)
	}
	last, err := r.client.store.LastSeq(ctx, r.key)
	if err != nil {
		return nil, err
	}
	return r.branch(ctx, last, req)
}

func (r *Run) branch(ctx context.Context, at int64, req Request) (*Run, error) {
	if err := r.owned(); err != nil {
		return nil, err
	}
	if r.key.Depth() > 0 {
		return nil, invalid("run %s is a child: fork its root, %s", r.ID(), r.key.Root().RunID())
	}
	base, err := store.SpecRecord.Get(ctx, r.client.store.Reader, r.key)
	if err != nil {
		return nil, err
	}
	run, err := r.client.store.Run(ctx, r.key)
	if err != nil {
		return nil, err
	}
	// Only the agent loop takes its place from the conversation. Any other driver
	// would start from the top.
	if pin, err := store.OrZero(store.PinRecord.Get(ctx, r.client.store.Reader, r.key)); err != nil {
		return nil, err
	} else if pin.Driver != "" && pin.Driver != wire.AgentDriver {
		return nil, invalid("run %s has the driver %q, and a fork would repeat its effects: to do it all again, start it again", r.ID(), pin.Driver)
	}
	owner := r.client.As(r.identity.Tenant, r.identity.User)
	started, err := owner.start(ctx, req, store.NewRun{ForkOf: r.key, ForkAt: at}, func(spec *store.Spec) {
		if req.Harness == "" && req.Definition == nil {
			spec.Harness, spec.Manifest, spec.Root, spec.Driver = base.Harness, base.Manifest, base.Root, base.Driver
		}
		if len(spec.Input) == 0 && !run.Begun {
			spec.Input = base.Input // It never reached the conversation.
		}
		inherit(spec, base)
	})
	if err == nil {
		started.client = r.client
	}
	return started, err
}

func inherit(spec *store.Spec, base store.Spec) {
	if spec.Model == "" {
		spec.Model, spec.ContextWindow = base.Model, cmp.Or(spec.ContextWindow, base.ContextWindow)
	}
	if spec.Prices == nil {
		spec.Prices = base.Prices
	}
	if spec.Reviewers == nil {
		spec.Reviewers = base.Reviewers
	}
	spec.Sources, spec.Private = base.Sources, base.Private
	spec.TaskQueue = cmp.Or(spec.TaskQueue, base.TaskQueue)
	spec.Workspace = cmp.Or(spec.Workspace, base.Workspace)
	spec.Sandbox = cmp.Or(spec.Sandbox, base.Sandbox)
	spec.AllowNetwork = spec.AllowNetwork || base.AllowNetwork
	spec.Approve = cmp.Or(spec.Approve, base.Approve)
	spec.Grants = spec.Grants.Intersect(base.Grants)
	spec.Budgets = spec.Budgets.Or(base.Budgets)
	spec.Ceiling = spec.Ceiling.Or(base.Ceiling)
	spec.AdmissionLimit = cmp.Or(spec.AdmissionLimit, base.AdmissionLimit)
	spec.Verify = cmp.Or(spec.Verify, base.Verify)
	spec.Timeout = cmp.Or(spec.Timeout, base.Timeout)
	spec.ActiveTimeout = cmp.Or(spec.ActiveTimeout, base.ActiveTimeout)
	spec.InputTimeout = cmp.Or(spec.InputTimeout, base.InputTimeout)
	spec.ApprovalTimeout = cmp.Or(spec.ApprovalTimeout, base.ApprovalTimeout)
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

// Upload stores an image or a file for the runs of one session, and returns the
// part that refers to it.
func (c *Client) Upload(ctx context.Context, session, name, mediaType string, data []byte) (model.Part, error) {
	id, err := c.identity(session)
	if err != nil {
		return model.Part{}, err
	}
	if len(data) == 0 || len(data) > harness.MaxArtifactBytes || mediaType == "" {
		return model.Part{}, invalid("the attachment %q needs a media type and 1 to %d bytes; it has %d", name, harness.MaxArtifactBytes, len(data))
	}
	part := model.Part{Type: model.FilePart, Name: name, MediaType: mediaType}
	switch mediaType {
	case "image/png", "image/jpeg", "image/gif", "image/webp":
		part.Type = model.ImagePart
	case "application/pdf":
	default:
		// Once in the conversation, it would fail every later request of the session.
		if !utf8.Valid(data) {
			return model.Part{}, invalid("no model can read the attachment %q (%s): attach UTF-8 text, a PDF, or a PNG, JPEG, GIF or WebP image", name, mediaType)
		}
	}
	err = c.store.Update(ctx, func(tx *store.Tx) error {
		artifact, err := tx.PutArtifact(ctx, id, data)
		part.Artifact = artifact.ID
		return err
	})
	return part, err
}
