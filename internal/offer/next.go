package offer

import (
	"cmp"
	"context"
	"slices"

	"github.com/belay/belay"
	"github.com/belay/belay/approvals"
)

// Next holds what a caller can choose about a run that goes on from another.
type Next struct {
	ID      string         `json:"id"`
	Input   string         `json:"input"`
	Model   string         `json:"model"`
	Approve approvals.Mode `json:"approve"`
}

// RequestAfter returns the request for a fork or a continuation of a run. The new run keeps the
// earlier one's settings, as far as they are within what is on offer today.
func (o Offer) RequestAfter(ctx context.Context, run *belay.Run, next Next) (belay.Request, error) {
	req := belay.Request{ID: next.ID, Input: next.Input, Model: next.Model, Approve: next.Approve, Prices: o.Template.Prices}
	earlier, err := run.Settings(ctx)
	if err = cmp.Or(err, o.check(Start{Model: next.Model, Approve: next.Approve})); err != nil || o.Unrestricted {
		return req, err
	}
	if earlier.Definition != nil || !slices.Contains(o.Harnesses, earlier.Harness) {
		return req, forbidden("this server does not offer the harness of run %s", run.ID())
	}
	if req.Model == "" && earlier.Model != "" && earlier.Model != o.Template.Model && !slices.Contains(o.Models, earlier.Model) {
		if req.Model = o.Template.Model; req.Model == "" {
			return req, forbidden("this server does not offer the model of run %s", run.ID())
		}
	}
	if req.Approve == "" && !slices.Contains(o.Modes(), cmp.Or(earlier.Approve, approvals.AskAlways)) {
		req.Approve = o.Modes()[0]
	}
	c := earlier.Ceiling
	req.Ceiling = Budgets{c.ModelCalls, c.ToolCalls, c.Tokens, c.Cost, c.Revisions}.lower(o.Template.Ceiling)
	req.Grants, req.Timeout = o.Template.Grants, lowerUnlessZero(o.Template.Timeout, earlier.Timeout)
	req.MaxOutputTokens = lowerUnlessZero(o.Template.MaxOutputTokens, earlier.MaxOutputTokens)
	return req, nil
}
