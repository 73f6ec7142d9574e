package offer

import (
	"encoding/json"
	"math"

	"github.com/belay/belay/approvals"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/config/schemaref"
)

// maxNames limits each list in a body, because the time to intersect two lists of
// grants grows with the product of their lengths.
const maxNames = 100

// Start holds everything that a caller can choose about a new run. Settings that
// only the operator may choose have no field here.
type Start struct {
	ID             string         `json:"id"`
	Input          Input          `json:"input"`
	Session        string         `json:"session"`
	Harness        string         `json:"harness"`
	Model          string         `json:"model"`
	Workspace      string         `json:"workspace"`
	Repository     string         `json:"repository"`
	Ref            string         `json:"ref"`
	Approve        approvals.Mode `json:"approve"`
	Reviewers      []string       `json:"reviewers"`
	Grants         harness.Grants `json:"grants"`
	Budgets        Budgets        `json:"budgets"`
	TimeoutSeconds int64          `json:"timeout_seconds"`

	Effort          string          `json:"effort"`
	Temperature     *float64        `json:"temperature"`
	MaxOutputTokens int             `json:"max_output_tokens"`
	OutputSchema    json.RawMessage `json:"output_schema"`

	ApprovalTimeoutSeconds int64           `json:"approval_timeout_seconds"`
	Attachments            []Attachment    `json:"attachments"`
	Graph                  json.RawMessage `json:"graph"`
}

// Input is a task. In JSON it is a string, or an object for a harness that is a graph.
type Input string

// UnmarshalJSON implements [json.Unmarshaler].
func (in *Input) UnmarshalJSON(data []byte) error {
	if data[0] == '{' {
		*in = Input(data)
		return nil
	}
	return json.Unmarshal(data, (*string)(in))
}

// Budgets holds the limits that a caller can lower.
type Budgets struct {
	ModelCalls *int           `json:"max_model_calls"`
	ToolCalls  *int           `json:"max_tool_calls"`
	Tokens     *int           `json:"max_tokens"`
	Cost       *budgets.Money `json:"max_cost"`
	Revisions  *int           `json:"max_revisions"`
}

func (body Start) validate() error {
	b, g := body.Budgets, body.Grants
	if negative(b.ModelCalls) || negative(b.ToolCalls) || negative(b.Tokens) || negative(b.Cost) || negative(b.Revisions) {
		return badRequest("a budget cannot be negative")
	}
	if min(body.TimeoutSeconds, body.ApprovalTimeoutSeconds) < 0 || max(body.TimeoutSeconds, body.ApprovalTimeoutSeconds) > math.MaxInt32 {
		return badRequest("timeout_seconds and approval_timeout_seconds must be from 0 to %d", math.MaxInt32)
	}
	if max(len(body.Reviewers), len(g.Tools), len(g.ModelRoles), len(g.Requirements)) > maxNames {
		return badRequest("a list of reviewers or grants may have %d entries", maxNames)
	}
	if body.Workspace != "" && body.Repository != "" {
		return badRequest("give a workspace or a repository, and not both")
	}
	if body.MaxOutputTokens < 0 {
		return badRequest("max_output_tokens cannot be negative")
	}
	if body.OutputSchema != nil {
		if err := schemaref.CheckBounded(body.OutputSchema); err != nil {
			return badRequest("output_schema: %v", err)
		}
	}
	if err := body.Approve.Validate(); err != nil {
		return badRequest("%v", err)
	}
	return nil
}

func negative[T ~int | ~int64](limit *T) bool { return limit != nil && *limit < 0 }
