package watchcmd

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/exit"
	"github.com/belay/belay/internal/cli/terminal"
	"github.com/belay/belay/internal/cli/usage"
	"github.com/belay/belay/internal/localhost"
	"github.com/belay/belay/watch"
)

const shownLogEntries = 5

func listCommand(a *app.App) *cobra.Command {
	var asJSON, check bool
	cmd := &cobra.Command{
		Use: "list", Short: "List the watches and their health", Args: usage.Takes(""),
		RunE: func(cmd *cobra.Command, _ []string) error {
			client, err := a.OpenStore(cmd.Context())
			if err != nil {
				return err
			}
			list := client.Watches
			if check {
				list = client.CheckWatches
			}
			statuses, err := list(cmd.Context())
			if err != nil {
				return err
			}
			defer warnIfHostIsDown(a, statuses...)
			if err := printWatches(a, statuses, asJSON); err != nil || !check {
				return err
			}
			for _, s := range statuses {
				if problem, fails := s.Failure(); fails {
					a.Screen.Warn("watch %s: %s: %s", s.ID, problem.Part, problem.Message)
					err = exit.Failed
				}
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().BoolVar(&check, "check", false, "also ask Temporal, and exit with 1 if an active watch cannot read or send")
	return cmd
}

func printWatches(a *app.App, statuses []watch.Status, asJSON bool) error {
	if asJSON {
		return a.PrintJSON(statuses)
	}
	if len(statuses) == 0 {
		a.Screen.Note("There are no watches. To add one: %s", a.ShellCommand("watch", "add", "FILE"))
		return nil
	}
	rows := [][]string{{"ID", "STATUS", "HEALTH", "PENDING", "SENT TODAY", "SOURCE"}}
	for _, s := range statuses {
		rows = append(rows, []string{s.ID, string(s.State), health(s), terminal.Number(s.Pending), sendsToday(s), s.Source})
	}
	return a.PrintTable(rows)
}

func showCommand(a *app.App) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use: "show ID", Short: "Show where a watch stands, what it waits for and what is wrong", Args: usage.Takes("ID"),
		RunE: func(cmd *cobra.Command, args []string) error {
			w, err := findWatch(cmd.Context(), a, args[0])
			if err != nil {
				return err
			}
			status, err := w.Status(cmd.Context())
			if err != nil {
				return err
			}
			defer warnIfHostIsDown(a, status)
			if asJSON {
				return a.PrintJSON(status)
			}
			return a.PrintTable(watchRows(status))
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON, with the whole log")
	return cmd
}

// warnIfHostIsDown warns if any of the watches is active while the local host is down, as
// after a reboot.
func warnIfHostIsDown(a *app.App, statuses ...watch.Status) {
	if !app.UsesLocalHost() {
		return
	}
	home, _ := localhost.Home() // The store has just been opened in it.
	for _, s := range statuses {
		if _, err := localhost.Find(home); err != nil && s.State == watch.Active {
			a.Screen.Warn("the local host is not running, so nothing is being watched; this starts it: %s", a.ShellCommand("watch", "poll", s.ID))
			return
		}
	}
}

func watchRows(s watch.Status) (rows [][]string) {
	add := func(name, value string) {
		if value != "" {
			rows = append(rows, []string{name, value})
		}
	}
	add("Watch", fmt.Sprintf("%s, version %d", s.ID, s.Version))
	add("Status", string(s.State))
	add("Health", health(s))
	add("Source", s.Source)
	add("Notify", s.Notify)
	add("Cursor", s.Cursor)
	add("Last poll", cmp.Or(watchTime(s, s.LastPoll), "none yet"))
	if s.Backlog {
		add("Backlog", "the source holds more, which the next polls read")
	}
	add("Push until", watchTime(s, s.SubscribedUntil))
	add("Pending", english.Plural(s.Pending, "event", ""))
	add("Sent today", sendsToday(s))
	add("Next delivery", nextDelivery(s))
	for _, problem := range s.Problems {
		add("Last error", fmt.Sprintf("%s, since %s: %s", problem.Part, watchTime(s, problem.Since), problem.Message))
	}
	name := "Log"
	for _, entry := range s.Log[max(0, len(s.Log)-shownLogEntries):] {
		add(name, strings.Join([]string{watchTime(s, entry.Time), entry.Action, entry.Detail, entry.Digest}, " "))
		name = ""
	}
	return rows
}

// watchTime formats a time in the watch's time zone. It returns "" for the zero time.
func watchTime(s watch.Status, t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.In(watch.Rules{TimeZone: s.TimeZone}.Location()).Format(time.DateTime + " MST")
}

func sendsToday(s watch.Status) string {
	text := terminal.Number(s.SendsToday) + " of " + terminal.Number(s.MaxPerDay)
	if s.UrgentToday > 0 {
		text += ", and " + terminal.Number(s.UrgentToday) + " urgent"
	}
	return text
}

func health(s watch.Status) string {
	var parts []string
	for _, problem := range s.Problems {
		parts = append(parts, problem.Part)
	}
	if len(parts) == 0 {
		return "ok"
	}
	return "failing: " + strings.Join(parts, ", ")
}

func nextDelivery(s watch.Status) string {
	if s.Pending == 0 {
		return ""
	}
	at := watchTime(s, s.NextDelivery)
	switch s.Hold {
	case watch.HoldCooldown:
		return at + ", after the cooldown"
	case watch.HoldQuietHours:
		return at + ", after the quiet hours"
	case watch.HoldDailyCap:
		return at + ", since the daily cap is reached"
	case watch.HoldRetry:
		return at + ", since the last attempt failed"
	case watch.HoldTriage:
		return "when run " + s.TriageRun + " has answered"
	case watch.HoldUnknown:
		return "when the unknown send of digest " + s.Digest + " is resolved"
	case watch.HoldPaused:
		return "when the watch is resumed"
	}
	return "now"
}

func describePending(s watch.Status) string {
	if s.Pending == 0 {
		return "Nothing is pending."
	}
	return fmt.Sprintf("%s pending; next delivery: %s.", english.Plural(s.Pending, "event", ""), nextDelivery(s))
}

func describePoll(report watch.Report, s watch.Status) string {
	text := fmt.Sprintf("%s, %s sent. %s", english.Plural(report.Events, "new event", ""), english.Plural(report.Digests, "digest", ""), describePending(s))
	if s.Backlog {
		text += " The source holds more, which the next polls read."
	}
	return text
}
