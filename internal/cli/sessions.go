package cli

import (
	"cmp"
	"context"
	"path/filepath"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/exit"
	"github.com/belay/belay/internal/cli/launch"
	"github.com/belay/belay/internal/cli/terminal"
	"github.com/belay/belay/internal/cli/usage"
)

func sessionsCommand(a *app.App) *cobra.Command {
	var f listFlags
	cmd := &cobra.Command{
		Use:   "sessions [ID]",
		Short: "List your sessions by their first message, or reopen one",
		Long: `List your sessions by their first message, newest first.

With an ID, open a conversation in that session, with the settings of its last run.`,
		Args: usage.Takes("[ID]"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return listSessions(cmd.Context(), a, f)
			}
			if f.changed("workspace") || f.changed("limit") || f.changed("json") {
				return exit.Usagef("these flags are for the list, so leave out either them or the ID")
			}
			return reopenSession(cmd.Context(), a, args[0])
		},
	}
	f.add(cmd, "sessions")
	return cmd
}

func listSessions(ctx context.Context, a *app.App, f listFlags) error {
	client, err := a.OpenOwnRuns(ctx)
	if err != nil {
		return err
	}
	sessions, more, err := collect(ctx, f, client.Sessions)
	switch {
	case err != nil:
		return err
	case f.asJSON:
		return a.PrintJSON(sessions)
	case len(sessions) == 0:
		a.Screen.Print(`No sessions. Start one with "belay".`)
		return nil
	}
	rows := [][]string{{"SESSION", "LAST RUN", "STATUS", "RUNS", "FOLDER", "FIRST MESSAGE"}}
	for _, session := range sessions {
		last := session.LastRun
		rows = append(rows, []string{
			session.ID, terminal.Ago(last.CreatedAt, time.Now()), describeStatus(last), strconv.Itoa(session.Runs),
			filepath.Base(cmp.Or(last.Workspace, "-")), terminal.Shorten(session.Title, 60),
		})
	}
	if err := a.PrintTable(rows); err != nil {
		return err
	}
	if more {
		a.Screen.Note("There are older sessions: --limit 0 lists all.")
	}
	a.Screen.Note("To reopen one: %s", a.ShellCommand("sessions", "SESSION"))
	return nil
}

func reopenSession(ctx context.Context, a *app.App, session string) error {
	last, err := a.LastRunOf(ctx, session)
	if err != nil {
		return err
	}
	flags := launch.NoFlags()
	if err := launch.ResumeAfter(ctx, a, flags, last); err != nil {
		return err
	}
	return converse(ctx, a, flags)
}
