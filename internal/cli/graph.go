package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/exit"
	"github.com/belay/belay/internal/cli/launch"
	"github.com/belay/belay/internal/cli/terminal"
	"github.com/belay/belay/internal/cli/usage"
	"github.com/belay/belay/internal/config/yamlfile"
)

const maxGraphInputBytes = 32 << 20

func graphCommand(a *app.App) *cobra.Command {
	return usage.Parent("graph", "Run, check or draw a graph of tools and agents",
		graphRunCommand(a), graphCheckCommand(a), graphDrawCommand(a), graphReviseCommand(a))
}

func graphRunCommand(a *app.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run [flags] FILE",
		Short: "Run a graph, and follow its nodes",
		Long: `Run a graph, and follow its nodes. The harness supplies the tools, policies and
budgets. Only agent and plan nodes need a model.

The graph's answer, or else its final state, goes to standard output.`,
		Example: `  belay graph run release.yaml --input '{"version": "1.4.0"}'`,
		Args:    usage.Takes("FILE"),
	}
	flags := addRunFlags(cmd)
	input := cmd.Flags().String("input", "", "a `JSON` object to lay over the graph's state; - for standard input")
	admission := cmd.Flags().Int("admission-limit", 0, "keep at most `N` model and tool calls live at once, at any depth")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		if len(flags.Attachments) > 0 {
			return exit.Usagef("a graph takes no --attach: give it data with --input, or read a file in a node")
		}
		if cmd.Flags().Changed("admission-limit") && *admission < 1 {
			return exit.Usagef("--admission-limit must be at least 1")
		}
		request, err := launch.PrepareGraph(ctx, a, flags, args[0])
		if err != nil {
			return err
		}
		if cmd.Flags().Changed("input") {
			state, err := readState(a, *input)
			if err != nil {
				return exit.Usagef("--input: %w", err)
			}
			request.Graph.State = request.Graph.State.With(state)
		}
		printWarnings(a, request.Graph.Warnings())
		request.AdmissionLimit = *admission
		run, err := launch.Start(ctx, a, request, nil)
		if err != nil {
			return err
		}
		return followOrDetach(ctx, a, run, flags)
	}
	return cmd
}

func readState(a *app.App, arg string) (graph.State, error) {
	data := []byte(arg)
	if arg == "-" {
		var err error
		if data, err = io.ReadAll(io.LimitReader(a.Stdin, maxGraphInputBytes+1)); err != nil {
			return nil, err
		}
	}
	if len(data) > maxGraphInputBytes {
		return nil, errors.New("it is over the limit of 32 MB")
	}
	var state graph.State
	err := json.Unmarshal([]byte(strings.TrimPrefix(string(data), "\ufeff")), &state)
	if _, other := errors.AsType[*json.UnmarshalTypeError](err); other || err == nil && state == nil {
		return nil, errors.New(`it must be a JSON object, such as {"key": "value"}`)
	} else if err != nil {
		return nil, fmt.Errorf("it is not JSON: %w", err)
	}
	return state, nil
}

func graphCheckCommand(a *app.App) *cobra.Command {
	cmd := &cobra.Command{Use: "check FILE", Short: "Check a graph without running any of it", Args: usage.Takes("FILE")}
	flags := &launch.Options{Changed: cmd.Flags().Changed}
	cmd.Flags().StringVar(&flags.Given.Harness, "harness", "", "the `NAME|FILE` of the harness whose tools it uses (default coder)")
	cmd.Flags().StringVar(&flags.Given.TaskQueue, "task-queue", "", "leave names to the workers of the queue with this `NAME`")
	addMCPFlag(cmd, &flags.MCP)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		_, g, err := launch.LoadGraph(cmd.Context(), a, flags, args[0])
		if err != nil {
			return err
		}
		printWarnings(a, g.Warnings("scheduled_time", "event")) // Schedules and watches add these keys.
		nodes := 0
		g.Any(func(graph.Node) bool { nodes++; return false })
		_, err = fmt.Fprintf(a.Stdout, "%s is valid: %s\n", terminal.OneLine(args[0]), english.Plural(nodes, "node", ""))
		return err
	}
	return cmd
}

func printWarnings(a *app.App, warnings []error) {
	for _, warning := range warnings {
		a.Screen.Warn("%s", terminal.EscapeLine(warning.Error()))
	}
}

func graphDrawCommand(a *app.App) *cobra.Command {
	return &cobra.Command{
		Use: "draw FILE|RUN", Short: "Print a graph as a Mermaid flowchart; a run's is coloured by status", Args: usage.Takes("FILE|RUN"),
		RunE: func(cmd *cobra.Command, args []string) error {
			drawing, err := drawGraph(cmd.Context(), a, args[0])
			if err == nil {
				_, err = io.WriteString(a.Stdout, drawing)
			}
			return err
		},
	}
}

func drawGraph(ctx context.Context, a *app.App, name string) (string, error) {
	if info, err := os.Stat(name); err == nil && !info.IsDir() {
		g, err := graph.Load(name)
		if err != nil {
			return "", exit.Usage(err)
		}
		return g.Mermaid(nil), nil
	}
	run, err := a.FindRun(ctx, name)
	if errors.Is(err, belay.ErrNotFound) {
		return "", exit.Usagef("there is no file or run %q", name)
	} else if err != nil {
		return "", err
	}
	return run.Draw(ctx)
}

func graphReviseCommand(a *app.App) *cobra.Command {
	return &cobra.Command{
		Use: "revise RUN FILE", Short: "Change the steps of a running plan that have not started", Args: usage.Takes("RUN FILE"),
		Long: `Change the steps of a running plan that have not started. For a plan within a
graph, RUN is that of its node, such as ID/NODE. FILE holds base, steps and remove.`,
		RunE: func(cmd *cobra.Command, args []string) error {
			var revision graph.Revision
			if err := yamlfile.ReadFile(args[1], &revision); err != nil {
				return exit.Usage(err)
			}
			return sendInput(cmd.Context(), a, args[0], "Revised.", func(ctx context.Context, run *belay.Run) error {
				return run.Revise(ctx, revision)
			})
		},
	}
}
