package activities

import (
	"context"
	"errors"
	"strings"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"

	"github.com/belay/belay/internal/wire"
)

const indexProbeTimeout = 5 * time.Second

// ProbeIndex finds out whether the namespace has Belay's search attributes. A
// workflow that set one that is missing would be stuck, so runs set none until
// this has seen them all.
//
// It asks by a query, because a worker's credentials on Temporal Cloud may not
// list attributes.
func (a *Activities) ProbeIndex(ctx context.Context, temporal client.Client) {
	ctx, cancel := context.WithTimeout(ctx, indexProbeTimeout)
	defer cancel()
	names := []string{wire.HarnessAttribute, wire.TenantAttribute, wire.SessionAttribute, wire.StateAttribute}
	_, err := temporal.CountWorkflow(ctx, &workflowservice.CountWorkflowExecutionsRequest{
		Query: strings.Join(names, ` = "none" AND `) + ` = "none"`,
	})
	if _, unknown := errors.AsType[*serviceerror.InvalidArgument](err); unknown || err == nil {
		a.indexed.Store(err == nil)
	}
}
