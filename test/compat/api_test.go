package compat

import (
	"flag"
	"go/importer"
	"go/token"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "write today's exported API to "+apiFile)

const (
	module  = "github.com/belay/belay"
	apiFile = "testdata/api.txt"
	refresh = "go test ./test/compat -run TestAPI -update"
)

// unpromised matches the packages that programs cannot or should not import.
var unpromised = regexp.MustCompile(`/(internal|examples|cmd|test|activities)(/|$)`)

func TestAPI(t *testing.T) {
	t.Parallel()
	var api listing
	files := exportFiles(t)
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(files[path])
	})
	for path := range files {
		pkg, err := compiled.Import(path)
		require.NoError(t, err)
		api.addPackage(pkg)
	}
	slices.Sort(api.lines)
	require.Empty(t, api.leaks, "These mention a type of an internal package, which a program cannot name.")

	if *update {
		require.NoError(t, os.WriteFile(apiFile, []byte(strings.Join(api.lines, "\n")+"\n"), 0o644))
	}
	text, err := os.ReadFile(apiFile)
	require.NoError(t, err)
	promised := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\r' || r == '\n' })
	if gone := without(promised, api.lines); gone != "" {
		assert.Fail(t, "Removing or changing these breaks programs. Keep them, and add to the API instead.", gone)
	}
	if added := without(api.lines, promised); added != "" {
		assert.Fail(t, "These are new. To promise them for good, run: "+refresh, added)
	}
}

// exportFiles returns where the compiler left its description of each public package.
// Reading these takes no type checking, and no compiling once the module is built.
func exportFiles(t *testing.T) map[string]string {
	public := slices.DeleteFunc(goList(t, "-find", "-f", "{{if .GoFiles}}{{.ImportPath}}{{end}}", "./..."), unpromised.MatchString)
	files := map[string]string{}
	for _, line := range goList(t, append([]string{"-export", "-f", "{{.ImportPath}} {{.Export}}"}, public...)...) {
		path, file, _ := strings.Cut(line, " ")
		files[path] = file
		// The go command reuses a test's result until something that the test itself read changes.
		_, err := os.ReadDir("../.." + strings.TrimPrefix(path, module))
		require.NoError(t, err)
	}
	return files
}

func goList(t *testing.T, args ...string) []string {
	var complaint strings.Builder
	list := exec.CommandContext(t.Context(), "go", append([]string{"list"}, args...)...)
	list.Dir, list.Stderr = "../..", &complaint
	out, err := list.Output()
	require.NoError(t, err, complaint.String())
	return strings.Split(strings.TrimSpace(string(out)), "\n")
}

// without returns the lines that others lacks, as text.
func without(lines, others []string) string {
	rest := slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) })
	return strings.Join(rest, "\n")
}
