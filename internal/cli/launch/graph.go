package launch

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/exit"
	"github.com/belay/belay/internal/graphs/drivername"
	"github.com/belay/belay/internal/graphs/nodecheck"
	"github.com/belay/belay/internal/toolname"
	"github.com/belay/belay/presets"
)

// PrepareGraph returns the complete request for the graph in a file. It chooses a model,
// and describes the sandbox, only if a node needs them.
func PrepareGraph(ctx context.Context, a *app.App, flags *Options, path string) (belay.Request, error) {
	if err := offerWorkspaceMCP(ctx, a, flags); err != nil {
		return belay.Request{}, err
	}
	request, g, err := LoadGraph(ctx, a, flags, path)
	if err != nil {
		return request, err
	}
	if callsModel(g) {
		request, err = Prepare(ctx, a, flags)
	} else if OnOwnWorker(request) && g.Any(func(n graph.Node) bool { return n.Tool == toolname.Shell }) {
		flags.SandboxNote = describeSandbox(request)
	}
	request.Graph = &g
	return request, err
}

// callsModel reports whether a graph needs the run's own model.
func callsModel(g graph.Graph) bool {
	return g.Any(func(n graph.Node) bool { return n.Agent != nil && n.Agent.Model == "" || n.Plan != nil })
}

// PrepareStored completes and checks a request from a file, which is stored to be run later. It
// asks the user nothing, and takes no network access from the settings file.
func PrepareStored(ctx context.Context, a *app.App, given belay.Request) (request belay.Request, err error) {
	if given.Repository != "" {
		given.Workspace = "" // It may be the folder of the file, as a default.
	}
	flags := &Options{Given: given, Detach: true, Changed: func(name string) bool { return name == "allow-network" }}
	if given.Graph == nil || callsModel(*given.Graph) {
		request, err = Prepare(ctx, a, flags)
	} else {
		request, err = Request(a, flags)
	}
	if given.Workspace == "" {
		request.Workspace = "" // This command's folder means nothing to a later run.
	}
	if err == nil && given.Graph != nil && OnOwnWorker(request) {
		if err := checkForLocalHost(ctx, *given.Graph, request); err != nil {
			return request, exit.Usage(err)
		}
	}
	return request, err
}

// LoadGraph reads a graph. If the graph would run on the local host's worker, it also
// checks that the worker has everything that the nodes name.
func LoadGraph(ctx context.Context, a *app.App, flags *Options, path string) (request belay.Request, g graph.Graph, err error) {
	if request, err = Request(a, flags); err != nil {
		return request, g, err
	}
	g, err = LoadGraphFor(ctx, request, path)
	return request, g, err
}

// LoadGraphFor is [LoadGraph] for a request whose settings are known.
func LoadGraphFor(ctx context.Context, request belay.Request, path string) (graph.Graph, error) {
	g, err := graph.Load(path)
	if err == nil {
		g, err = g.WithHarnessFiles(presets.Catalog(), filepath.Dir(path))
	}
	if err == nil && OnOwnWorker(request) {
		err = checkForLocalHost(ctx, g, request)
	}
	if err != nil {
		err = exit.Usage(err)
	}
	return g, err
}

// CheckHarnessGraph checks the graph of a harness that has one as its driver, as the local host's
// worker would. It returns the graph's warnings.
func CheckHarnessGraph(ctx context.Context, name string, def harness.Definition) (warnings []error, _ error) {
	if def.Driver.Name != drivername.Graph {
		return nil, nil
	}
	g, err := graph.Parse("driver.options of "+name, def.Driver.Options)
	if err == nil {
		g, err = g.WithHarnessFiles(presets.Catalog(), def.Root)
	}
	if err != nil {
		return nil, exit.Usage(err)
	}
	available, err := availableWith(ctx, def)
	if err != nil {
		return nil, err
	}
	// Only the worker knows its functions, builders and harnesses.
	err = g.Check(func(n graph.Node) error {
		if n.Tool == "" {
			return nil
		}
		return available.CheckNode(n)
	})
	if err != nil {
		return nil, exit.Usage(err)
	}
	return g.Warnings("task"), nil
}

// checkForLocalHost reports the faults that the local host's worker would find in a
// graph. Unlike the worker, it can give their line numbers.
func checkForLocalHost(ctx context.Context, g graph.Graph, request belay.Request) error {
	def, err := HarnessOf(request)
	if err != nil {
		return err
	}
	available, err := availableWith(ctx, def)
	if err != nil {
		return err
	}
	return g.Check(func(n graph.Node) error {
		if n.Function != "" || n.Repeat != nil && n.Repeat.Build != "" {
			return errors.New("the local host has no Go code of yours: name the queue of your program's worker with --task-queue")
		}
		return available.CheckNode(n)
	})
}

// availableWith returns what nodes can name on the local host, when a run has this harness.
// It starts no MCP server, so a harness that has one is assumed to have a tool of any name.
func availableWith(ctx context.Context, def harness.Definition) (nodecheck.Available, error) {
	summary, err := def.Describe()
	if err != nil {
		return nodecheck.Available{}, err
	}
	schemas, hasMCP := map[string]json.RawMessage{}, false
	for i, ability := range summary.Abilities {
		for _, name := range ability.Tools {
			schemas[name] = nil
		}
		if slices.ContainsFunc(ability.Requirements, func(r string) bool { return strings.HasPrefix(r, "mcp") }) {
			hasMCP = true
		} else if len(ability.Tools) > 0 {
			addSchemas(ctx, schemas, def.Abilities[i], def.Root)
		}
	}
	return nodecheck.Available{
		Harness: def.ID, Tools: slices.Sorted(maps.Keys(schemas)), Harnesses: presetNames(),
		Schema: func(tool string) (json.RawMessage, bool) {
			schema, known := schemas[tool]
			return schema, known || hasMCP
		},
	}, nil
}

// addSchemas records the schemas of an ability's tools. It must bind the ability to get
// them, which has no side effects for any built-in ability except an MCP server. If
// binding fails here, the worker checks those tools later.
func addSchemas(ctx context.Context, schemas map[string]json.RawMessage, ability harness.Ability, root string) {
	binding, err := ability.Bind(ctx, &harness.Env{Root: root, Workspace: ".", StateDir: os.DevNull, Sandbox: harness.SandboxOff})
	if err != nil {
		return
	}
	for _, tool := range binding.Tools {
		schemas[tool.Name] = tool.Schema
	}
	if binding.Close != nil {
		_ = binding.Close() // No tool was called, so nothing can be lost.
	}
}
