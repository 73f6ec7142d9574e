package belayhttp

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
)

// maxNames bounds each list in a body. Grants are compared pairwise, at every call.
const maxNames = 100

// startBody is all that a caller can say about a new run. It has no field for
// what only the operator may set.
type startBody struct {
	ID             string         `json:"id"`
	Input          string         `json:"input"`
	Session        string         `json:"session"`
	Harness        string         `json:"harness"`
	Model          string         `json:"model"`
	Workspace      string         `json:"workspace"`
	Approve        approvals.Mode `json:"approve"`
	Reviewers      []string       `json:"reviewers"`
	Grants         harness.Grants `json:"grants"`
	Budgets        bodyBudgets    `json:"budgets"`
	TimeoutSeconds int64          `json:"timeout_seconds"`
}

type bodyBudgets struct {
	ModelCalls *int           `json:"max_model_calls"`
	ToolCalls  *int           `json:"max_tool_calls"`
	Tokens     *int           `json:"max_tokens"`
	Cost       *budgets.Money `json:"max_cost"`
	Revisions  *int           `json:"max_revisions"`
}

func start(c *call) error {
	var body startBody
	if err := c.decode(&body); err != nil {
		return err
	}
	req, err := c.options.request(c.caller, body)
	if err != nil {
		return err
	}
	run, err := c.runs.Start(c.ctx, req)
	if err != nil {
		return err
	}
	return show(c, run)
}

// within gives, for the operator's approval mode, those that let no more through.
var within = map[approvals.Mode][]approvals.Mode{
	approvals.AllowAll:   {approvals.AllowAll, approvals.AllowEdits, approvals.AskAlways, approvals.AllowNone, approvals.PlanOnly},
	approvals.AllowEdits: {approvals.AllowEdits, approvals.AskAlways, approvals.AllowNone, approvals.PlanOnly},
	approvals.AskAlways:  {approvals.AskAlways, approvals.AllowNone, approvals.PlanOnly},
	approvals.AllowNone:  {approvals.AllowNone},
	approvals.PlanOnly:   {approvals.PlanOnly},
}

// request returns the operator's template, narrowed by a body.
func (o Options) request(who caller, body startBody) (belay.Request, error) {
	req := o.Template
	if err := cmp.Or(
		body.validate(),
		offered("harness", body.Harness, o.Harnesses),
		offered("model", body.Model, o.Models),
		offered("workspace", body.Workspace, slices.Sorted(maps.Keys(o.Workspaces))),
		offered("approve", body.Approve, within[cmp.Or(req.Approve, approvals.AskAlways)]),
	); err != nil {
		return req, err
	}
	req.ID, req.Input, req.Session = body.ID, body.Input, body.Session
	req.Harness = cmp.Or(body.Harness, o.Harnesses[0])
	req.Approve = cmp.Or(body.Approve, req.Approve)
	req.Reviewers = slices.Concat(req.Reviewers, body.Reviewers)
	req.Grants = req.Grants.Intersect(body.Grants)
	req.Model = cmp.Or(body.Model, req.Model)
	if body.Workspace != "" {
		req.Workspace = o.Workspaces[body.Workspace]
	}
	req.Workspace = who.expand(req.Workspace)
	if timeout := time.Duration(body.TimeoutSeconds) * time.Second; timeout > 0 {
		req.Timeout = min(timeout, cmp.Or(req.Timeout, timeout))
	}

	// As Budgets, these would replace the harness's defaults.
	b, ceiling := body.Budgets, &req.Ceiling
	ceiling.ModelCalls = lower(ceiling.ModelCalls, b.ModelCalls)
	ceiling.ToolCalls = lower(ceiling.ToolCalls, b.ToolCalls)
	ceiling.Tokens = lower(ceiling.Tokens, b.Tokens)
	ceiling.Cost = lower(ceiling.Cost, b.Cost)
	ceiling.Revisions = lower(ceiling.Revisions, b.Revisions)
	return req, nil
}

func (body startBody) validate() error {
	b, g := body.Budgets, body.Grants
	if negative(b.ModelCalls) || negative(b.ToolCalls) || negative(b.Tokens) || negative(b.Cost) || negative(b.Revisions) {
		return badRequest("a budget cannot be negative")
	}
	if body.TimeoutSeconds < 0 || body.TimeoutSeconds > math.MaxInt32 {
		return badRequest("timeout_seconds must be from 0 to %d", math.MaxInt32)
	}
	if max(len(body.Reviewers), len(g.Tools), len(g.ModelRoles), len(g.Requirements)) > maxNames {
		return badRequest("a list of reviewers or grants may have %d entries", maxNames)
	}
	if err := body.Approve.Validate(); err != nil {
		return badRequest("%v", err)
	}
	return nil
}

func negative[T ~int | ~int64](limit *T) bool { return limit != nil && *limit < 0 }

func lower[T ~int | ~int64](ceiling, asked *T) *T {
	if asked != nil && (ceiling == nil || *ceiling == budgets.Unlimited || *asked < *ceiling) {
		return asked
	}
	return ceiling
}

func offered[T ~string](field string, chosen T, choices []T) error {
	switch {
	case chosen == "" || slices.Contains(choices, chosen):
		return nil
	case len(choices) == 0:
		return forbidden("this server lets no request set %s: leave it out", field)
	}
	return forbidden("%s must be one of %q, not %q", field, choices, chosen)
}

// expand is safe because no valid name has a slash or starts with a dot.
func (who caller) expand(path string) string {
	return strings.NewReplacer("{tenant}", who.tenant, "{user}", who.user).Replace(path)
}

func checkWorkspace(path string) error {
	if !filepath.IsAbs(path) || strings.ContainsAny(caller{}.expand(path), "{}") {
		return fmt.Errorf("%q must be an absolute path, with no placeholder but {tenant} and {user}", path)
	}
	// Otherwise the users "a-b" and "b" of the tenants "x" and "x-a" could share a folder.
	for part := range strings.SplitSeq(path, "/") {
		if strings.Count(part, "{") > 1 {
			return fmt.Errorf("%q must have a slash between its placeholders", path)
		}
	}
	return nil
}
