package launch

import (
	"cmp"
	"encoding/json"
	"os"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/exit"
	"github.com/belay/belay/internal/config/fielderr"
	"github.com/belay/belay/internal/config/roots"
	"github.com/belay/belay/internal/config/yamlfile"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/text/keyword"
)

// Options holds the flags of a command that starts a run.
type Options struct {
	// Given holds the settings that the flags give, and no defaults.
	Given belay.Request
	// Earlier holds the settings of the run that --continue goes on from, or is nil.
	Earlier *belay.Request
	// Attachments holds the paths given to --attach.
	Attachments  []string
	MCP          MCPFiles
	SchemaFile   string
	Detach, JSON bool
	// Changed reports whether the flag with this name was given.
	Changed func(name string) bool

	// SandboxNote says how the run's commands are confined. It is set while the request is
	// prepared, and shown once the run has started.
	SandboxNote string
}

// NoFlags returns the options of a command that has no flags for its runs.
func NoFlags() *Options { return &Options{Changed: func(string) bool { return false }} }

// Explicit returns a request that holds only what the flags give, and the command's environment.
// It reports every mistake
// that can be found without a host.
func (f *Options) Explicit() (belay.Request, error) {
	r := f.Given
	r.Environ = os.Environ()
	r.Approve, r.Sandbox = keyword.Fold(r.Approve), keyword.Fold(r.Sandbox)
	if f.Changed("verify") && strings.TrimSpace(r.Verify) == "" {
		return r, exit.Usagef("--verify is empty: give it a command, or leave it out")
	}
	if r.Timeout < 0 || r.ContextWindow < 0 || r.MaxOutputTokens < 0 {
		return r, exit.Usagef("--timeout, --context-window and --max-output-tokens cannot be negative")
	}
	if f.Changed("attempts") && r.Attempts == 0 {
		return r, exit.Usagef("--attempts must be at least 1")
	}
	for _, id := range [][2]string{{"--id", r.ID}, {"--session", r.Session}} {
		if id[1] != "" && !runid.Valid(id[1]) {
			return r, exit.Usagef("%s %q is not valid: use %s", id[0], id[1], runid.Rule)
		}
	}
	if r.Workspace != "" && r.Repository != "" {
		return r, exit.Usagef("give only one of --repository and --workspace")
	}
	if f.Changed("output-schema") {
		var err error
		if r.OutputSchema, err = readOutputSchema(f.SchemaFile); err != nil {
			return r, exit.Usagef("--output-schema: %w", err)
		}
	}
	if err := r.Validate(); err != nil {
		return r, exit.Usage(err)
	}
	if app.UsesLocalHost() {
		if err := roots.CheckWorkspace(r.Workspace); err != nil {
			return r, exit.Usage(err)
		}
	}
	if yamlfile.IsPath(r.Harness) {
		def, err := LoadHarness(r.Harness)
		if err != nil {
			return r, err
		}
		r.Harness, r.Definition = "", &def
	}
	return r, nil
}

// Request returns the request for a new run, without its input. Flags override
// the settings that --continue keeps, which override environment variables, which
// override the settings file. The model stays empty if none of them names one.
func Request(a *app.App, f *Options) (belay.Request, error) {
	r, err := f.Explicit()
	if err != nil {
		return r, err
	}
	s, err := a.Settings()
	if err != nil {
		return r, err
	}
	r = s.Merge(r, f.Earlier)
	// Or treats false as unset.
	if f.Changed("allow-network") {
		r.AllowNetwork = f.Given.AllowNetwork
	}
	if f.Changed("worktree") {
		r.Worktree = f.Given.Worktree
	}
	if err := r.Validate(); err != nil {
		return r, exit.Usage(err)
	}
	err = AddMCPServers(&r, &f.MCP, f.Earlier)
	return r, err
}

// readOutputSchema reads and checks a JSON Schema that is written in JSON or YAML.
func readOutputSchema(path string) (json.RawMessage, error) {
	root, err := yamlfile.ParseFile(path)
	if err != nil {
		return nil, err
	}
	if !root.IsMap() {
		return nil, root.Errorf(`expected a JSON Schema, such as {"type": "object"}`)
	}
	schema, err := root.MarshalJSON()
	if err != nil {
		return nil, err
	}
	if _, err := fielderr.Split(harness.OutputSchema{Schema: schema}.Validate()); err != nil {
		return nil, root.Errorf("%w", err)
	}
	return schema, nil
}

// OnOwnWorker reports whether a request goes to the local host's own worker, which
// has this command's harnesses, providers and environment.
func OnOwnWorker(r belay.Request) bool {
	return app.UsesLocalHost() && cmp.Or(r.TaskQueue, belay.DefaultTaskQueue) == belay.DefaultTaskQueue
}
