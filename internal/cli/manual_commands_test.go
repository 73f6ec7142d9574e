package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/terminal"
	"github.com/belay/belay/internal/testkit/doctest"
	"github.com/belay/belay/internal/testkit/testenv"
	"github.com/belay/belay/internal/workercmd"
)

func checkShell(t *testing.T, _ doctest.Page, b doctest.Block) {
	file, err := syntax.NewParser().Parse(strings.NewReader(b.Text), b.Place)
	require.NoError(t, err)
	config := &expand.Config{CmdSubst: func(w io.Writer, _ *syntax.CmdSubst) error {
		_, err := io.WriteString(w, "1")
		return err
	}}
	for node := range syntax.Preorder(file) {
		if call, ok := node.(*syntax.CallExpr); ok {
			words, err := expand.Fields(config, call.Args...)
			require.NoError(t, err)
			if len(words) > 0 {
				assert.NoError(t, checkCommand(t, words[0], words[1:]), "%q", words)
			}
		}
	}
}

// checkCommand checks what belongs to this repository in a command, and runs nothing.
func checkCommand(t *testing.T, program string, args []string) error {
	switch filepath.Base(program) {
	case "belay":
		cmd, rest, err := rootCommand(&app.App{Terminal: new(terminal.Terminal)}, nil).Find(args)
		if err != nil {
			return err
		}
		cmd.InitDefaultHelpFlag()
		return cmp.Or(cmd.ParseFlags(rest), cmd.ValidateArgs(cmd.Flags().Args()), cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
	case "belay-worker":
		_, err := runWorker(t, append(args, "--help")...)
		return err
	case "make":
		for _, arg := range args {
			if !strings.Contains(arg, "=") && !strings.Contains(repositoryFile(t, "Makefile"), "\n"+arg+":") {
				return fmt.Errorf("the Makefile has no target %q", arg)
			}
		}
	case "go", "docker", "kubectl":
		for _, arg := range args {
			if repositoryPath.MatchString(arg) {
				if _, err := os.Stat(filepath.Join(testenv.Root(), strings.TrimSuffix(arg, "..."))); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

var repositoryPath = regexp.MustCompile(`^(\./|deploy\b|docker-compose\.)`)

func runWorker(t *testing.T, args ...string) (string, error) {
	var output strings.Builder
	if status := workercmd.Main(t.Context(), args, &output, &output); status != 0 {
		return "", fmt.Errorf("status %d: %s", status, &output)
	}
	return output.String(), nil
}

// A sentence may leave out a command's arguments, so only its names must exist.
func TestTheManualsSentencesNameOnlyRealCommandsAndFlags(t *testing.T) {
	root := rootCommand(&app.App{Terminal: new(terminal.Terminal)}, nil)
	workerHelp, err := runWorker(t, "--help")
	require.NoError(t, err)
	allHelp := workerHelp + helpOfAll(root) + "--recursive --chat-template-file \n" // These belong to rm and llama-server.

	for _, page := range doctest.Pages(t) {
		for _, span := range page.Spans {
			words, help := strings.Fields(span), allHelp
			switch {
			case strings.HasPrefix(span, "belay "):
				cmd, rest, err := root.Find(words[1:])
				require.NoError(t, err, "%s: %s", page.Path, span)
				help = cmd.UsageString() + "--help \n"
				if cmd.HasSubCommands() && len(rest) > 0 && rest[0][0] >= 'a' && rest[0][0] <= 'z' {
					for name := range strings.SplitSeq(rest[0], "|") {
						assert.Contains(t, help, "\n  "+name+" ", "%s: %s", page.Path, span)
					}
					help = helpOfAll(cmd) + "--help \n"
				}
			case strings.HasPrefix(span, "belay-worker "):
				help = workerHelp
			case strings.HasPrefix(span, "make "), strings.HasPrefix(span, "go "):
				assert.NoError(t, checkCommand(t, words[0], words[1:]), "%s: %s", page.Path, span)
				continue
			case !strings.HasPrefix(span, "--"):
				continue
			}
			for _, flag := range regexp.MustCompile(`--[a-z][a-z-]*`).FindAllString(span, -1) {
				assert.True(t, strings.Contains(help, flag+" "), "%s: %s: there is no %s", page.Path, span, flag)
			}
		}
	}
}

func helpOfAll(cmd *cobra.Command) string {
	help := cmd.LocalFlags().FlagUsages() + cmd.InheritedFlags().FlagUsages()
	for _, child := range cmd.Commands() {
		help += helpOfAll(child)
	}
	return help
}

func TestACommandThatTheManualGetsWrongIsCaught(t *testing.T) {
	for _, line := range []string{
		"belay rnu x", "belay run", "belay run --aprove all x", "belay run --timeout 5 x", "belay fork r", "belay watch ad f",
		"belay-worker --konfig f", "make instal", "go test ./nowhere",
	} {
		words := strings.Fields(line)
		assert.Error(t, checkCommand(t, words[0], words[1:]), line)
	}
}
