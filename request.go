package belay

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/belay/belay/approvals"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/providers"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
	"github.com/belay/belay/presets"
)

const defaultHarness = "coder"

// Request asks for a run. Only Input is required. What is set here replaces the
// harness's defaults.
type Request struct {
	// Input is the task. Attachments follow it: see [Client.Upload].
	Input       string
	Attachments []model.Part

	// ID makes starting idempotent: a second start with the same one returns the
	// first run. The default is random.
	ID string
	// Session continues the conversation of the user's earlier runs in it. One
	// run at a time may use it. The default is the run's ID.
	Session string

	// Harness names one that the worker has. The default is "coder".
	Harness string
	// Definition, if set, takes the place of Harness. It is sent as a manifest,
	// so it can hold only shipped abilities, and the worker must allow manifests.
	Definition *harness.Definition

	// Graph, if set, takes the place of the agent loop, with the tools, policies
	// and budgets of the harness. Input is then optional, and only a title.
	Graph *graph.Graph

	// Model is the PROVIDER/NAME of the main role. If the harness has none
	// either, the worker takes one from a running Ollama.
	Model         string
	ContextWindow int
	// Prices gives the prices of models for which the harness has none.
	Prices map[string]budgets.Price

	// Workspace is the folder, on the worker, that file and shell tools work in.
	Workspace string
	// Sandbox defaults to [harness.SandboxBestEffort].
	Sandbox      harness.Sandbox
	AllowNetwork bool

	// Approve says who answers when a policy asks. The default waits for a person.
	Approve approvals.Mode
	// Reviewers are the other users who may read the run and decide its approvals.
	Reviewers []string
	// Grants narrow those of the worker and the harness.
	Grants  harness.Grants
	Budgets budgets.Limits
	// Ceiling lowers the budgets that would apply and, unlike Budgets, raises
	// none. It is the place for limits chosen by someone the host does not trust.
	Ceiling budgets.Limits
	// AdmissionLimit is how many model and tool calls of the run and its children
	// may be live at once; the others wait in line. Zero leaves it to the graph,
	// and for any other run sets no limit.
	AdmissionLimit int
	// Verify is a shell command that must pass for the run to complete. Its
	// failure goes back to the agent, by default up to three times.
	Verify string

	// Timeout cancels the run this long after its start, and ActiveTimeout after
	// this much time not spent waiting for a person. InputTimeout cancels it if
	// a question goes unanswered this long. Zero is never.
	Timeout, ActiveTimeout, InputTimeout time.Duration
	// ApprovalTimeout turns an unanswered request into a denial. The default is
	// seven days.
	ApprovalTimeout time.Duration

	// TaskQueue replaces the client's.
	TaskQueue string
}

// spec checks all that can be checked without a worker.
func (r Request) spec() (spec store.Spec, err error) {
	spec = store.Spec{
		Harness: cmp.Or(r.Harness, defaultHarness), TaskQueue: r.TaskQueue,
		Input:         append(model.NewMessage(model.User, r.Input).Parts, r.Attachments...),
		ContextWindow: r.ContextWindow, Prices: r.Prices, Sandbox: r.Sandbox, AllowNetwork: r.AllowNetwork,
		Approve: r.Approve, Reviewers: r.Reviewers, Grants: r.Grants, Budgets: r.Budgets, Ceiling: r.Ceiling, Verify: r.Verify,
		Timeout: r.Timeout, ActiveTimeout: r.ActiveTimeout, InputTimeout: r.InputTimeout, ApprovalTimeout: r.ApprovalTimeout,
	}
	if err := r.useGraph(&spec); err != nil {
		return spec, err
	}
	if err := cmp.Or(r.Approve.Validate(), r.Sandbox.Validate(), r.Budgets.Validate(), r.Ceiling.Validate()); err != nil {
		return spec, invalid("%w", err)
	}
	if min(r.Timeout, r.ActiveTimeout, r.InputTimeout, r.ApprovalTimeout) < 0 || r.ContextWindow < 0 {
		return spec, invalid("a timeout or a context window cannot be negative")
	}
	for name, price := range r.Prices {
		if min(price.Input, price.Output, *cmp.Or(price.CacheRead, &price.Input), *cmp.Or(price.CacheWrite, &price.Input)) < 0 {
			return spec, invalid("the price of %s is negative", name)
		}
	}
	for _, reviewer := range r.Reviewers {
		if err := checkID("reviewer", reviewer); err != nil {
			return spec, err
		}
	}
	if spec.Model, err = absoluteModel(r.Model); err != nil {
		return spec, invalid("%w", err)
	}
	if r.Workspace != "" {
		if spec.Workspace, err = filepath.Abs(r.Workspace); err != nil {
			return spec, err
		}
	}
	if def := r.Definition; def != nil {
		if spec.Manifest, err = presets.Catalog().Export(*def); err != nil {
			return spec, invalid("%w; to run it, register it with a worker", err)
		}
		spec.Harness = def.ID
		spec.Root, err = filepath.Abs(def.Root)
	}
	return spec, err
}

// absoluteModel makes a script's path mean the same on the worker.
func absoluteModel(name string) (string, error) {
	if name == "" {
		return "", nil
	}
	provider, rest, err := providers.Split(name)
	if err == nil && provider == "script" {
		rest, err = filepath.Abs(rest)
	}
	return provider + "/" + rest, err
}

// checkLocalWorkspace refuses a missing folder at once, where client and worker
// share a machine.
func checkLocalWorkspace(dir string) error {
	if info, err := os.Stat(dir); dir != "" && (err != nil || !info.IsDir()) {
		return invalid("the workspace %s is not a folder", dir)
	}
	return nil
}

func checkID(what, id string) error {
	if !wire.ValidID(id) {
		return invalid("the %s %q is not valid: use %s", what, strings.ToValidUTF8(id, "?"), wire.IDRule)
	}
	return nil
}
