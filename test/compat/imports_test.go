package compat

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// notForTheLibrary lists the packages that only the belay command and package local may need.
// Each entry covers the packages below it too.
var notForTheLibrary = []string{
	"go.temporal.io/server",
	"github.com/temporalio/ui-server",
	module + "/internal/console",
	module + "/internal/cli",
	"charm.land/bubbles",
	"charm.land/bubbletea",
	"charm.land/glamour",
	"charm.land/lipgloss",
	"github.com/alecthomas/chroma",
	"github.com/charmbracelet/ultraviolet",
	"github.com/charmbracelet/x/ansi",
	"github.com/charmbracelet/x/term",
	"github.com/spf13/cobra",
	"golang.org/x/term",
}

func TestTheLibraryCompilesNeitherTheServerNorTheTerminalNorTheConsole(t *testing.T) {
	t.Parallel()
	graph := listImports(t)
	library := slices.DeleteFunc(slices.Sorted(maps.Keys(graph)), func(path string) bool {
		return !within(path, module) || unpromised.MatchString(path) || path == module+"/local"
	})
	require.Contains(t, library, module)

	for _, unwanted := range notForTheLibrary {
		if chain := graph.chain(library, unwanted); chain != nil {
			assert.Fail(t, "A program that imports the library would compile "+unwanted, strings.Join(chain, "\n  imports "))
		}
		assert.NotEmpty(t, graph.chain([]string{module + "/cmd/starter"}, unwanted), "nothing uses %s: correct the list", unwanted)
	}
}

func within(path, parent string) bool { return strings.HasPrefix(path+"/", parent+"/") }

// importGraph gives the imports of each package, apart from those of its tests.
type importGraph map[string][]string

func listImports(t *testing.T) importGraph {
	graph := importGraph{}
	for _, line := range goList(t, "-deps", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...") {
		paths := strings.Fields(line)
		graph[paths[0]] = paths[1:]
		if within(paths[0], module) {
			// The go command reuses a test's result until something that the test itself read changes.
			_, err := os.ReadDir("../.." + strings.TrimPrefix(paths[0], module))
			require.NoError(t, err)
		}
	}
	return graph
}

// chain returns a shortest chain of imports from one of the roots to a package within target,
// or nil if there is none.
func (g importGraph) chain(roots []string, target string) []string {
	chains := map[string][]string{}
	for _, root := range roots {
		chains[root] = []string{root}
	}
	for queue := slices.Clone(roots); len(queue) > 0; queue = queue[1:] {
		path := queue[0]
		if within(path, target) {
			return chains[path]
		}
		for _, imported := range g[path] {
			if chains[imported] == nil {
				chains[imported] = append(slices.Clone(chains[path]), imported)
				queue = append(queue, imported)
			}
		}
	}
	return nil
}
