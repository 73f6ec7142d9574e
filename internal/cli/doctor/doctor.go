// Package doctor checks the settings, the model, the sandbox and the host, and says how to
// fix each fault that it finds.
package doctor

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/exit"
	"github.com/belay/belay/internal/cli/launch"
	"github.com/belay/belay/internal/cli/terminal"
	"github.com/belay/belay/internal/exec/sandbox"
	"github.com/belay/belay/internal/localhost"
	"github.com/belay/belay/internal/notify"
	"github.com/belay/belay/watch"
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
	app      *app.App
	asJSON   bool
	findings []finding
	// elsewhere is set during the checks that concern a worker's environment, if the worker is
	// not the local host's. Their problems are then only warnings.
	elsewhere bool
}

// Run makes every check, and prints the findings. It returns [exit.Failed] if any is a problem.
func Run(ctx context.Context, a *app.App, flags *launch.Options) error {
	if _, err := flags.Explicit(); err != nil {
		return err
	}
	d := &doctor{app: a, asJSON: flags.JSON}
	d.checkAll(ctx, flags)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return d.finish()
}

func (d *doctor) checkAll(ctx context.Context, f *launch.Options) {
	home, err := localhost.Home()
	if err != nil {
		d.found("settings", gradeProblem, err.Error(), "set BELAY_HOME to a folder that only you use")
		return
	}
	d.checkSettings(filepath.Join(home, localhost.SettingsFile))
	d.checkNotices(ctx)
	request, err := launch.Request(d.app, f)
	if err != nil {
		d.found("model", gradeProblem, err.Error(), "correct --model or BELAY_MODEL")
	}
	d.elsewhere = !launch.OnOwnWorker(request)
	set, _ := d.app.Providers() // checkSettings has replaced settings that are not valid.
	if err == nil {
		d.checkModel(ctx, set, request)
	}
	d.checkProviders(set)
	d.checkSandbox(request.Sandbox, sandbox.Probe())
	d.elsewhere = false

	queue, before := cmp.Or(request.TaskQueue, belay.DefaultTaskQueue), len(d.findings)
	if app.UsesLocalHost() {
		d.checkLocalHost(ctx, home, queue)
	} else {
		d.checkCluster(ctx, queue)
	}
	if !slices.ContainsFunc(d.findings[before:], func(f finding) bool { return f.Status == gradeProblem }) {
		d.checkWatches(ctx)
	}
}

func (d *doctor) checkWatches(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, serverTimeout)
	defer cancel()
	var statuses []watch.Status
	client, err := d.app.OpenStore(ctx)
	if err == nil {
		statuses, err = client.CheckWatches(ctx)
	}
	if err != nil {
		d.found("watches", gradeWarning, err.Error(), "try: "+d.app.ShellCommand("watch", "list", "--check"))
	}
	for _, s := range statuses {
		if problem, fails := s.Failure(); fails {
			d.found("watches", gradeProblem, s.ID+": "+problem.Message, "see: "+d.app.ShellCommand("watch", "show", s.ID))
		} else {
			d.found("watches", gradeOK, s.ID+" is "+string(s.State), "")
		}
	}
}

func (d *doctor) checkSettings(path string) {
	if _, err := d.app.Settings(); err != nil {
		d.found("settings", gradeProblem, err.Error(), "correct the file or move it away; the other checks ignore it")
		d.app.IgnoreSettingsFile()
	} else if _, err := os.Stat(path); err != nil {
		d.found("settings", gradeOK, "the defaults: there is no "+path, "")
	} else {
		d.found("settings", gradeOK, path, "")
	}
}

func (d *doctor) checkNotices(ctx context.Context) {
	file, _ := d.app.Settings() // checkSettings has replaced settings that are not valid.
	for i, route := range file.Routes {
		if err := notify.Check(ctx, route); err != nil {
			d.found("notices", gradeWarning, route.To.String()+": "+err.Error(), fmt.Sprintf("correct notify[%d] in the settings", i))
		} else {
			d.found("notices", gradeOK, route.To.String(), "")
		}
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

// found records a finding. It prints the finding at once, because the next check may be
// slow.
func (d *doctor) found(check string, status grade, detail, fix string) {
	if d.elsewhere && status != gradeOK {
		status, detail = gradeWarning, detail+" (this matters only if the workers are set up as this machine is)"
	}
	f := finding{Check: check, Status: status, Detail: terminal.OneLine(detail), Fix: terminal.OneLine(fix)}
	d.findings = append(d.findings, f)
	d.app.Screen.Busy("")
	if d.asJSON {
		return
	}
	look := map[grade]terminal.Style{gradeOK: terminal.Green, gradeWarning: terminal.Yellow, gradeProblem: terminal.Red}[status]
	fmt.Fprintf(d.app.Stdout, "%s  %-8s  %s\n", terminal.NewScreen(d.app.Stdout).Paint(look, fmt.Sprintf("%-7s", status)), check, f.Detail)
	if f.Fix != "" {
		fmt.Fprintf(d.app.Stdout, "%19sfix: %s\n", "", f.Fix)
	}
}

// busy shows, on a terminal, what the doctor is waiting for.
func (d *doctor) busy(doing string) {
	d.app.Screen.Busy(doing + "…")
}

// finish prints the JSON report if one was asked for, and returns an error if any finding
// is a problem.
func (d *doctor) finish() error {
	ok := !slices.ContainsFunc(d.findings, func(f finding) bool { return f.Status == gradeProblem })
	if d.asJSON {
		if err := d.app.PrintJSON(struct {
			OK     bool      `json:"ok"`
			Checks []finding `json:"checks"`
		}{ok, d.findings}); err != nil {
			return err
		}
	}
	if !ok {
		return exit.Failed
	}
	return nil
}
