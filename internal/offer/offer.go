// Package offer holds what a server lets its callers choose about a run, and turns their choices into
// a request. The HTTP API and the console both start runs through it.
package offer

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/internal/httpserver"
)

// Offer is the operator's side. Its fields are those of belayhttp.Options.
type Offer struct {
	Template          belay.Request
	Harnesses, Models []string
	Workspaces        map[string]string
	AllowGraphs       bool
	// Unrestricted lets callers choose any harness, model, workspace, graph and approval mode.
	Unrestricted bool
}

// Refusal says why a caller's choices cannot be taken.
type Refusal struct {
	// Forbidden is set if the choice is valid, and the operator does not offer it.
	Forbidden bool
	Message   string
}

func (r *Refusal) Error() string { return r.Message }

func badRequest(format string, args ...any) error {
	return &Refusal{Message: fmt.Sprintf(format, args...)}
}

func forbidden(format string, args ...any) error {
	return &Refusal{Forbidden: true, Message: fmt.Sprintf(format, args...)}
}

// within maps the operator's approval mode to the modes that a caller may choose,
// which are those that allow no more than it does.
var within = map[approvals.Mode][]approvals.Mode{
	approvals.AllowAll:   {approvals.AllowAll, approvals.AllowAuto, approvals.AllowEdits, approvals.AskAlways, approvals.AllowNone, approvals.PlanOnly},
	approvals.AllowAuto:  {approvals.AllowAuto, approvals.AskAlways, approvals.AllowNone, approvals.PlanOnly},
	approvals.AllowEdits: {approvals.AllowEdits, approvals.AskAlways, approvals.AllowNone, approvals.PlanOnly},
	approvals.AskAlways:  {approvals.AskAlways, approvals.AllowNone, approvals.PlanOnly},
	approvals.AllowNone:  {approvals.AllowNone},
	approvals.PlanOnly:   {approvals.PlanOnly},
}

// Modes returns the approval modes that a caller may choose.
func (o Offer) Modes() []approvals.Mode {
	if o.Unrestricted {
		return within[approvals.AllowAll]
	}
	return within[cmp.Or(o.Template.Approve, approvals.AskAlways)]
}

// check refuses a choice that is not on offer.
func (o Offer) check(body Start) error {
	if err := body.validate(); err != nil {
		return err
	}
	if o.Unrestricted && body.Workspace != "" && !filepath.IsAbs(body.Workspace) {
		return badRequest("the workspace must be an absolute path")
	} else if o.Unrestricted {
		return nil
	}
	return cmp.Or(
		offered("harness", body.Harness, o.Harnesses),
		offered("model", body.Model, o.Models),
		offered("workspace", body.Workspace, slices.Sorted(maps.Keys(o.Workspaces))),
		offered("approve", body.Approve, o.Modes()),
	)
}

// Request returns the operator's template with the caller's choices applied.
func (o Offer) Request(who httpserver.Caller, body Start) (req belay.Request, err error) {
	template := o.Template
	if string(body.OutputSchema) == "null" {
		body.OutputSchema = nil
	}
	if err := o.check(body); err != nil {
		return req, err
	}
	if body.OutputSchema != nil && template.OutputSchema != nil {
		return belay.Request{}, forbidden("this server sets output_schema itself: leave it out")
	}
	req = belay.Request{
		Attachments: Parts(body.Attachments), ApprovalTimeout: time.Duration(body.ApprovalTimeoutSeconds) * time.Second,
		ID: body.ID, Input: string(body.Input), Session: body.Session, Harness: cmp.Or(body.Harness, o.Harnesses[0]),
		Model: body.Model, Effort: body.Effort, Temperature: body.Temperature, OutputSchema: body.OutputSchema,
		Approve: body.Approve, Grants: body.Grants,
		// The workers decide which repositories and refs a tenant may use.
		Workspace: body.Workspace, Repository: body.Repository, Ref: body.Ref,
		Reviewers:       slices.Concat(template.Reviewers, body.Reviewers),
		MaxOutputTokens: lowerUnlessZero(template.MaxOutputTokens, body.MaxOutputTokens),
		Timeout:         lowerUnlessZero(template.Timeout, time.Duration(body.TimeoutSeconds)*time.Second),
	}.Or(template)
	// The operator's graph and window apply whichever model the caller names.
	req.Graph, req.ContextWindow = template.Graph, template.ContextWindow
	if o.Unrestricted && body.Model != "" {
		req.ContextWindow = 0
	}
	if body.Graph != nil && string(body.Graph) != "null" {
		if req.Graph, err = o.graph(body.Graph, body.Input); err != nil {
			return req, err
		}
	}
	switch {
	case o.Unrestricted:
		req.Workspace = body.Workspace
	case body.Workspace != "":
		req.Workspace = expand(o.Workspaces[body.Workspace], who)
	default:
		req.Workspace = expand(req.Workspace, who)
	}

	// The caller's budgets go in Ceiling. In Budgets, they could raise the
	// budgets of the harness.
	req.Ceiling = body.Budgets.lower(req.Ceiling)
	return req, nil
}

// lower returns a ceiling that is nowhere above b.
func (b Budgets) lower(ceiling budgets.Limits) budgets.Limits {
	ceiling.ModelCalls = lower(ceiling.ModelCalls, b.ModelCalls)
	ceiling.ToolCalls = lower(ceiling.ToolCalls, b.ToolCalls)
	ceiling.Tokens = lower(ceiling.Tokens, b.Tokens)
	ceiling.Cost = lower(ceiling.Cost, b.Cost)
	ceiling.Revisions = lower(ceiling.Revisions, b.Revisions)
	return ceiling
}

func lower[T ~int | ~int64](ceiling, asked *T) *T {
	if asked != nil && *asked != budgets.Unlimited && (ceiling == nil || *ceiling == budgets.Unlimited || *asked < *ceiling) {
		return asked
	}
	return ceiling
}

// lowerUnlessZero returns the lower of two limits, where zero means no limit.
func lowerUnlessZero[T ~int | ~int64](a, b T) T { return min(cmp.Or(a, b), cmp.Or(b, a)) }

func offered[T ~string](field string, chosen T, choices []T) error {
	switch {
	case chosen == "" || slices.Contains(choices, chosen):
		return nil
	case len(choices) == 0:
		return forbidden("this server lets no request set %s: leave it out", field)
	}
	return forbidden("%s must be one of %q, not %q", field, choices, chosen)
}

// expand replaces {tenant} and {user} in a path. The names cannot lead out of their
// folder, because a valid name has no slash and does not start with a dot.
func expand(path string, who httpserver.Caller) string {
	return strings.NewReplacer("{tenant}", who.Tenant, "{user}", who.User).Replace(path)
}

// CheckWorkspace checks a path that the operator offers.
func CheckWorkspace(path string) error {
	if !filepath.IsAbs(path) || strings.ContainsAny(expand(path, httpserver.Caller{}), "{}") {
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
