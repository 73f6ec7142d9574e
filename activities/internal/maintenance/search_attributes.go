package maintenance

import (
	"context"
	"errors"
	"strings"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"

	"github.com/belay/belay/activities/internal/runenv"
	"github.com/belay/belay/internal/wire"
)

const probeTimeout = 5 * time.Second

// ProbeSearchAttributes finds out whether the namespace has Belay's search attributes. A workflow
// that sets a missing attribute gets stuck, so runs set none until the probe has found them all.
//
// It asks with a query, because a worker's credentials on Temporal Cloud may not be allowed to
// list attributes.
func ProbeSearchAttributes(ctx context.Context, w *runenv.Worker, c client.Client) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	names := []string{wire.HarnessAttribute, wire.TenantAttribute, wire.SessionAttribute, wire.StateAttribute}
	_, err := c.CountWorkflow(ctx, &workflowservice.CountWorkflowExecutionsRequest{
		Query: strings.Join(names, ` = "none" AND `) + ` = "none"`,
	})
	// Any other error leaves the last answer standing.
	if _, missing := errors.AsType[*serviceerror.InvalidArgument](err); missing || err == nil {
		w.HasSearchAttributes.Store(err == nil)
	}
}
