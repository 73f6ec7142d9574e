// Package namespace ties a store to one Temporal namespace.
//
// A worker ends any open run that has no workflow. In the wrong namespace that is
// every run, and a client there would start runs that no worker takes. So the first
// worker records its namespace in the store, and the others are compared with it.
package namespace

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"

	"github.com/belay/belay/internal/store"
)

// MoveVariable is the environment variable that lets a worker move the store to the
// namespace with that ID. Since it names one namespace, it is safe to leave set.
const MoveVariable = "BELAY_MOVE_TO_NAMESPACE"

const (
	// StartGrace is how long a client has, after storing a run, to start its workflow.
	StartGrace = time.Minute

	// maxLookups bounds the search for a workflow of one of the store's open runs.
	maxLookups = 50
	// clientTimeout bounds what a client's check adds to a call while Temporal is down.
	clientTimeout = 5 * time.Second
)

// Guard compares the namespace of a Temporal client with that of a store. It is
// safe for concurrent use.
type Guard struct {
	Store    *store.Store
	Temporal client.Client

	name atomic.Pointer[string]
	// matched is the store's namespace when CheckClient last found it to be Temporal's.
	matched atomic.Pointer[store.Namespace]
}

// Describe returns the namespace that the Temporal client works in.
func (g *Guard) Describe(ctx context.Context) (store.Namespace, error) {
	name, err := g.findName(ctx)
	if err != nil {
		return store.Namespace{}, err
	}
	described, err := g.Temporal.WorkflowService().DescribeNamespace(ctx, &workflowservice.DescribeNamespaceRequest{Namespace: name})
	if err != nil {
		return store.Namespace{}, fmt.Errorf("describe the Temporal namespace %q: %w", name, err)
	}
	return store.Namespace{Name: name, ID: described.GetNamespaceInfo().GetId()}, nil
}

// findName returns the name of the client's namespace. The SDK has no method for that, but fills
// the name into requests. Temporal allows few such queries a second, so the answer is kept.
func (g *Guard) findName(ctx context.Context) (string, error) {
	if name := g.name.Load(); name != nil {
		return *name, nil
	}
	request := &workflowservice.CountWorkflowExecutionsRequest{Query: `WorkflowId = "none"`}
	_, err := g.Temporal.CountWorkflow(ctx, request)
	if request.GetNamespace() == "" {
		return "", errors.Join(errors.New("could not find the Temporal client's namespace"), err)
	}
	g.name.Store(&request.Namespace)
	return request.GetNamespace(), nil
}

// Adopt is called by a worker that is starting. If the store has no namespace yet,
// Adopt records the client's, unless the store's open runs have their workflows
// somewhere else. If move is true, or [MoveVariable] names the client's namespace,
// Adopt records it in any case. Otherwise a mismatch is an error.
func (g *Guard) Adopt(ctx context.Context, move bool) error {
	actual, err := g.Describe(ctx)
	if err != nil {
		return err
	}
	stored, err := g.Store.Namespace(ctx)
	if err != nil || stored == actual {
		return err
	}
	move = move || actual.ID != "" && os.Getenv(MoveVariable) == actual.ID
	if !move {
		if stored != (store.Namespace{}) {
			return compare(stored, actual)
		}
		if err := g.findOpenRun(ctx, actual); err != nil {
			return err
		}
	}
	if err := g.Store.ReplaceNamespace(ctx, stored, actual); err != nil {
		return err
	}
	return g.compareStored(ctx, actual) // Another worker may have come first.
}

// findOpenRun returns an error if the store has open runs that must have workflows,
// and Temporal knows none of them.
func (g *Guard) findOpenRun(ctx context.Context, actual store.Namespace) error {
	runs, err := g.Store.OpenChildren(ctx, "")
	runs = slices.DeleteFunc(runs, func(run store.Run) bool { return !run.Begun && time.Since(run.CreatedAt) < StartGrace })
	if err != nil || len(runs) == 0 {
		return err
	}
	for _, run := range runs[max(len(runs)-maxLookups, 0):] {
		_, err := g.Temporal.DescribeWorkflowExecution(ctx, string(run.Key), "")
		if _, absent := errors.AsType[*serviceerror.NotFound](err); !absent {
			return err
		}
	}
	return fmt.Errorf("none of the store's open runs, such as %s, has a workflow in the Temporal namespace %q: %s",
		runs[len(runs)-1].Key, actual.Name, advice(actual))
}

// Check returns nil only if Temporal's namespace is the store's at this moment. A
// worker calls it before it ends a run for lack of a workflow, since the store may
// have been moved, or the cluster replaced, while the worker was running.
func (g *Guard) Check(ctx context.Context) error {
	actual, err := g.Describe(ctx)
	if err != nil {
		return err
	}
	return g.compareStored(ctx, actual)
}

// CheckClient returns an error if Temporal's namespace is known not to be the
// store's. After a match it reads only the store.
func (g *Guard) CheckClient(ctx context.Context) error {
	stored, err := g.Store.Namespace(ctx)
	if err != nil || stored == (store.Namespace{}) {
		return err
	}
	if matched := g.matched.Load(); matched != nil && *matched == stored {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, clientTimeout)
	defer cancel()
	actual, err := g.Describe(ctx)
	if _, absent := errors.AsType[*serviceerror.NamespaceNotFound](err); absent {
		return fmt.Errorf("the store belongs to the Temporal namespace %q: %w", stored.Name, err)
	}
	if err != nil {
		// The client's own call will report an outage. Before that it may store
		// something that matters, such as a cancel.
		return nil //nolint:nilerr // See above.
	}
	if err := compare(stored, actual); err != nil {
		return err
	}
	g.matched.Store(&stored)
	return nil
}

func (g *Guard) compareStored(ctx context.Context, actual store.Namespace) error {
	stored, err := g.Store.Namespace(ctx)
	if err != nil {
		return err
	}
	return compare(stored, actual)
}

func compare(stored, actual store.Namespace) error {
	if stored.ID == actual.ID {
		return nil
	}
	return fmt.Errorf("the store belongs to the Temporal namespace %q (ID %s), and this process uses %q (ID %s): %s",
		stored.Name, stored.ID, actual.Name, actual.ID, advice(actual))
}

func advice(actual store.Namespace) string {
	return "correct TEMPORAL_ADDRESS, TEMPORAL_NAMESPACE or BELAY_DATABASE_URL. To move the store to this namespace on purpose, " +
		"which fails every open run that has no workflow there, start a worker with " + MoveVariable + "=" + actual.ID
}
