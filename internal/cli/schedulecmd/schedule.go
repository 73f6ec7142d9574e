// Package schedulecmd defines the subcommands of "belay schedule".
package schedulecmd

import (
	"cmp"
	"context"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/exit"
	"github.com/belay/belay/internal/cli/launch"
	"github.com/belay/belay/internal/cli/usage"
)

// Command returns "belay schedule" with its subcommands.
func Command(a *app.App) *cobra.Command {
	return usage.Parent("schedule", "Run an agent or a graph at set times",
		addCommand(a), listCommand(a), showCommand(a), triggerCommand(a),
		changeCommand(a, "pause", "Start no more runs until the schedule is resumed", "Paused", (*belay.Schedule).Pause),
		changeCommand(a, "resume", "Go on after a pause, from the next time", "Resumed", (*belay.Schedule).Resume),
		changeCommand(a, "delete", "Remove a schedule; its runs are kept", "Deleted", (*belay.Schedule).Delete),
	)
}

func addCommand(a *app.App) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "add FILE",
		Short: "Add a schedule, or replace the one with the same ID",
		Long: `Add the schedule in a YAML or JSON file, or replace the one with the same ID.

Paths are relative to the file's folder, which is also the default workspace. The harness
and the graph are copied, so add the schedule again after you have edited them.`,
		Example: `  # nightly.yaml
  id: nightly
  cron: "0 3 * * *"
  time_zone: Europe/Berlin
  run: {input: Update the dependencies., worktree: true, approve: auto, budgets: {max_cost: 2}}`,
		Args: usage.Takes("FILE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			status, err := add(cmd.Context(), a, args[0])
			if err != nil {
				return err
			}
			if asJSON {
				return a.PrintJSON(status)
			}
			a.Screen.Note("Schedule %s is %s. Next run: %s.", status.ID, status.State, nextTime(status))
			a.Screen.Note("To run it now: %s", a.ShellCommand("schedule", "trigger", status.ID))
			return nil
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the schedule's status as JSON")
	return cmd
}

func add(ctx context.Context, a *app.App, path string) (status belay.ScheduleStatus, err error) {
	d, err := belay.LoadSchedule(path)
	if err != nil {
		return status, exit.Usage(err)
	}
	if app.UsesLocalHost() {
		d.Run.Workspace = cmp.Or(d.Run.Workspace, filepath.Dir(path))
	}
	if d.Run, err = launch.PrepareStored(ctx, a, d.Run); err != nil {
		return status, err
	}
	client, err := a.ConnectToStart(ctx)
	if err != nil {
		return status, err
	}
	s, err := client.AddSchedule(ctx, d)
	if err != nil {
		return status, err
	}
	return s.Status(ctx)
}

// find returns a schedule, and makes sure that a host is running, since Temporal has its times.
func find(ctx context.Context, a *app.App, id string) (*belay.Schedule, error) {
	client, err := a.OpenStore(ctx)
	if err != nil {
		return nil, err
	}
	s, err := client.Schedule(ctx, id)
	if err == nil {
		_, err = a.ConnectToExisting(ctx)
	}
	return s, err
}

func changeCommand(a *app.App, name, short, done string, change func(*belay.Schedule, context.Context) error) *cobra.Command {
	return &cobra.Command{
		Use: name + " ID", Short: short, Args: usage.Takes("ID"),
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := find(cmd.Context(), a, args[0])
			if err != nil {
				return err
			}
			if err := change(s, cmd.Context()); err != nil {
				return err
			}
			a.Screen.Note("%s schedule %s.", done, s.ID())
			return nil
		},
	}
}

func triggerCommand(a *app.App) *cobra.Command {
	return &cobra.Command{
		Use: "trigger ID", Short: "Start a run now, and print its ID", Args: usage.Takes("ID"),
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := find(cmd.Context(), a, args[0])
			if err != nil {
				return err
			}
			run, err := s.Trigger(cmd.Context())
			if err != nil {
				return err
			}
			defer a.Screen.Note("To follow it: %s", a.ShellCommand("attach", run.ID()))
			return a.PrintTable([][]string{{run.ID()}})
		},
	}
}
