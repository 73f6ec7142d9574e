package belay

import (
	"context"
	"iter"
	"slices"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runid"
)

// DecisionRecord is a request, and the decision that answered it. The request has the arguments
// that the agent asked for. If the decision is marked as edited, it has those that were approved.
type DecisionRecord struct {
	Request  harness.Request  `json:"request"`
	Decision harness.Decision `json:"decision"`
}

// Decisions returns the approvals, denials and resolutions of the run and its children, oldest
// first. It reads only the store.
func (r *Run) Decisions(ctx context.Context) ([]DecisionRecord, error) {
	// Whoever can read the run can read all its decisions in its events too.
	records, err := r.client.AsTenant(r.identity.Tenant).decisionsOf(ctx, r.key.Root())
	if err == nil {
		_, err = r.load(ctx)
	}
	return slices.DeleteFunc(records, func(record DecisionRecord) bool { return !r.isSelfOrDescendant(record.Request.RunID) }), err
}

// Decisions returns the decisions that concern the client's user as an owner, a reviewer or an
// approver, or all those of its tenant. They are in the order of their runs' IDs, and oldest
// first within a run. It reads only the store.
func (c *Client) Decisions(ctx context.Context) iter.Seq2[DecisionRecord, error] {
	return func(yield func(DecisionRecord, error) bool) {
		for after := runid.Key(""); ; {
			trees, err := c.store.DecidedTrees(ctx, c.tenant, after, listPage)
			for _, after = range trees {
				var records []DecisionRecord
				if records, err = c.decisionsOf(ctx, after); err != nil {
					break
				}
				for _, record := range records {
					if !yield(record, nil) {
						return
					}
				}
			}
			if err != nil {
				yield(DecisionRecord{}, err)
			}
			if err != nil || len(trees) < listPage {
				return
			}
		}
	}
}

func (c *Client) decisionsOf(ctx context.Context, root runid.Key) ([]DecisionRecord, error) {
	requests, err := c.store.DecidedRequests(ctx, c.who(), root)
	records := []DecisionRecord{}
	for _, request := range requests {
		if request.Kind != harness.QuestionRequest {
			if request.Decision.Arguments == nil {
				request.Decision.Arguments = request.Arguments
			}
			records = append(records, DecisionRecord{request.Request.Request, *request.Decision})
		}
	}
	slices.SortFunc(records, func(a, b DecisionRecord) int { return a.Decision.At.Compare(b.Decision.At) })
	return records, err
}
