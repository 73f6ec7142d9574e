package activities

import (
	"context"

	"github.com/belay/belay/activities/internal/continuation"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/store"
)

// These are the parts of continuing a graph, a plan or a team that a client does. They are
// here because they read what the activities have stored.

// Refusal says why a run cannot be continued in the way that was asked.
type Refusal = continuation.Refusal

// CheckContinuation finds out whether a finished root run can be continued with the graph next
// or, if that is nil, as it was. If not, the error is a [*Refusal]. It also returns a request
// for each unknown effect that a person must resolve first.
func CheckContinuation(ctx context.Context, s *store.Store, root runid.Key, next *graph.Graph) ([]harness.Request, error) {
	return continuation.Check(ctx, s.Reader, root, next)
}

// ResolveFinished stores a person's decision about a request that [CheckContinuation] returned.
func ResolveFinished(ctx context.Context, s *store.Store, request harness.Request, decision harness.Decision) error {
	return continuation.Resolve(ctx, s, request, decision)
}
