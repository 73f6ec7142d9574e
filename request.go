package belay

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/belay/belay/approvals"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/config/environ"
	"github.com/belay/belay/internal/config/fields"
	"github.com/belay/belay/internal/providers"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/text/keyword"
	"github.com/belay/belay/model"
	"github.com/belay/belay/presets"
)

const defaultHarness = "coder"

// MaxAttempts is the limit of [Request.Attempts].
const MaxAttempts = 16

// Request asks for a run. Only Input is required. A setting that is given here
// overrides the same setting in the harness.
type Request struct {
	// Input is the task.
	Input string
	// Attachments are sent to the model after Input. Make them with [Client.Upload].
	Attachments []model.Part

	// ID makes starting idempotent: a second start with the same ID returns the
	// first run. The default is a random ID.
	ID string
	// Session names a conversation. The run continues from the user's earlier runs
	// in the same session, which only one run may use at a time. The default is
	// the run's ID.
	Session string

	// Harness is the ID of a harness that the worker has. The default is "coder".
	Harness string
	// Definition, if set, is used instead of Harness. It is sent to the worker as
	// a manifest, so it can hold only the abilities that ship with Belay, and the
	// worker must set [WorkerOptions.AllowManifests].
	Definition *harness.Definition

	// Graph, if set, runs instead of the agent loop, with the tools, policies and
	// budgets of the harness. Input is then optional, and serves only as a title.
	Graph *graph.Graph

	// Model is the PROVIDER/NAME of the main model. If the harness names no model
	// either, the worker chooses one.
	Model string
	// ContextWindow is the size of the main model's window, in tokens. The default
	// is the provider's figure for the model.
	ContextWindow int
	// Effort, Temperature and MaxOutputTokens override the fields of the same
	// names in the [harness.Model] of the main role, and in its fallbacks. They
	// also reach each subagent that uses the main model.
	Effort          string
	Temperature     *float64
	MaxOutputTokens int
	// Prices maps PROVIDER/NAME to a price, for models whose price the harness
	// does not give.
	Prices map[string]budgets.Price

	// Workspace is the folder, on the worker, that file and shell tools work in.
	Workspace string
	// Repository, if set, replaces Workspace with a new clone of one of the workers'
	// [Confinement.Repositories]; see [Run.Diff] and [Run.Push]. A fork, or a later run of the session,
	// that has the same Repository, and the same Ref or none, works in the same clone.
	Repository string
	// Ref is the branch or tag to clone. The default is that of [Repository.Refs].
	Ref string
	// Worktree has the run work in a git worktree of Workspace, on a branch of its own; see
	// [Run.Merge] and [Run.Discard]. A run that goes on from it works in the same worktree.
	Worktree bool
	// Attempts, if above 1, gives the task to that many agents at once, each in its own
	// worktree. They share the budget, and [harness.Result.Attempts] compares them. It can be
	// at most [MaxAttempts]. Later runs do not inherit it.
	Attempts int
	// Writable lists more folders, on the worker, that commands may write to.
	Writable []string
	// Sandbox says how commands are confined. The default is
	// [harness.SandboxBestEffort].
	Sandbox harness.Sandbox
	// AllowNetwork lets commands in the sandbox reach the network.
	AllowNetwork bool

	// Environ is the environment that the run has instead of its worker's, as
	// [os.Environ] returns it. The run keeps PATH, the variables of toolchains, the
	// providers' addresses and keys, and the variables that Definition names. They go to
	// the local host directly, and never into the store or Temporal's history. A cluster's
	// workers and confined workers ignore Environ, and so does a later run.
	Environ []string
	// Env gives more variables to the run's commands and to the programs of its MCP
	// servers. An entry is NAME=VALUE, or NAME for the value in Environ or, if that is
	// nil, in this process. A cluster and a confined worker refuse a run that has any.
	//
	// [Run.Settings] and later runs get only the name of a variable that looks like a
	// secret.
	Env []string

	// Approve says what happens when a policy asks for approval. By default the
	// run waits for a person.
	Approve approvals.Mode
	// Reviewers are the other users who may read the run and decide its approvals.
	Reviewers []string
	// Grants narrow the grants of the worker and of the harness.
	Grants harness.Grants
	// Budgets replace the budgets of the harness, one limit at a time.
	Budgets budgets.Limits
	// Ceiling lowers the budgets that would otherwise apply. Unlike Budgets, it
	// never raises one, so use it for limits that an untrusted caller chooses.
	Ceiling budgets.Limits
	// AdmissionLimit is how many model calls and tool calls the run and its
	// children may make at once. Further calls wait in a queue. With zero, a graph
	// uses its own limit and any other run has none.
	AdmissionLimit int
	// Verify is a shell command that must pass before the run can complete. If it
	// fails, its output goes back to the agent, by default up to three times.
	Verify string
	// OutputSchema is a JSON Schema that the answer must fit. An answer that does
	// not fit goes back to the agent, by default up to three times. [SchemaFor]
	// derives a schema from a Go type, and [Output] decodes the answer.
	OutputSchema json.RawMessage

	// Timeout cancels the run this long after its start. Zero means never.
	Timeout time.Duration
	// ActiveTimeout is like Timeout, but does not count the time that the run
	// spends paused or waiting for a person.
	ActiveTimeout time.Duration
	// InputTimeout cancels the run if a question stays unanswered this long. Zero
	// means never.
	InputTimeout time.Duration
	// ApprovalTimeout denies a call whose approval stays undecided this long. The
	// default is seven days.
	ApprovalTimeout time.Duration
	// MaxPause is how long the run may stay paused at one step before it fails; see
	// [harness.Pause]. The default is [WorkerOptions.MaxPause]. With a negative value,
	// the run never pauses.
	MaxPause time.Duration

	// TaskQueue overrides the client's [Config.TaskQueue].
	TaskQueue string
}

// Or returns r with its harness and each setting that it leaves unset taken from
// defaults. It never takes the input, attachments, ID, session, graph or Environ.
//
// Budgets and Env are merged one entry at a time, and the result has only the grants that
// both requests allow. If r names a model, the default context window is ignored.
func (r Request) Or(defaults Request) Request {
	if r.Harness == "" && r.Definition == nil {
		r.Harness, r.Definition = defaults.Harness, defaults.Definition
	}
	fields.Copy(&r, r.settings().Or(defaults.settings()))
	r.Env = environ.Merge(defaults.Env, r.Env)
	return r
}

// Settings returns the request that started the run, without its input,
// attachments, ID, session, graph and Environ, so that you can start another run like it.
// For a fork, it includes the settings that the fork inherited. Only the run's
// owner may read it.
func (r *Run) Settings(ctx context.Context) (Request, error) {
	if err := r.checkOwner(); err != nil {
		return Request{}, err
	}
	if r.key.Depth() > 0 {
		return Request{}, invalid("run %s is a child: no request started it", r.ID())
	}
	spec, err := store.SpecRecord.Get(ctx, r.client.store.Reader, r.key)
	if err != nil {
		return Request{}, err
	}
	environment, err := r.client.environments.Get(string(r.key))
	if err != nil {
		return Request{}, err
	}
	req := Request{Harness: spec.Harness, Env: environment.Passed}
	fields.Copy(&req, spec.Settings)
	if spec.Manifest != nil {
		def, err := presets.Catalog().Parse(spec.Harness, spec.Manifest)
		if err != nil {
			return Request{}, fmt.Errorf("read the harness of run %s: %w", r.ID(), err)
		}
		def.Root = spec.Root
		req.Harness, req.Definition = "", &def
	}
	return req, nil
}

// settings returns the fields of r that a run stores as they are.
func (r Request) settings() (settings store.Settings) {
	fields.Copy(&settings, r)
	return settings
}

// spec checks the request and returns its stored form, in which every path is
// absolute so that it means the same on the worker. It applies no defaults.
func (r Request) spec() (spec store.Spec, err error) {
	if err := r.Validate(); err != nil {
		return spec, err
	}
	spec = store.Spec{
		Harness:  r.Harness,
		Input:    append(model.NewMessage(model.User, r.Input).Parts, r.Attachments...),
		Settings: r.settings(),
	}
	spec.Effort = keyword.Fold(r.Effort)
	if err := r.useGraph(&spec); err != nil {
		return spec, err
	}
	if spec.Model, err = absoluteModel(r.Model); err != nil {
		return spec, invalid("%w", err)
	}
	if r.Repository != "" {
		spec.Workspace = "" // The store chooses it.
	} else if r.Workspace != "" {
		if spec.Workspace, err = filepath.Abs(r.Workspace); err != nil {
			return spec, err
		}
	}
	spec.Writable = slices.Clone(r.Writable)
	for i, folder := range spec.Writable {
		if spec.Writable[i], err = filepath.Abs(folder); err != nil {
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

// absoluteModel returns a model's name, with the path of a script made absolute.
func absoluteModel(name string) (string, error) {
	if name == "" {
		return "", nil
	}
	provider, rest, err := providers.Split(name)
	if _, isScript := providers.ScriptPath(name); isScript {
		rest, err = filepath.Abs(rest)
	}
	return provider + "/" + rest, err
}
