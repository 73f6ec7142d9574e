package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/exit"
	"github.com/belay/belay/internal/cli/launch"
	"github.com/belay/belay/internal/cli/terminal"
	"github.com/belay/belay/internal/eval"
	"github.com/belay/belay/internal/exec/sandbox"
	"github.com/belay/belay/internal/localhost"
	"github.com/belay/belay/internal/providers"
	"github.com/belay/belay/internal/text/elapsed"
)

const (
	defaultEvalFolder = "evals"
	maxEvalRepeat     = 1000
	maxEvalParallel   = 64
)

type evalFlags struct {
	run    launch.Options
	runner eval.Runner
	// These are paths of files.
	output, junit, compare string
}

func evalCommand(a *app.App) *cobra.Command {
	var f evalFlags
	cmd := &cobra.Command{
		Use:   "eval [flags] [PATH...]",
		Short: "Measure a model and a harness on tasks that can be checked",
		Long: `Measure a model and a harness on tasks that can be checked. PATH is an eval file
or a folder of them, by default evals.

Each attempt is a run on a fresh copy of the task's fixture. Its calls are approved
without asking, except those for the network. Ctrl-C cancels the runs.

Exit status: 0 all passed, 1 some did not, 2 bad usage or input, 130 cancelled.`,
		Example: `  belay eval --model ollama/qwen3 --repeat 3 --output before.json
  belay eval --harness mine.yaml --repeat 3 --compare before.json
  belay eval --scripted evals/go-range-end.yaml`,
		RunE: func(cmd *cobra.Command, paths []string) error {
			if len(paths) == 0 {
				paths = []string{defaultEvalFolder}
			}
			return evaluate(cmd.Context(), a, paths, &f)
		},
	}
	r, flags := &f.run.Given, cmd.Flags()
	f.run.Changed, flags.SortFlags = flags.Changed, false
	flags.StringVar(&r.Harness, "harness", "", "the agent's `NAME|FILE` (default coder)")
	flags.StringVarP(&r.Model, "model", "m", "", "the `PROVIDER/NAME` to measure")
	addMCPFlag(cmd, &f.run.MCP)
	flags.BoolVar(&f.runner.Scripted, "scripted", false, "play each eval's scripted solution in place of a model")
	flags.StringVar(&f.runner.JudgeModel, "judge-model", "", "the `PROVIDER/NAME` that judges (default the one that is measured)")
	flags.IntVar(&f.runner.Repeat, "repeat", 1, "make `N` attempts at each eval")
	flags.IntVar(&f.runner.Parallel, "parallel", 1, "make `N` attempts at once")
	flags.BoolVar(&f.runner.Keep, "keep", false, "keep the workspaces of attempts that do not pass")
	flags.StringVar((*string)(&r.Sandbox), "sandbox", "", "the sandbox `LEVEL` of runs and checks: off, best-effort (default) or required")
	flags.BoolVar(&r.AllowNetwork, "allow-network", false, "let commands and checks reach the network")
	flags.IntVar(&r.ContextWindow, "context-window", 0, "the model's window in `TOKENS`")
	flags.StringVar(&r.TaskQueue, "task-queue", "", "run on the workers of the queue with this `NAME`")
	flags.BoolVar(&f.run.JSON, "json", false, "print the result as JSON, in place of the table")
	flags.StringVarP(&f.output, "output", "o", "", "save the result as JSON in `FILE`")
	flags.StringVar(&f.junit, "junit", "", "save the result as JUnit XML in `FILE`")
	flags.StringVar(&f.compare, "compare", "", "compare with the JSON result in `FILE`")
	cmd.MarkFlagsMutuallyExclusive("model", "scripted")
	return cmd
}

func evaluate(ctx context.Context, a *app.App, paths []string, f *evalFlags) (err error) {
	evals, err := eval.Load(paths...)
	if err != nil {
		for _, mistake := range terminal.Lines(err.Error()) {
			a.Screen.Print("belay: " + terminal.OneLine(mistake))
		}
		return exit.BadUsage
	}
	if err := errors.Join(f.validate(), f.runner.Validate(evals)); err != nil {
		return exit.Usage(err)
	}
	var earlier eval.Report
	if f.compare != "" {
		if earlier, err = eval.ReadReport(f.compare); err != nil {
			return exit.Usagef("--compare: %w", err)
		}
	}
	runner, err := evalRunner(ctx, a, f)
	if err != nil {
		return err
	}

	progress := evalProgress{app: a, total: len(evals) * runner.Repeat, repeated: runner.Repeat > 1, running: map[string]string{}}
	runner.Started, runner.Finished = progress.started, progress.finished
	stopWatching := a.KeepHostUp(ctx)
	stopTelling := context.AfterFunc(ctx, func() { a.Screen.Note("Cancelling the runs under way.") })
	report := runner.Run(ctx, evals)
	stopTelling()
	stopWatching()
	a.Screen.Busy("")

	switch err := errors.Join(f.save(report), showEvals(a, report, earlier, f)); {
	case err != nil:
		return err
	case report.Interrupted:
		return context.Cause(ctx)
	case !report.Passed():
		return exit.Failed
	}
	return nil
}

// validate checks the flags first, so that a mistake does not appear only after hours of
// runs.
func (f *evalFlags) validate() error {
	switch r := f.runner; {
	case r.Repeat < 1 || r.Repeat > maxEvalRepeat:
		return fmt.Errorf("--repeat is from 1 to %d", maxEvalRepeat)
	case r.Parallel < 1 || r.Parallel > maxEvalParallel:
		return fmt.Errorf("--parallel is from 1 to %d", maxEvalParallel)
	case f.output != "" && f.output == f.junit:
		return errors.New("--output and --junit name the same file")
	case r.JudgeModel != "":
		if _, _, err := providers.Split(r.JudgeModel); err != nil {
			return fmt.Errorf("--judge-model: %w", err)
		}
	}
	return errors.Join(checkWritable(f.output), checkWritable(f.junit))
}

// checkWritable reports whether a file can be written, without changing or leaving one.
func checkWritable(path string) error {
	if path == "" {
		return nil
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err == nil {
		defer os.Remove(path)
	} else if errors.Is(err, os.ErrExist) {
		file, err = os.OpenFile(path, os.O_WRONLY, 0)
	}
	if err != nil {
		return fmt.Errorf("the result could not be saved: %w", err)
	}
	return file.Close()
}

func evalRunner(ctx context.Context, a *app.App, f *evalFlags) (r eval.Runner, err error) {
	r = f.runner
	if r.Request, err = launch.Request(a, &f.run); err != nil {
		return r, err
	}
	if r.Scripted {
		r.Request.ContextWindow = f.run.Given.ContextWindow // The window in the settings belongs to another model.
	} else if err := launch.ChooseModel(ctx, a, &r.Request); err != nil {
		return r, err
	}
	if r.Home, err = localhost.Home(); err != nil {
		return r, err
	}
	if system := sandbox.Probe(); r.Request.Sandbox == harness.SandboxOff {
		a.Screen.Warn("the sandbox is off, and the model's commands run without asking")
	} else if !system.Complete() {
		a.Screen.Warn("the model's commands run without asking, with %s", system)
	}
	r.Client, err = a.ConnectToStart(ctx)
	return r, err
}

func (f *evalFlags) save(report eval.Report) error {
	write := func(path string, encode func(io.Writer) error) error {
		if path == "" {
			return nil
		}
		var data bytes.Buffer
		if err := encode(&data); err != nil {
			return err
		}
		return os.WriteFile(path, data.Bytes(), 0o666)
	}
	return errors.Join(write(f.junit, report.WriteJUnit), write(f.output, func(w io.Writer) error {
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		return encoder.Encode(report)
	}))
}

func showEvals(a *app.App, report, earlier eval.Report, f *evalFlags) error {
	tables := report.Table()
	if f.compare != "" {
		tables += "\nCompared with " + f.compare + ":\n" + report.Comparison(earlier)
	}
	a.Screen.Print("")
	if f.run.JSON {
		a.Screen.Print(terminal.Lines(terminal.Clean(tables))...)
		return a.PrintJSON(report)
	}
	_, err := io.WriteString(a.Stdout, terminal.Clean(tables))
	return err
}

// evalProgress prints a line for each attempt that ends, and lists the running attempts
// below.
type evalProgress struct {
	app         *app.App
	done, total int
	repeated    bool
	// running maps the attempts under way to their runs.
	running map[string]string
}

func (p *evalProgress) label(name string, attempt eval.Attempt) string {
	if p.repeated {
		return fmt.Sprintf("%s #%d", terminal.OneLine(name), attempt.Number)
	}
	return terminal.OneLine(name)
}

func (p *evalProgress) started(name string, attempt eval.Attempt) {
	p.running[p.label(name, attempt)] = attempt.RunID
	p.drawRunning()
}

func (p *evalProgress) drawRunning() {
	labels := slices.Sorted(maps.Keys(p.running))
	if len(labels) == 0 {
		p.app.Screen.Busy("")
		return
	}
	running := labels[0]
	if more := len(labels) - 1; more > 0 {
		running += fmt.Sprintf(" and %d more", more)
	}
	p.app.Screen.Busy(fmt.Sprintf("running %s; to watch: %s", running, p.app.ShellCommand("attach", p.running[labels[0]])))
}

func (p *evalProgress) finished(name string, attempt eval.Attempt) {
	label, look := p.label(name, attempt), terminal.Red
	if attempt.Outcome == eval.Passed {
		look = terminal.Green
	}
	p.done++
	delete(p.running, label)
	p.drawRunning()

	facts := []string{english.Plural(attempt.Turns, "turn", ""), elapsed.Format(time.Duration(attempt.DurationMS) * time.Millisecond)}
	report := []string{fmt.Sprintf("[%d/%d] %s %s  %s", p.done, p.total,
		p.app.Screen.Paint(look, fmt.Sprintf("%-6s", attempt.Outcome)), label, p.app.Screen.Paint(terminal.Dim, strings.Join(facts, ", ")))}
	for _, line := range attempt.Explain() {
		report = append(report, "    "+terminal.Clean(line))
	}
	if attempt.Outcome != eval.Passed && attempt.RunID != "" {
		report = append(report, "    to see the steps: "+p.app.ShellCommand("trace", attempt.RunID))
	}
	p.app.Screen.Print(report...)
}
