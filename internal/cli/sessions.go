package cli

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/exit"
	"github.com/belay/belay/internal/cli/launch"
	"github.com/belay/belay/internal/cli/report"
	"github.com/belay/belay/internal/cli/terminal"
	"github.com/belay/belay/internal/cli/usage"
)

func sessionsCommand(a *app.App) *cobra.Command {
	var (
		f                         listFlags
		messages, closes, deletes bool
	)
	cmd := &cobra.Command{
		Use:   "sessions [ID]",
		Short: "List your sessions by their first message, or reopen one",
		Long: `List your sessions by their first message, newest first.

With an ID, open a conversation in that session, with the settings of its last run, or do
what a flag asks.`,
		Args: usage.Takes("[ID]"),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case len(args) == 0 && (messages || closes || deletes):
				return exit.Usagef("--messages, --close and --delete need the ID of a session")
			case len(args) == 0:
				return listSessions(cmd.Context(), a, f)
			case f.changed("workspace") || f.changed("limit") || f.changed("json") && !messages:
				return exit.Usagef("these flags are for the list, so leave out either them or the ID")
			case messages:
				return printMessages(cmd.Context(), a, args[0], f.asJSON)
			case closes || deletes:
				return endSession(cmd.Context(), a, args[0], deletes)
			}
			return reopenSession(cmd.Context(), a, args[0])
		},
	}
	f.add(cmd, "sessions")
	cmd.Flags().BoolVar(&messages, "messages", false, "print the session's messages, including those that have been summarised")
	cmd.Flags().BoolVar(&closes, "close", false, "release the session's connections, and end what was approved for it")
	cmd.Flags().BoolVar(&deletes, "delete", false, "remove the session, with its runs and files")
	cmd.MarkFlagsMutuallyExclusive("messages", "close", "delete")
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
	rows := [][]string{{"SESSION", "LAST RUN", "STATUS", "RUNS", "WORKSPACE", "FIRST MESSAGE"}}
	for _, session := range sessions {
		last := session.LastRun
		rows = append(rows, []string{
			session.ID, terminal.Ago(last.CreatedAt, time.Now()), report.Status(last), strconv.Itoa(session.Runs),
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

func printMessages(ctx context.Context, a *app.App, session string, asJSON bool) error {
	client, err := a.OpenOwnRuns(ctx)
	if err != nil {
		return err
	}
	messages := []belay.SessionMessage{}
	for message, err := range client.Messages(ctx, session) {
		if err != nil {
			return err
		} else if asJSON {
			messages = append(messages, message)
			continue
		}
		text := message.Text()
		for _, call := range message.Calls {
			text += fmt.Sprintf("\n%s %s", call.Name, call.Arguments)
		}
		if _, err := fmt.Fprintf(a.Stdout, "[%s]\n%s\n\n", message.Role, terminal.Clean(strings.TrimSpace(text))); err != nil {
			return err
		}
	}
	if asJSON {
		return a.PrintJSON(messages)
	}
	return nil
}

func endSession(ctx context.Context, a *app.App, session string, deletes bool) error {
	client, err := a.OpenOwnRuns(ctx)
	if err != nil {
		return err
	}
	if !deletes {
		if err = client.CloseSession(ctx, session); err == nil {
			a.Screen.Note("Closed session %s.", session)
		}
		return err
	}
	pruned, err := client.DeleteSession(ctx, session)
	if err == nil {
		a.Screen.Note("Deleted session %s, with %s.", session, english.Plural(pruned.Runs, "run", ""))
	}
	return err
}
