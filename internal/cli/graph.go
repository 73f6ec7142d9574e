package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/internal/config/yamlfile"
	"github.com/belay/belay/internal/exec/sandbox"
)

const maxGraphInputBytes = 32 << 20

func (a *app) graphCommand() *cobra.Command {
	return parent("graph", "Run, check or draw a graph of tools and agents",
		a.graphRunCommand(), a.graphCheckCommand(), a.graphDrawCommand(), a.graphReviseCommand())
}

func (a *app) graphRunCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run [flags] FILE",
		Short: "Run a graph, and follow its nodes",
		Long: `Run a graph, and follow its nodes. The harness supplies the tools, policies and
budgets. Only agent and plan nodes need a model.

The graph's answer, or else its final state, goes to standard output.`,
		Example: `  belay graph run release.yaml --input '{"version": "1.4.0"}'`,
		Args:    takes("FILE"),
	}
	flags := addRunFlags(cmd)
	input := cmd.Flags().String("input", "", "a `JSON` object to lay over the graph's state; - for standard input")
	admission := cmd.Flags().Int("admission-limit", 0, "keep at most `N` model and tool calls live at once, at any depth")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		if len(flags.attachments) > 0 {
			return usage("a graph takes no --attach: give it data with --input, or read a file in a node")
		}
		if cmd.Flags().Changed("admission-limit") && *admission < 1 {
			return usage("--admission-limit must be at least 1")
		}
		request, err := a.prepareGraph(ctx, flags, args[0])
		if err != nil {
			return err
		}
		if cmd.Flags().Changed("input") {
			state, err := a.readState(*input)
			if err != nil {
				return usage("--input: %w", err)
			}
			request.Graph.State = request.Graph.State.With(state)
		}
		request.AdmissionLimit = *admission
		run, err := a.start(ctx, request, nil)
		if err != nil {
			return err
		}
		return a.started(ctx, run, flags)
	}
	return cmd
}

// prepareGraph settles the request for a graph. It looks for a model, and speaks
// of the sandbox, only if a node has a use for them.
func (a *app) prepareGraph(ctx context.Context, flags *runFlags, path string) (belay.Request, error) {
	if err := a.offerWorkspaceMCP(ctx, flags); err != nil {
		return belay.Request{}, err
	}
	request, g, err := a.loadGraph(ctx, flags, path)
	if err != nil {
		return request, err
	}
	if uses(g, func(n graph.Node) bool { return n.Agent != nil || n.Plan != nil }) {
		request, err = a.prepare(ctx, flags)
	} else if onOwnWorker(request) && uses(g, func(n graph.Node) bool { return n.Tool == "shell" }) {
		a.sandboxLine = describeSandbox(request, sandbox.Probe)
	}
	request.Graph = &g
	return request, err
}

// loadGraph reads a graph, and checks it as far as can be done here for the worker
// that the flags choose.
func (a *app) loadGraph(ctx context.Context, flags *runFlags, path string) (request belay.Request, g graph.Graph, err error) {
	if request, err = a.request(flags); err != nil {
		return request, g, err
	}
	if g, err = graph.Load(path); err == nil && onOwnWorker(request) {
		err = checkForLocalHost(ctx, g, request)
	}
	if err != nil {
		err = usageError{err}
	}
	return request, g, err
}

func uses(g graph.Graph, matches func(graph.Node) bool) bool {
	return slices.ContainsFunc(g.Nodes, func(n graph.Node) bool {
		body, _ := n.Body()
		return matches(n) || uses(body, matches)
	})
}

func (a *app) readState(arg string) (graph.State, error) {
	data := []byte(arg)
	if arg == "-" {
		var err error
		if data, err = io.ReadAll(io.LimitReader(a.stdin, maxGraphInputBytes+1)); err != nil {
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

func (a *app) graphCheckCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "check FILE", Short: "Check a graph without running any of it", Args: takes("FILE")}
	flags := &runFlags{changed: cmd.Flags().Changed}
	cmd.Flags().StringVar(&flags.given.Harness, "harness", "", "the `NAME|FILE` of the harness whose tools it uses (default coder)")
	cmd.Flags().StringVar(&flags.given.TaskQueue, "task-queue", "", "leave names to the workers of the queue with this `NAME`")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		_, g, err := a.loadGraph(cmd.Context(), flags, args[0])
		if err != nil {
			return err
		}
		nodes := 0
		uses(g, func(graph.Node) bool { nodes++; return false })
		_, err = fmt.Fprintf(a.stdout, "%s is valid: %s\n", oneLine(args[0]), english.Plural(nodes, "node", ""))
		return err
	}
	return cmd
}

func (a *app) graphDrawCommand() *cobra.Command {
	return &cobra.Command{
		Use: "draw FILE|RUN", Short: "Print a graph as a Mermaid flowchart; a run's is coloured by status", Args: takes("FILE|RUN"),
		RunE: func(cmd *cobra.Command, args []string) error {
			drawing, err := a.drawGraph(cmd.Context(), args[0])
			if err == nil {
				_, err = io.WriteString(a.stdout, drawing)
			}
			return err
		},
	}
}

func (a *app) drawGraph(ctx context.Context, name string) (string, error) {
	if info, err := os.Stat(name); err == nil && !info.IsDir() {
		g, err := graph.Load(name)
		if err != nil {
			return "", usageError{err}
		}
		return g.Mermaid(nil), nil
	}
	run, err := a.find(ctx, name)
	if errors.Is(err, belay.ErrNotFound) {
		return "", usage("there is no file or run %q", name)
	} else if err != nil {
		return "", err
	}
	return run.Draw(ctx)
}

func (a *app) graphReviseCommand() *cobra.Command {
	return &cobra.Command{
		Use: "revise RUN FILE", Short: "Change the steps of a running plan that have not started", Args: takes("RUN FILE"),
		Long: `Change the steps of a running plan that have not started. For a plan within a
graph, RUN is that of its node, such as ID/NODE. FILE holds base, steps and remove.`,
		RunE: func(cmd *cobra.Command, args []string) error {
			var revision graph.Revision
			if err := yamlfile.ReadFile(args[1], &revision); err != nil {
				return usageError{err}
			}
			return a.tell(cmd.Context(), args[0], "Revised.", func(ctx context.Context, run *belay.Run) error {
				return run.Revise(ctx, revision)
			})
		},
	}
}
