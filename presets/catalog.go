package presets

import (
	"github.com/belay/belay/abilities/agent"
	"github.com/belay/belay/abilities/mcp"
	"github.com/belay/belay/abilities/memory"
	"github.com/belay/belay/abilities/remote"
	"github.com/belay/belay/abilities/skills"
	"github.com/belay/belay/abilities/sources"
	"github.com/belay/belay/abilities/web"
	"github.com/belay/belay/abilities/workspace"
	"github.com/belay/belay/harness"
)

// Catalog returns every ability, completion policy and preset that comes with
// Belay. Each call returns a new catalog, to which a program can add its own.
//
// This catalog lets a harness file read the worker's files, start programs on
// the worker as MCP servers, and call activities and workflows. If harness files come
// from people you do not trust, build a smaller catalog.
func Catalog() harness.Catalog {
	return harness.Catalog{
		Factories: []harness.Factory{
			harness.AbilityFactory[workspace.Workspace]("workspace", 1),
			harness.AbilityFactory[web.Fetch]("web", 1),
			harness.AbilityFactory[agent.ReadOutput]("read_output", 1),
			harness.AbilityFactory[agent.Plan]("plan", 1),
			harness.AbilityFactory[agent.RequestInput]("request_input", 1),
			harness.AbilityFactory[agent.Subagents]("subagents", 1),
			harness.AbilityFactory[agent.Wait]("wait", 1),
			harness.AbilityFactory[remote.Tool]("temporal", 1),
			harness.AbilityFactory[sources.Text]("text", 1),
			harness.AbilityFactory[sources.Files]("files", 1),
			harness.AbilityFactory[sources.ContextFiles]("context_files", 1),
			harness.AbilityFactory[skills.Skills]("skills", 1),
			harness.AbilityFactory[memory.Files]("virtual_files", 1),
			harness.AbilityFactory[memory.Notes]("notes", 1),
			harness.AbilityFactory[memory.Search]("session_search", 1),
			harness.AbilityFactory[mcp.Tools]("mcp", 1),
			harness.AbilityFactory[mcp.Resources]("mcp_resources", 1),
			harness.AbilityFactory[mcp.Config]("mcp_config", 1),

			harness.CompletionFactory[harness.Verify]("verify", 1),
			harness.CompletionFactory[harness.Critic]("critic", 1),
			harness.CompletionFactory[harness.OutputSchema]("output_schema", 1),

			harness.ContextFactory[harness.Summarize]("summarize", 1),
		},
		Bases: []harness.Definition{Base(), Research(), Coder()},
	}
}
