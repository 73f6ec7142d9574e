package belay

import (
	"context"
	"fmt"

	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/presets"
)

// Settings returns the request that started the run, less its ID, session, input and
// graph, so that another can be started like it. A fork's includes what it inherited.
// Only the run's owner may read it.
func (r *Run) Settings(ctx context.Context) (Request, error) {
	if err := r.owned(); err != nil {
		return Request{}, err
	}
	if r.key.Depth() > 0 {
		return Request{}, invalid("run %s is a child: no request started it", r.ID())
	}
	s, err := store.SpecRecord.Get(ctx, r.client.store.Reader, r.key)
	if err != nil {
		return Request{}, err
	}
	req := Request{
		Harness: s.Harness, Model: s.Model, ContextWindow: s.ContextWindow, Prices: s.Prices,
		Workspace: s.Workspace, Sandbox: s.Sandbox, AllowNetwork: s.AllowNetwork,
		Approve: s.Approve, Reviewers: s.Reviewers, Grants: s.Grants, Budgets: s.Budgets, Ceiling: s.Ceiling,
		AdmissionLimit: s.AdmissionLimit, Verify: s.Verify, TaskQueue: s.TaskQueue,
		Timeout: s.Timeout, ActiveTimeout: s.ActiveTimeout, InputTimeout: s.InputTimeout, ApprovalTimeout: s.ApprovalTimeout,
	}
	if s.Manifest != nil {
		def, err := presets.Catalog().Parse(s.Harness, s.Manifest)
		if err != nil {
			return Request{}, fmt.Errorf("read the harness of run %s: %w", r.ID(), err)
		}
		def.Root = s.Root
		req.Harness, req.Definition = "", &def
	}
	return req, nil
}
