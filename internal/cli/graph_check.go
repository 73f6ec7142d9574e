package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/graphs/template"
	"github.com/belay/belay/internal/text/suggest"
	"github.com/belay/belay/presets"
)

// toolbox is what can be known of a harness's tools without a run.
type toolbox struct {
	harness string
	// schemas has nil for a tool that is known only by its name.
	schemas map[string]json.RawMessage
	// open says that an MCP server may add tools.
	open bool
}

func toolboxOf(ctx context.Context, def harness.Definition) (toolbox, error) {
	summary, err := def.Describe()
	if err != nil {
		return toolbox{}, err
	}
	box := toolbox{harness: def.ID, schemas: map[string]json.RawMessage{}}
	for i, ability := range summary.Abilities {
		for _, name := range ability.Tools {
			box.schemas[name] = nil
		}
		if slices.ContainsFunc(ability.Requirements, func(r string) bool { return strings.HasPrefix(r, "mcp") }) {
			box.open = true
		} else if len(ability.Tools) > 0 {
			box.addSchemas(ctx, def.Abilities[i], def.Root)
		}
	}
	return box, nil
}

// addSchemas binds a shipped ability other than an MCP server, which starts and
// writes nothing. One that cannot be bound here is left to the worker.
func (box toolbox) addSchemas(ctx context.Context, ability harness.Ability, root string) {
	binding, err := ability.Bind(ctx, &harness.Env{Root: root, Workspace: ".", StateDir: os.DevNull, Sandbox: harness.SandboxOff})
	if err != nil {
		return
	}
	for _, tool := range binding.Tools {
		box.schemas[tool.Name] = tool.Schema
	}
	if binding.Close != nil {
		_ = binding.Close() // Nothing was used.
	}
}

// has refuses the tool or the agent of a node or of a catalog's entry.
func (box toolbox) has(tool string, agent *graph.Agent) error {
	if _, known := box.schemas[tool]; tool != "" && !known && !box.open {
		return fmt.Errorf("harness %q has no tool %.80q: %s", box.harness, tool, suggest.For(tool, slices.Sorted(maps.Keys(box.schemas))))
	}
	if agent == nil || agent.Harness == "" {
		return nil
	}
	if _, ok := presets.Catalog().Base(agent.Harness); !ok {
		return fmt.Errorf("the local host has no harness %.80q: name a preset, or leave it out for the run's own", agent.Harness)
	}
	return nil
}

func (box toolbox) check(n graph.Node) error {
	switch {
	case n.Function != "" || n.Repeat != nil && n.Repeat.Build != "":
		return errors.New("the local host has no Go code of yours: name the queue of your program's worker with --task-queue")
	case box.schemas[n.Tool] != nil:
		return template.Arguments{Tool: n.Tool, JSON: n.Args}.Fit(box.schemas[n.Tool])
	case n.Plan != nil:
		for _, entry := range n.Plan.Catalog {
			if err := box.has(entry.Tool, entry.Agent); err != nil {
				return err
			}
		}
	}
	return box.has(n.Tool, n.Agent)
}

// checkForLocalHost refuses what the local host's worker would, but with the line.
func checkForLocalHost(ctx context.Context, g graph.Graph, request belay.Request) error {
	def, err := harnessOf(request)
	if err != nil {
		return err
	}
	box, err := toolboxOf(ctx, def)
	if err != nil {
		return err
	}
	return g.Check(box.check)
}
