package cli

import (
	"cmp"
	"time"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/report"
	"github.com/belay/belay/internal/cli/terminal"
	"github.com/belay/belay/internal/cli/usage"
)

func inboxCommand(a *app.App) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "inbox",
		Short: "List everything that waits for you, oldest first",
		Long: `List everything that waits for you, oldest first: approvals, questions, calls and
digests whose outcome is unknown, paused runs, and the changes of scheduled runs.`,
		Args: usage.Takes(""),
		RunE: func(cmd *cobra.Command, _ []string) error {
			client, err := a.OpenStore(cmd.Context())
			if err != nil {
				return err
			}
			items, err := client.Inbox(cmd.Context())
			if err != nil {
				return err
			}
			if asJSON {
				return a.PrintJSON(items)
			}
			return printInbox(a, items)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON array")
	return cmd
}

func printInbox(a *app.App, items []belay.InboxItem) error {
	if len(items) == 0 {
		a.Screen.Print("Nothing needs you.")
		return nil
	}
	rows := [][]string{{"RUN OR WATCH", "KIND", "SINCE", "WHAT"}}
	for _, item := range items {
		rows = append(rows, []string{cmp.Or(item.RunID, item.WatchID), item.Kind, terminal.Ago(item.Since, time.Now()), terminal.Shorten(terminal.EscapeLine(item.Summary), 70)})
	}
	first := a.ShellCommand("show", items[0].RunID)
	if items[0].WatchID != "" {
		first = a.ShellCommand("watch", "show", items[0].WatchID)
	}
	defer a.Screen.Print("", "To see the first in full, and how to answer it: "+first)
	return a.PrintTable(rows)
}

func decisionsCommand(a *app.App) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "decisions [RUN]",
		Short: "List who approved or denied what, when and why",
		Long: `List who approved or denied what, when and why, for one run and its children, or for
all runs. --json exports the whole record, with the arguments of each call.`,
		Args: usage.Takes("[RUN]"),
		RunE: func(cmd *cobra.Command, args []string) error {
			client, err := a.OpenStore(cmd.Context())
			if err != nil {
				return err
			}
			records := []belay.DecisionRecord{}
			if len(args) == 1 {
				run, err := client.Run(cmd.Context(), args[0])
				if err != nil {
					return err
				}
				own, err := run.Decisions(cmd.Context())
				if err != nil {
					return err
				}
				records = append(records, own...)
			} else {
				for record, err := range client.Decisions(cmd.Context()) {
					if err != nil {
						return err
					}
					records = append(records, record)
				}
			}
			if asJSON {
				return a.PrintJSON(records)
			}
			return printDecisions(a, records)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON array")
	return cmd
}

func printDecisions(a *app.App, records []belay.DecisionRecord) error {
	if len(records) == 0 {
		a.Screen.Print("No decisions.")
		return nil
	}
	rows := [][]string{{"RUN", "WHEN", "BY", "DECISION", "CALL", "REASON"}}
	for _, record := range records {
		decision, outcome, call := record.Decision, "denied", report.Subject(record.Request)
		switch {
		case decision.As != "":
			outcome = string(decision.As)
		case decision.Edited:
			outcome, call = "approved with edits", terminal.EscapeLine(record.Request.Tool+" "+string(decision.Arguments))
		case decision.ForSession:
			outcome = "approved for the session"
		case decision.Approved:
			outcome = "approved"
		}
		rows = append(rows, []string{
			record.Request.RunID, decision.At.Local().Format(time.DateTime), terminal.Shorten(decision.By, 40), outcome,
			terminal.Shorten(call, 50), terminal.Shorten(decision.Reason, 50),
		})
	}
	return a.PrintTable(rows)
}
