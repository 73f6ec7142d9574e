package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/testkit/doctest"
	"github.com/belay/belay/internal/testkit/fakellm"
	"github.com/belay/belay/internal/testkit/testenv"
)

// oneShell wraps a block of commands so that it goes on in the folder and with the
// variables that the block before left in $0.
const oneShell = `set -e; source "$0"; eval "$1"; { export -p; printf 'cd %q\n' "$PWD"; } >"$0"`

func TestGettingStartedWorksAsWritten(t *testing.T) {
	t.Parallel()
	m, bin := newMachine(t), t.TempDir()
	require.NoError(t, os.Symlink(binary, filepath.Join(bin, "belay")))
	llm := fakellm.Start(t, fakellm.Options{}, fakellm.ByRound(fakellm.Say("One deployment.")))
	m.setenv(append(llm.Env(), "PATH="+bin+":"+os.Getenv("PATH"), "TMPDIR="+t.TempDir())...)
	bash, state := testenv.Program(t, "bash"), m.write("state", "")

	var screen string
	page := doctest.Read(t, "docs/getting-started.md")
	for _, block := range page.Blocks {
		t.Log(block.Place)
		switch {
		case block.NoRun:
		case block.Is("sh"):
			// The fake takes only its own key.
			term := m.openTerminalWith(bash, "-c", oneShell, state, strings.ReplaceAll(block.Text, "=KEY", "=$ANTHROPIC_API_KEY"))
			if block.Is("sh typing") {
				term.see("Allow?")
				term.press(block.Info[2] + "\r")
			}
			screen = term.exits(0)
		case block.Is("text output"):
			assert.Regexp(t, outputPattern(block.Text), screen, block.Place)
		default:
			require.Len(t, block.Info, 3, "name the file that the reader saves")
			assert.Contains(t, page.Spans, block.Info[2], "tell the reader its name")
			m.launch(m.command(bash, "-c", oneShell, state, `printf %s "$2" >"$3"`, block.Text, block.Info[2])).wait().exits(0)
		}
	}
	assert.Len(t, llm.Requests(), 2, "the calls to real models")
}

// assertReadmeShows checks that each line of the README's sample output is in the given
// output, apart from its numbers and the path of the program.
func assertReadmeShows(t *testing.T, output string) {
	blocks := doctest.Read(t, "README.md").Blocks
	sample := slices.IndexFunc(blocks, func(b doctest.Block) bool { return b.Is("text output") })
	require.NotEqual(t, -1, sample, "the README shows no output")
	number := regexp.MustCompile(`\d[\d,.ms]*`)
	for line := range strings.Lines(blocks[sample].Text) {
		assert.Regexp(t, outputPattern(number.ReplaceAllString(strings.Replace(line, ": belay ", ": …belay ", 1), "…")), output)
	}
}

// outputPattern matches a screen that has these lines together, however it wraps them.
func outputPattern(lines string) string {
	var pattern strings.Builder
	for _, r := range strings.TrimSpace(lines) {
		switch r {
		case '…':
			pattern.WriteString(`.*\n?.*`)
		case ' ':
			pattern.WriteString(`[ \n]`)
		default:
			pattern.WriteString(regexp.QuoteMeta(string(r)) + `\n?`)
		}
	}
	return `(?m)^ *` + pattern.String() + `$`
}

func TestTheManualsHarnessesGraphsAndScriptsRun(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.fakeModel(fakellm.ByRound(fakellm.Say("Done.")))
	m.write("go.mod", "module shown\n")
	m.write("shown.go", "package shown\n")
	m.write("log.txt", strings.Repeat("a line\n", 100))
	model := m.script(`{replies: [{text: Done.}], control: [{text: '{"verdict": "accept"}'}]}`)

	var started []*process
	for _, page := range doctest.Pages(t) {
		for _, block := range page.Blocks {
			name := strings.NewReplacer("/", "-", ":", "-").Replace(block.Place) + ".yaml"
			switch {
			case block.NoRun, page.Path == "docs/getting-started.md":
			case block.Is("yaml harness"):
				started = append(started, m.start("run", "--approve", "all", "--model", model, "--harness", m.write(name, block.With("id: shown")), "Work."))
			case block.Is("yaml graph"):
				started = append(started, m.start("graph", "run", "--approve", "all", "--model", model, m.write(name, block.Text)))
			case block.Is("yaml script"):
				started = append(started, m.start("run", "--approve", "all", "--model", "script/"+m.write(name, block.Text), "Work."))
			}
		}
	}
	require.NotEmpty(t, started)
	for _, p := range started {
		r := p.wait()
		assert.Zero(t, r.code, "%q\n%s", p.cmd.Args[1:], r.stderr)
	}
}
