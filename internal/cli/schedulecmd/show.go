package schedulecmd

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/report"
	"github.com/belay/belay/internal/cli/terminal"
	"github.com/belay/belay/internal/cli/usage"
)

const timeFormat = "Mon 2006-01-02 15:04:05 MST"

func listCommand(a *app.App) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use: "list", Short: "List the schedules, with each one's next time and last result", Args: usage.Takes(""),
		RunE: func(cmd *cobra.Command, _ []string) error {
			client, err := a.ConnectToExisting(cmd.Context())
			if err != nil {
				return err
			}
			statuses, err := client.Schedules(cmd.Context())
			switch {
			case err != nil:
				return err
			case asJSON:
				return a.PrintJSON(statuses)
			case len(statuses) == 0:
				a.Screen.Note("There are no schedules. To add one: %s", a.ShellCommand("schedule", "add", "FILE"))
				return nil
			}
			rows := [][]string{{"ID", "STATUS", "CRON", "NEXT", "LAST RUN", "TASK"}}
			for _, s := range statuses {
				last := "none"
				if len(s.LastRuns) > 0 {
					last = report.Status(s.LastRuns[0].Summary)
				}
				rows = append(rows, []string{s.ID, s.State, s.Cron, nextTime(s), last, terminal.Shorten(s.Title, 40)})
			}
			return a.PrintTable(rows)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON array")
	return cmd
}

func showCommand(a *app.App) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use: "show ID", Short: "Show a schedule's next times and last results", Args: usage.Takes("ID"),
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := find(cmd.Context(), a, args[0])
			if err != nil {
				return err
			}
			status, err := s.Status(cmd.Context())
			if err != nil {
				return err
			}
			if asJSON {
				return a.PrintJSON(status)
			}
			return a.PrintTable(statusRows(status))
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func statusRows(s belay.ScheduleStatus) (rows [][]string) {
	add := func(name string, values ...string) {
		for _, value := range values {
			if value != "" {
				rows, name = append(rows, []string{name, value}), ""
			}
		}
	}
	add("Schedule", s.ID)
	add("Status", s.State)
	add("Task", terminal.Shorten(s.Title, 100))
	add("Harness", s.Harness)
	add("Workspace", s.Workspace)
	add("Cron", fmt.Sprintf("%s, in %s", s.Cron, s.TimeZone))
	add("Overlap", withSkipped(s.Overlap, s.SkippedForOverlap))
	add("Missed times", withSkipped(s.Missed, s.SkippedAsMissed))

	next := []string{nextTime(s)}
	for _, at := range s.NextTimes[min(len(s.NextTimes), 1):] {
		next = append(next, at.Format(timeFormat))
	}
	add("Next", next...)
	var last []string
	for _, run := range s.LastRuns {
		line := run.ID + "  " + report.Status(run.Summary)
		if run.Cost > 0 {
			line += ", " + terminal.Dollars(run.Cost)
		}
		if run.Answer != "" {
			line += ": " + terminal.Shorten(run.Answer, 60)
		}
		last = append(last, line)
	}
	if last == nil {
		last = []string{"none yet"}
	}
	add("Last runs", last...)
	return rows
}

func withSkipped(rule string, skipped int) string {
	if skipped == 0 {
		return rule
	}
	return fmt.Sprintf("%s (%s skipped so far)", rule, terminal.Number(skipped))
}

func nextTime(s belay.ScheduleStatus) string {
	if len(s.NextTimes) > 0 {
		return s.NextTimes[0].Format(timeFormat)
	}
	return cmp.Or(map[string]string{"paused": "when it is resumed", "missing": "never, until you add it again"}[s.State], "never, because no date matches")
}
