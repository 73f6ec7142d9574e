package store

import (
	"encoding/json"
	"time"

	"github.com/belay/belay/approvals"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/config/fields"
	"github.com/belay/belay/internal/graphs/drivername"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/model"
)

// Spec is the stored form of the request that started a run.
type Spec struct {
	// Harness is the ID of the run's harness.
	Harness string `json:"harness"`
	// Manifest is the exported harness, if the client supplied one.
	Manifest []byte `json:"manifest,omitempty"`
	// Root is the folder against which the manifest's relative paths are resolved.
	Root string `json:"root,omitempty"`
	// Driver, if set, replaces the driver of the harness.
	Driver harness.Driver `json:"driver,omitzero"`
	// Instructions are added to the instructions of the harness.
	Instructions string `json:"instructions,omitempty"`
	// Role, if set, names the role whose model a subagent uses as its main one.
	Role string `json:"role,omitempty"`
	// Inherits marks a child that uses its parent's harness.
	Inherits bool `json:"inherits,omitempty"`
	// Subagent marks a child that counts towards the limit on child depth.
	Subagent bool `json:"subagent,omitempty"`

	// Sources are shown to the model as data, after the sources of the harness.
	Sources []harness.Entry `json:"sources,omitempty"`
	// Hidden lists absolute paths that the tools of the run and its children may not read.
	Hidden []string `json:"hidden,omitempty"`
	// Private keeps the text of the run and its children out of Temporal's history.
	Private bool `json:"private,omitempty"`
	// Continues is set in every run of a tree that goes on from a graph, a plan or a team.
	// It is the key of the earlier tree's root.
	Continues runid.Key `json:"continues,omitempty"`

	// Worktrees names the worktree that the run works in, after those of its ancestors from which
	// that one comes. With OwnWorktree, the last is the run's own, and is named when the run is stored.
	Worktrees   []string `json:"worktrees,omitempty"`
	OwnWorktree bool     `json:"own_worktree,omitempty"`
	// Attempts is the number of children that the driver "attempts" starts.
	Attempts int `json:"attempts,omitempty"`

	Input []model.Part `json:"input,omitempty"`

	Settings
}

// Settings are the choices that say how a run works, apart from its harness and
// its task. Each is documented on the field of belay.Request with the same name.
//
// To add a setting, add a field of one name here and in belay.Request. It is then
// stored, returned by Run.Settings, and kept by forks, by --continue and by child
// runs. Change [Settings.Or] or [Settings.ForChild] only if it needs another rule.
type Settings struct {
	TaskQueue string `json:"task_queue"`

	Model           string                   `json:"model,omitempty"`
	ContextWindow   int                      `json:"context_window,omitempty"`
	Effort          string                   `json:"effort,omitempty"`
	Temperature     *float64                 `json:"temperature,omitempty"`
	MaxOutputTokens int                      `json:"max_output_tokens,omitempty"`
	Prices          map[string]budgets.Price `json:"prices,omitempty"`

	Workspace      string          `json:"workspace,omitempty"`
	Repository     string          `json:"repository,omitempty"`
	Ref            string          `json:"ref,omitempty"`
	Worktree       bool            `json:"worktree,omitempty"`
	Writable       []string        `json:"writable,omitempty"`
	Sandbox        harness.Sandbox `json:"sandbox,omitempty"`
	AllowNetwork   bool            `json:"allow_network,omitempty"`
	Approve        approvals.Mode  `json:"approve,omitempty"`
	Reviewers      []string        `json:"reviewers,omitempty"`
	Grants         harness.Grants  `json:"grants,omitzero"`
	Budgets        budgets.Limits  `json:"budgets,omitzero"`
	Ceiling        budgets.Limits  `json:"ceiling,omitzero"`
	Verify         string          `json:"verify,omitempty"`
	OutputSchema   json.RawMessage `json:"output_schema,omitempty"`
	AdmissionLimit int             `json:"admission_limit,omitempty"`

	Timeout         time.Duration `json:"timeout,omitempty"`
	ActiveTimeout   time.Duration `json:"active_timeout,omitempty"`
	InputTimeout    time.Duration `json:"input_timeout,omitempty"`
	ApprovalTimeout time.Duration `json:"approval_timeout,omitempty"`
	MaxPause        time.Duration `json:"max_pause,omitempty"`
}

// Or returns s with each setting that it leaves unset taken from defaults.
// Budgets are merged one limit at a time, and the result has only the grants that
// both sides allow.
func (s Settings) Or(defaults Settings) Settings {
	if s.Model != "" {
		defaults.ContextWindow = 0 // That window describes the default model.
	}
	if s.Repository != defaults.Repository && (s.Repository != "" || s.Workspace != "") {
		defaults.Repository, defaults.Ref = "", "" // s has chosen another place to work in.
	}
	merged := fields.Or(s, defaults)
	merged.Grants = s.Grants.Intersect(defaults.Grants)
	merged.Budgets = s.Budgets.Or(defaults.Budgets)
	merged.Ceiling = s.Ceiling.Or(defaults.Ceiling)
	return merged
}

// ForChild returns the settings that a child run starts from.
func (s Settings) ForChild() Settings {
	// A child gets its model and its grants from the resolved harness of its
	// parent, which already includes these.
	s.Model, s.ContextWindow, s.Grants = "", 0, harness.Grants{}
	s.Effort, s.Temperature, s.MaxOutputTokens = "", nil, 0
	// These concern only the parent's own task.
	s.Verify, s.OutputSchema, s.Timeout = "", nil, 0
	return s
}

// Task returns the text of the spec's input.
func (s Spec) Task() string { return model.Message{Parts: s.Input}.Text() }

// Compacts reports whether the run only summarises its session's conversation.
func (s Spec) Compacts() bool { return s.Driver.Name == drivername.Compact }

// Inherited returns the spec of a child that uses this run's harness. The caller
// gives the child its task.
func (s Spec) Inherited() Spec {
	return Spec{
		Harness: s.Harness, Root: s.Root, Inherits: true,
		Sources: s.Sources, Hidden: s.Hidden, Private: s.Private, Continues: s.Continues, Worktrees: s.Worktrees, Settings: s.ForChild(),
	}
}

// ForFork returns the spec of a fork of this run. It starts from asked, and takes from
// this run the harness and the settings that asked leaves unset.
func (s Spec) ForFork(asked Spec) Spec {
	if asked.Harness == "" {
		asked.Harness, asked.Manifest, asked.Root, asked.Driver = s.Harness, s.Manifest, s.Root, s.Driver
	}
	if s.Compacts() {
		asked.Driver = harness.Driver{} // The fork goes on with the conversation.
	}
	asked.Sources, asked.Hidden, asked.Private = s.Sources, s.Hidden, s.Private
	asked.Settings = asked.Or(s.Settings)
	return asked
}

// plainSpec is a [Spec] without its JSON methods.
type plainSpec Spec

// MarshalJSON implements [json.Marshaler]. It wraps in an array a spec that an older worker must
// not act on. Such a worker would ignore the fields that it does not know, and so run a continued
// graph from the top, or work in the user's own checkout in place of a worktree. It cannot decode
// the array, so its activities fail, and Temporal retries them on a newer worker.
func (s Spec) MarshalJSON() ([]byte, error) {
	if s.Continues != "" || s.Worktree || s.OwnWorktree || len(s.Worktrees) > 0 {
		return json.Marshal([1]plainSpec{plainSpec(s)})
	}
	return json.Marshal(plainSpec(s))
}

// UnmarshalJSON implements [json.Unmarshaler].
func (s *Spec) UnmarshalJSON(data []byte) error {
	if data[0] == '[' {
		return json.Unmarshal(data, &[1]*plainSpec{(*plainSpec)(s)})
	}
	return json.Unmarshal(data, (*plainSpec)(s))
}
