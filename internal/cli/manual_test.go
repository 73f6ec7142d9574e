package cli

import (
	"go/build"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/testkit/doctest"
	"github.com/belay/belay/internal/testkit/testenv"
)

// blockChecks holds every kind of block that the manual may have. It is in this package
// because only here can a command line be parsed without being run.
var blockChecks = map[string]func(*testing.T, doctest.Page, doctest.Block){
	"go":             checkGo,
	"sh":             checkShell,
	"text output":    checkOutput,
	"yaml harness":   checkHarnessFile,
	"yaml script":    checkScriptFile,
	"yaml graph":     checkGraphFile,
	"yaml watch":     checkWatchFile,
	"yaml eval":      checkEvalFile,
	"yaml schedule":  checkScheduleFile,
	"yaml settings":  checkSettingsFile,
	"yaml worker":    checkWorkerFile,
	"yaml tokens":    checkTokensFile,
	"json mcp":       checkMCPFile,
	"json plan":      checkPlan,
	"json event":     checkEvent,
	"markdown skill": checkSkill,
	"dockerfile":     checkDockerfile,
	"mermaid":        checkDiagram,
}

func TestEveryBlockOfTheManualHolds(t *testing.T) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "BELAY_") {
			t.Setenv(name, "")
		}
	}
	for _, page := range doctest.Pages(t) {
		for _, block := range page.Blocks {
			t.Run(block.Place, func(t *testing.T) {
				for kind, check := range blockChecks {
					if block.Is(kind) {
						t.Chdir(t.TempDir())
						check(t, page, block)
						return
					}
				}
				t.Errorf("nothing checks a block of the kind %q: see package doctest", block.Info)
			})
		}
	}
}

func repositoryFile(t *testing.T, path string) string {
	data, err := os.ReadFile(filepath.Join(testenv.Root(), path))
	require.NoError(t, err)
	return string(data)
}

func checkGo(t *testing.T, _ doctest.Page, b doctest.Block) {
	require.Len(t, b.Info, 2, "name the file that this is a piece of")
	dir, name := filepath.Split(filepath.Join(testenv.Root(), b.Info[1]))
	built, err := build.Default.MatchFile(dir, name)
	require.NoError(t, err)
	require.True(t, built && !strings.Contains(b.Info[1], "testdata/"), "%s is not compiled", b.Info[1])

	unindent := func(code string) string { return "\n" + regexp.MustCompile(`(?m)^\t+`).ReplaceAllString(code, "") }
	assert.True(t, strings.Contains(unindent(repositoryFile(t, b.Info[1])), unindent(b.Text)), "%s no longer holds:\n%s", b.Info[1], b.Text)
}

func checkOutput(t *testing.T, page doctest.Page, _ doctest.Block) {
	assert.Contains(t, []string{"README.md", "docs/getting-started.md"}, page.Path, "only the commands of those pages are run")
}

func checkDockerfile(t *testing.T, _ doctest.Page, b doctest.Block) {
	user := regexp.MustCompile(`(?m)^USER .*\n`).FindString(repositoryFile(t, "Dockerfile"))
	require.NotEmpty(t, user)
	assert.True(t, strings.HasSuffix(b.Text, user), "an image built on the worker's must go back to %s", user)
}

// checkDiagram accepts a small part of Mermaid, whose own parser needs a browser.
func checkDiagram(t *testing.T, _ doctest.Page, b doctest.Block) {
	const (
		label = `(?:"[^"\n]+"|\w+)`
		node  = `\w+(?:\[` + label + `\]|\[\(` + label + `\)\])?`
	)
	assert.Regexp(t, `^flowchart LR\n(?: +`+node+` <?--(?: `+label+` --)?> `+node+`\n)+$`, b.Text)
}
