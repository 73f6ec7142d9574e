package graph

import (
	"encoding/json"
	"path/filepath"
	"strings"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/config/anchor"
	"github.com/belay/belay/internal/config/yamlfile"
)

// HarnessFile is a harness that travels with a graph, so that later changes to its file do not
// reach a run. The worker must allow manifests.
type HarnessFile struct {
	// Manifest is the harness as [harness.Catalog.Export] gives it.
	Manifest string `json:"manifest"`
	// Root is the folder against which the harness's relative paths are resolved.
	Root string `json:"root"`
}

// WithHarnessFiles returns a copy of g in which each agent whose Harness is the path of a file
// holds that harness. Such paths, and those of scripted models, are relative to folder.
func (g Graph) WithHarnessFiles(catalog harness.Catalog, folder string) (Graph, error) {
	folder, err := filepath.Abs(folder)
	if err != nil {
		return g, err
	}
	encoded, err := json.Marshal(g)
	if err != nil {
		return g, err
	}
	copied := Graph{source: g.source}
	if err := json.Unmarshal(encoded, &copied); err != nil {
		return g, err
	}
	return copied, copied.Check(func(n Node) error {
		for _, agent := range n.Agents() {
			if err := agent.readFiles(catalog, folder); err != nil {
				return err
			}
		}
		return nil
	})
}

// Agents returns the agent of an agent node, or the agents in the catalog of a plan node.
func (n Node) Agents() (agents []*Agent) {
	if n.Agent != nil {
		agents = append(agents, n.Agent)
	}
	if n.Plan != nil {
		for _, entry := range n.Plan.Catalog {
			agents = append(agents, Node{Agent: entry.Agent}.Agents()...)
		}
	}
	return agents
}

func (a *Agent) readFiles(catalog harness.Catalog, folder string) error {
	if script, ok := strings.CutPrefix(a.Model, "script/"); ok {
		a.Model = "script/" + anchor.Path(folder, script)
	}
	if !yamlfile.IsPath(a.Harness) || a.HarnessFile != nil {
		return nil
	}
	def, err := catalog.Load(anchor.Path(folder, a.Harness))
	if err != nil {
		return err
	}
	manifest, err := catalog.Export(def)
	a.Harness, a.HarnessFile = def.ID, &HarnessFile{Manifest: string(manifest), Root: def.Root}
	return err
}
