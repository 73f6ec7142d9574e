package cli

import (
	"context"
	"errors"
	"iter"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/exit"
	"github.com/belay/belay/internal/cli/report"
	"github.com/belay/belay/internal/cli/terminal"
	"github.com/belay/belay/internal/cli/usage"
	"github.com/belay/belay/internal/localhost"
)

// listFlags holds the flags of a command that lists runs or sessions.
type listFlags struct {
	options belay.ListOptions
	most    int
	asJSON  bool
	changed func(name string) bool
}

// add defines the flags that every such command has. things names what it lists.
func (f *listFlags) add(cmd *cobra.Command, things string) {
	flags := cmd.Flags()
	f.changed = flags.Changed
	flags.StringVarP(&f.options.Workspace, "workspace", "w", "", "list only the "+things+" in this `DIR`")
	flags.IntVarP(&f.most, "limit", "n", 50, "list at most `N` "+things+"; 0, and --json alone, list all")
	flags.BoolVar(&f.asJSON, "json", false, "print a JSON array")
}

// collect returns the items of a list that the flags ask for, and whether there are more.
func collect[T any](ctx context.Context, f listFlags, list func(context.Context, belay.ListOptions) iter.Seq2[T, error]) (items []T, more bool, err error) {
	if f.most < 0 {
		return nil, false, exit.Usagef("--limit cannot be negative")
	}
	if f.options.Workspace != "" {
		if f.options.Workspace, err = filepath.Abs(f.options.Workspace); err != nil {
			return nil, false, err
		}
	}
	if f.asJSON && !f.changed("limit") {
		f.most = 0 // A script would not see that some were left out.
	}
	items = []T{}
	for item, err := range list(ctx, f.options) {
		if err != nil || f.most > 0 && len(items) == f.most {
			return items, err == nil, err
		}
		items = append(items, item)
	}
	return items, false, nil
}

func listCommand(a *app.App) *cobra.Command {
	var f listFlags
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List runs, newest first",
		Args:    usage.Takes(""),
		RunE: func(cmd *cobra.Command, _ []string) error {
			client, err := a.OpenStore(cmd.Context())
			if err != nil {
				return err
			}
			runs, more, err := collect(cmd.Context(), f, client.List)
			if err != nil {
				return err
			}
			if more {
				defer a.Screen.Note("There are older runs: --limit 0 lists all.")
			}
			if f.asJSON {
				return a.PrintJSON(runs)
			}
			defer warnIfRunsHaveNoHost(a, runs...)
			defer notePauses(a, runs)
			return printRuns(a, runs)
		},
	}
	f.add(cmd, "runs")
	cmd.Flags().BoolVar(&f.options.Open, "open", false, "list only the runs that have not finished")
	cmd.Flags().StringVar(&f.options.Session, "session", "", "list only the runs of the session with this `ID`")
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
		a.Screen.Print(`No runs found. Start one with "belay run TASK".`)
		return nil
	}
	rows := [][]string{{"RUN", "STATUS", "STARTED", "HARNESS", "TASK"}}
	for _, run := range runs {
		rows = append(rows, []string{run.ID, report.Status(run), terminal.Ago(run.CreatedAt, time.Now()), run.Harness, terminal.Shorten(run.Title, 60)})
	}
	return a.PrintTable(rows)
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
