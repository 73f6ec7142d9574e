package cli

import (
	"bytes"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/exit"
	"github.com/belay/belay/internal/cli/terminal"
	"github.com/belay/belay/internal/cli/usage"
	"github.com/belay/belay/internal/text/invisible"
	"github.com/belay/belay/internal/trace"
)

func traceCommand(a *app.App) *cobra.Command {
	var asJSON, asPage bool
	cmd := &cobra.Command{
		Use:   "trace RUN [--json | --html [FILE]]",
		Short: "Show each step of a run, with its time, tokens and cost",
		Long: `Show each step of a run, with its time, tokens and cost. A live run is shown as
it stands. What looks like a secret is redacted.

Each line starts with the step's first event, which "belay fork --at" takes.`,
		Example: `  belay trace RUN
  belay trace RUN --html trace.html`,
		Args: func(cmd *cobra.Command, args []string) error {
			if asPage {
				return usage.Takes("RUN [FILE]")(cmd, args)
			}
			return usage.Takes("RUN")(cmd, args)
		},
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			client, err := a.OpenStore(cmd.Context())
			if err != nil {
				return err
			}
			root, err := trace.Read(cmd.Context(), client, args[0])
			switch {
			case err != nil:
				return err
			case asJSON:
				return a.PrintJSON(root)
			case asPage:
				return writeTracePage(a, root, args[1:])
			}
			_, err = io.WriteString(a.Stdout, invisible.Escape(trace.Tree(root)))
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the tree as JSON")
	cmd.Flags().BoolVar(&asPage, "html", false, "write a self-contained timeline page to FILE, or to standard output")
	cmd.MarkFlagsMutuallyExclusive("json", "html")
	return cmd
}

// writeTracePage writes the HTML page to the file, if one is named, and otherwise to
// standard output.
func writeTracePage(a *app.App, root *trace.Step, file []string) error {
	var page bytes.Buffer
	if err := trace.WritePage(&page, root); err != nil {
		return err
	}
	// terminal.Clean would also remove any markup that follows an escape character.
	text := strings.Map(func(r rune) rune {
		if terminal.IsControl(r) {
			return utf8.RuneError
		}
		return r
	}, strings.ReplaceAll(page.String(), "\r", ""))
	if len(file) == 0 {
		_, err := io.WriteString(a.Stdout, text)
		return err
	}
	if err := os.WriteFile(file[0], []byte(text), 0o600); err != nil {
		return exit.Usagef("save the page: %w", err)
	}
	a.Screen.Note("Saved the timeline as %s.", file[0])
	return nil
}
