package cli

import (
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
)

func (a *app) listCommand() *cobra.Command {
	var (
		options belay.ListOptions
		most    int
		asJSON  bool
	)
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List runs, newest first",
		Args:    takes(""),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if most < 0 {
				return usage("--limit cannot be negative")
			}
			client, err := a.open(cmd.Context())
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
					defer a.screen.note("There are older runs: --limit 0 lists all.")
					break
				}
				runs = append(runs, run)
			}
			if asJSON {
				return a.printJSON(runs)
			}
			defer a.noteIdleHost(runs...)
			return a.printRuns(runs)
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

func (a *app) printRuns(runs []belay.Summary) error {
	if len(runs) == 0 {
		a.screen.print(`No runs. Start one with "belay run TASK".`)
		return nil
	}
	rows := [][]string{{"RUN", "STATUS", "STARTED", "HARNESS", "TASK"}}
	for _, run := range runs {
		rows = append(rows, []string{run.ID, string(run.Status), ago(run.CreatedAt, time.Now()), run.Harness, shorten(run.Title, 60)})
	}
	return a.printTable(rows)
}
