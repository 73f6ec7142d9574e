package presets_test

import (
	"fmt"
	"log"

	"github.com/belay/belay/abilities/workspace"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/presets"
)

// A reviewer is the coder with a workspace that it can only read.
func ExampleCoder() {
	reviewer, err := presets.Coder().Extend(harness.Definition{
		ID:           "reviewer",
		Instructions: "Review the change. Do not edit anything.",
		Abilities:    []harness.Ability{workspace.Workspace{Access: workspace.Read}},
	}, "subagents", "skills")
	if err != nil {
		log.Fatal(err)
	}
	summary, err := reviewer.Describe()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(summary.Tools)
	// Output: [read_file list_files search read_output update_plan request_input wait]
}

func ExampleCatalog() {
	_, err := presets.Catalog().Parse("support.yaml", []byte(`id: support
abilities:
  - {type: mcp, command: [orders-mcp], readonly: [lookup]}
`))
	fmt.Println(err)
	// Output: support.yaml:3: abilities[0].readonly: unknown key: did you mean "read_only"?
}
