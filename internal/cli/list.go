package cli

import (
	"errors"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/exit"
	"github.com/belay/belay/internal/cli/terminal"
	"github.com/belay/belay/internal/cli/usage"
	"github.com/belay/belay/internal/localhost"
)

func listCommand(a *app.App) *cobra.Command {
	var (
		options belay.ListOptions
		most    int
		asJSON  bool
	)
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List runs, newest first",
		Args:    usage.Takes(""),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if most < 0 {
				return exit.Usagef("--limit cannot be negative")
			}
			client, err := a.OpenStore(cmd.Context())
			if err == nil && options.Workspace != "" {
				options.Workspace, err = filepath.Abs(options.Workspace)
			}
			if err != nil {
				return err
			}
			if asJSON && !cmd.Flags().Changed("limit") {
				most = 0 // A script would not see that some were left out.
			}
			runs := []belay.Summary{}
			for run, err := range client.List(cmd.Context(), options) {
				if err != nil {
					return err
				}
				if most > 0 && len(runs) == most {
					defer a.Screen.Note("There are older runs: --limit 0 lists all.")
					break
				}
				runs = append(runs, run)
			}
			if asJSON {
				return a.PrintJSON(runs)
			}
			defer warnIfRunsHaveNoHost(a, runs...)
			defer notePauses(a, runs)
			return printRuns(a, runs)
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&options.Open, "open", false, "list only the runs that have not finished")
	flags.StringVar(&options.Session, "session", "", "list only the runs of the session with this `ID`")
	flags.StringVarP(&options.Workspace, "workspace", "w", "", "list only the runs in this `DIR`")
	flags.IntVarP(&most, "limit", "n", 50, "list at most `N` runs; 0, and --json alone, list all")
	flags.BoolVar(&asJSON, "json", false, "print a JSON array")
	return cmd
}

// notePauses says what would mend the paused runs, once for each reason.
func notePauses(a *app.App, runs []belay.Summary) {
	noted := map[string]bool{}
	for _, run := range runs {
		if pause := run.Paused; pause != nil && !noted[pause.Reason] {
			noted[pause.Reason] = true
			a.Screen.Note("%s is paused: %s", run.ID, terminal.OneLine(pause.Detail))
		}
	}
}

func printRuns(a *app.App, runs []belay.Summary) error {
	if len(runs) == 0 {
		a.Screen.Print(`No runs. Start one with "belay run TASK".`)
		return nil
	}
	rows := [][]string{{"RUN", "STATUS", "STARTED", "HARNESS", "TASK"}}
	for _, run := range runs {
		rows = append(rows, []string{run.ID, describeStatus(run), terminal.Ago(run.CreatedAt, time.Now()), run.Harness, terminal.Shorten(run.Title, 60)})
	}
	return a.PrintTable(rows)
}

// describeStatus returns a run's status, and the reason if it is paused.
func describeStatus(run belay.Summary) string {
	if run.Paused != nil && run.Status == harness.Running {
		return "paused (" + run.Paused.Reason + ")"
	}
	return string(run.Status)
}

// warnIfRunsHaveNoHost warns if any of the runs is unfinished while the local host is
// down.
func warnIfRunsHaveNoHost(a *app.App, runs ...belay.Summary) {
	open := slices.IndexFunc(runs, func(run belay.Summary) bool { return !run.Status.Finished() })
	if open < 0 || !app.UsesLocalHost() {
		return
	}
	if home, err := localhost.Home(); err == nil {
		if _, err := localhost.Find(home); errors.Is(err, localhost.ErrNotRunning) {
			a.Screen.Warn("the local host is down, so open runs make no progress: start it with %s", a.ShellCommand("attach", runs[open].ID))
		}
	}
}
