package belay

import (
	"cmp"
	"encoding/json"
	"path/filepath"
	"strings"
	"time"

	"github.com/belay/belay/approvals"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/config/anchor"
	"github.com/belay/belay/internal/config/yamlfile"
	"github.com/belay/belay/internal/providers"
	"github.com/belay/belay/internal/text/keyword"
	"github.com/belay/belay/presets"
)

// runKeys is a [Request] as a file writes it, under the key "run" of a schedule.
type runKeys struct {
	Input   string `json:"input"`
	Session string `json:"session"`
	// Harness is a name or a file, and Graph is a file.
	Harness string `json:"harness"`
	Graph   string `json:"graph"`

	Model           string          `json:"model"`
	Effort          string          `json:"effort"`
	Temperature     *float64        `json:"temperature"`
	MaxOutputTokens int             `json:"max_output_tokens"`
	OutputSchema    json.RawMessage `json:"output_schema"`

	Workspace    string          `json:"workspace"`
	Repository   string          `json:"repository"`
	Ref          string          `json:"ref"`
	Worktree     bool            `json:"worktree"`
	Sandbox      harness.Sandbox `json:"sandbox"`
	AllowNetwork bool            `json:"allow_network"`
	Approve      approvals.Mode  `json:"approve"`
	Reviewers    []string        `json:"reviewers"`
	Grants       harness.Grants  `json:"grants"`
	Budgets      budgets.Limits  `json:"budgets"`
	Verify       string          `json:"verify"`

	Timeout         yamlfile.Age `json:"timeout"`
	ApprovalTimeout yamlfile.Age `json:"approval_timeout"`
	TaskQueue       string       `json:"task_queue"`
}

// readRun reads and validates a request in a file. Its paths are relative to a folder.
func readRun(node yamlfile.Node, folder string) (Request, error) {
	var keys runKeys
	if err := cmp.Or(node.Decode(&keys), yamlfile.RefuseBlanks(node, node.At("budgets"), node.At("grants"))); err != nil {
		return Request{}, err
	}
	req := Request{
		Input: keys.Input, Session: keys.Session, Harness: keys.Harness,
		Model: providers.Anchor(keys.Model, folder), Effort: keys.Effort, Temperature: keys.Temperature,
		MaxOutputTokens: keys.MaxOutputTokens, OutputSchema: keys.OutputSchema,
		Workspace: anchor.Path(folder, keys.Workspace), Repository: keys.Repository, Ref: keys.Ref, Worktree: keys.Worktree,
		Sandbox: keyword.Fold(keys.Sandbox), AllowNetwork: keys.AllowNetwork,
		Approve: keyword.Fold(keys.Approve), Reviewers: keys.Reviewers, Grants: keys.Grants, Budgets: keys.Budgets, Verify: keys.Verify,
		Timeout: time.Duration(keys.Timeout), ApprovalTimeout: time.Duration(keys.ApprovalTimeout), TaskQueue: keys.TaskQueue,
	}
	if yamlfile.IsPath(keys.Harness) {
		def, err := presets.Catalog().Load(anchor.Path(folder, keys.Harness))
		if err != nil {
			return req, node.At("harness").Errorf("%w", err)
		}
		req.Harness, req.Definition = "", &def
	}
	if keys.Graph != "" {
		g, err := graph.Load(anchor.Path(folder, keys.Graph))
		if err == nil {
			g, err = g.WithHarnessFiles(presets.Catalog(), filepath.Dir(anchor.Path(folder, keys.Graph)))
		}
		if err != nil {
			return req, node.At("graph").Errorf("%w", err)
		}
		req.Graph = &g
	} else if strings.TrimSpace(keys.Input) == "" {
		return req, node.Errorf("it needs an input or a graph")
	}
	if err := req.checkSettings(); err != nil {
		return req, node.Errorf("%w", err)
	}
	return req, nil
}
