package cli

import (
	"context"
	"encoding/json"
	"maps"
	"reflect"
	"slices"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/exit"
	"github.com/belay/belay/internal/cli/launch"
	"github.com/belay/belay/internal/cli/report"
	"github.com/belay/belay/internal/cli/usage"
	"github.com/belay/belay/internal/text/plainjson"
)

func continueCommand(a *app.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "continue RUN [TASK]",
		Short: "Go on with a run that has stopped or failed",
		Long: `Go on from the end of a run, such as one that failed or that its budget stopped.

A graph, a plan or a team keeps the results of its finished nodes, and runs only
the rest. It takes no TASK. If the effect of a node is unknown, settle that with
"belay resolve" first.

` + inheritance,
		Example: `  belay continue k3v7q2xw5mda --graph release.yaml`,
		Args:    usage.Takes("RUN [TASK]"),
	}
	flags := addRunFlags(cmd)
	path := cmd.Flags().String("graph", "", "go on with the corrected graph in this `FILE`; its finished nodes must be unchanged")
	input := cmd.Flags().String("input", "", "a `JSON` object to lay over the graph's state; - for standard input")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		ctx := cmd.Context()
		var state graph.State
		if cmd.Flags().Changed("input") {
			if state, err = readState(a, *input); err != nil {
				return exit.Usagef("--input: %w", err)
			}
		}
		if cmd.Flags().Changed("graph") && *path == "" {
			return exit.Usagef("--graph is empty: give it a file, or leave it out")
		}
		return startFromRun(ctx, a, args, flags, func(from *belay.Run, request belay.Request) (_ *belay.Run, err error) {
			if *path != "" || state != nil {
				if request.Graph, err = correctedGraph(ctx, a, from, request, *path, state); err != nil {
					return nil, err
				}
			}
			run, err := from.Continue(ctx, request)
			if err != nil {
				if info, infoErr := from.Info(ctx); infoErr == nil {
					a.Screen.Print(report.Unresolved(a, info)...)
				}
			}
			return run, err
		})
	}
	return cmd
}

// correctedGraph returns the graph in a file or, without one, the run's own graph, with input
// laid over its state.
//
// The file adds keys to the run's state but changes none. A value that differs may be only the
// default that an --input of the first run replaced, and going back to it would be a surprise.
func correctedGraph(ctx context.Context, a *app.App, from *belay.Run, request belay.Request, path string, input graph.State) (*graph.Graph, error) {
	earlier, err := from.Graph(ctx)
	if err != nil {
		return nil, err
	}
	g := earlier
	if path != "" {
		settings, err := from.Settings(ctx)
		if err != nil {
			return nil, err
		}
		if g, err = launch.LoadGraphFor(ctx, request.Or(settings), path); err != nil {
			return nil, err
		}
	}
	for _, key := range slices.Sorted(maps.Keys(g.State)) {
		if value, ok := earlier.State[key]; ok && input[key] == nil && !sameValue(value, g.State[key]) {
			a.Screen.Warn("%q keeps the value that the run started with, and not the one in the file: to change it, use --input", key)
		}
	}
	g.State = g.State.With(earlier.State).With(input)
	return &g, nil
}

func sameValue(a, b json.RawMessage) bool {
	var x, y any
	return plainjson.Decode(a, &x) == nil && plainjson.Decode(b, &y) == nil && reflect.DeepEqual(x, y)
}
