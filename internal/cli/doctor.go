package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/exec/sandbox"
	"github.com/belay/belay/internal/localhost"
)

// grade is how one of the doctor's checks came out.
type grade string

const (
	gradeOK      grade = "ok"
	gradeWarning grade = "warning" // runs work, but not as well as they could
	gradeProblem grade = "problem" // runs will fail
)

type finding struct {
	Check  string `json:"check"`
	Status grade  `json:"status"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
}

// doctor gathers findings. A check that depends on one that failed is left out.
type doctor struct {
	*app
	quiet    bool
	findings []finding
	// elsewhere is set while checking what only the worker's own machine and
	// environment can settle, if that is not this one's.
	elsewhere bool
}

func (a *app) doctorCommand() *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check the settings, the model, the sandbox and the host, and say what to fix",
		Long: `Check the settings, the model, the sandbox and the host, and say what to fix.

It makes one short call to the model, and starts the local host if that is not
running. Exits with 1 if it finds a problem; a warning is not one.`,
		Args: takes(""),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if _, err := f.explicit(); err != nil {
				return err
			}
			d := &doctor{app: a, quiet: f.json}
			if d.examine(cmd.Context(), &f); cmd.Context().Err() != nil {
				return context.Cause(cmd.Context())
			}
			return d.conclude()
		},
	}
	r, flags := &f.given, cmd.Flags()
	f.changed, flags.SortFlags = flags.Changed, false
	flags.StringVarP(&r.Model, "model", "m", "", "check this `PROVIDER/NAME` (default the one that a run would use)")
	flags.StringVar(&r.Harness, "harness", "", "check the model of this harness `FILE`")
	flags.IntVar(&r.ContextWindow, "context-window", 0, "check this window, in `TOKENS`")
	flags.StringVar((*string)(&r.Sandbox), "sandbox", "", "check this sandbox `LEVEL`")
	flags.StringVar(&r.TaskQueue, "task-queue", "", "look for workers on the queue with this `NAME`")
	flags.BoolVar(&f.json, "json", false, "print the findings as JSON")
	return cmd
}

func (d *doctor) examine(ctx context.Context, f *runFlags) {
	home, err := localhost.Home()
	if err != nil {
		d.found("settings", gradeProblem, err.Error(), "set BELAY_HOME to a folder that only you use")
		return
	}
	d.checkSettings(filepath.Join(home, settingsFile))
	request, err := d.request(f)
	if err != nil {
		d.found("model", gradeProblem, err.Error(), "correct --model or BELAY_MODEL")
	}
	d.elsewhere = !onOwnWorker(request)
	set, _ := d.providers() // checkSettings has replaced settings that are not valid.
	if err == nil {
		d.checkModel(ctx, set, request)
	}
	d.checkProviders(set)
	d.checkSandbox(request.Sandbox, sandbox.Probe())
	d.elsewhere = false

	queue := cmp.Or(request.TaskQueue, belay.DefaultTaskQueue)
	if usesLocalHost() {
		d.checkLocalHost(ctx, home, queue)
	} else {
		d.checkCluster(ctx, queue)
	}
}

func (d *doctor) checkSettings(path string) {
	if _, err := d.settings(); err != nil {
		d.found("settings", gradeProblem, err.Error(), "correct the file or move it away; the other checks ignore it")
		d.config = &settings{Model: strings.TrimSpace(os.Getenv("BELAY_MODEL"))}
	} else if _, err := os.Stat(path); err != nil {
		d.found("settings", gradeOK, "the defaults: there is no "+path, "")
	} else {
		d.found("settings", gradeOK, path, "")
	}
}

func (d *doctor) checkSandbox(level harness.Sandbox, system sandbox.Report) {
	advice := strings.Join(system.Advice, "; ")
	switch {
	case level == harness.SandboxOff:
		d.found("sandbox", gradeWarning, "it is turned off, so commands can do whatever you can", "set the sandbox to best-effort or required")
	case system.Complete():
		d.found("sandbox", gradeOK, system.String(), "")
	case level == harness.SandboxRequired:
		d.found("sandbox", gradeProblem, "one is required, and this system has "+system.String(), advice+"; or set the sandbox to best-effort")
	default:
		d.found("sandbox", gradeWarning, system.String(), advice)
	}
}

// found records a finding and shows it at once, since the next may take a while.
func (d *doctor) found(check string, status grade, detail, fix string) {
	if d.elsewhere && status != gradeOK {
		status, detail = gradeWarning, detail+" (this matters only if the workers are set up as this machine is)"
	}
	f := finding{Check: check, Status: status, Detail: oneLine(detail), Fix: oneLine(fix)}
	d.findings = append(d.findings, f)
	if d.screen.setLive(nil); d.quiet {
		return
	}
	look := map[grade]style{gradeOK: green, gradeWarning: yellow, gradeProblem: red}[status]
	fmt.Fprintf(d.stdout, "%s  %-8s  %s\n", newScreen(d.stdout).paint(look, fmt.Sprintf("%-7s", status)), check, f.Detail)
	if f.Fix != "" {
		fmt.Fprintf(d.stdout, "%19sfix: %s\n", "", f.Fix)
	}
}

// busy says on a terminal what the next finding waits for.
func (d *doctor) busy(doing string) {
	d.screen.setLive([]string{d.screen.paint(dim, oneLine(doing)+"…")})
}

func (d *doctor) conclude() error {
	ok := !slices.ContainsFunc(d.findings, func(f finding) bool { return f.Status == gradeProblem })
	if d.quiet {
		if err := d.printJSON(struct {
			OK     bool      `json:"ok"`
			Checks []finding `json:"checks"`
		}{ok, d.findings}); err != nil {
			return err
		}
	}
	if !ok {
		return exitFailed
	}
	return nil
}
