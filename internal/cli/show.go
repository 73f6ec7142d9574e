package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/report"
	"github.com/belay/belay/internal/cli/terminal"
	"github.com/belay/belay/internal/cli/usage"
	"github.com/belay/belay/internal/text/elapsed"
)

func showCommand(a *app.App) *cobra.Command {
	var (
		asJSON   bool
		artifact string
	)
	cmd := &cobra.Command{
		Use:   "show RUN",
		Short: "Show a run's status, budget and pending requests",
		Args:  usage.Takes("RUN"),
		RunE: func(cmd *cobra.Command, args []string) error {
			run, err := a.FindRun(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			if artifact != "" {
				body, err := run.Artifact(cmd.Context(), artifact)
				if err != nil {
					return err
				}
				if terminal.IsTTY(a.Stdout) {
					body = []byte(terminal.Clean(string(body)))
				}
				_, err = a.Stdout.Write(body)
				return err
			}
			info, err := run.Info(cmd.Context())
			if err != nil {
				return err
			}
			if asJSON {
				return a.PrintJSON(info)
			}
			defer warnIfRunsHaveNoHost(a, info.Summary)
			return printInfo(a, info)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().StringVar(&artifact, "artifact", "", "print the artifact with this `ID`, such as a tool's whole output")
	cmd.MarkFlagsMutuallyExclusive("json", "artifact")
	return cmd
}

func printInfo(a *app.App, info belay.Info) error {
	status, took := report.Status(info.Summary), ""
	if result := info.Result; result != nil {
		status, took = terminal.JoinParts(status, result.Reason, result.Error), elapsed.Format(info.FinishedAt.Sub(info.CreatedAt))
	}
	if !info.SleepsUntil.IsZero() {
		status = terminal.JoinParts(status, "asleep until "+info.SleepsUntil.Local().Format(time.DateTime))
	}
	rows := [][]string{
		{"run", info.ID}, {"status", status}, {"waiting for", info.WaitingFor}, {"task", info.Title},
		{"harness", info.Harness}, {"model", info.Model}, {"workspace", info.Workspace},
		{"session", info.Session}, {"workflow", info.WorkflowID},
		{"started", info.CreatedAt.Local().Format(time.DateTime) + ", " + terminal.Ago(info.CreatedAt, time.Now())}, {"took", took},
		{"events", humanize.Comma(info.LastSeq)},
		{"model calls", spent(info.Budget.ModelCalls, terminal.Number)}, {"tool calls", spent(info.Budget.ToolCalls, terminal.Number)},
		{"tokens", spent(info.Budget.Tokens, terminal.Number)}, {"cost", spent(info.Budget.Cost, terminal.Dollars)},
	}
	if err := a.PrintTable(slices.DeleteFunc(rows, func(row []string) bool { return row[1] == "" })); err != nil {
		return err
	}

	var more []string
	if info.Paused != nil {
		more = append([]string{""}, report.Pause(a, info.ID, *info.Paused)...)
	}
	for _, request := range info.Pending {
		more = slices.Concat(more, []string{""}, report.Request(terminal.NewScreen(a.Stdout), request), report.AnswerCommands(a, info.ID, request))
		if !request.ExpiresAt.IsZero() {
			more = append(more, "  With no answer, it expires at "+request.ExpiresAt.Local().Format(time.DateTime)+".")
		}
	}
	if info.Result != nil && info.Result.Text != "" {
		more = slices.Concat(more, []string{""}, terminal.Lines(terminal.Clean(info.Result.Text)))
	}
	if changes := report.Changes(a, info, false); len(changes) > 0 {
		more = slices.Concat(more, []string{""}, changes)
	}
	if report.CanContinue(info) {
		more = append(more, "", report.ContinueHint(a, info))
	}
	_, err := fmt.Fprint(a.Stdout, strings.Join(append(more, ""), "\n"))
	return err
}

// spent says how much of a budget is used. It returns "" if nothing is used and there is
// no limit.
func spent[T ~int | ~int64](r budgets.Resource[T], format func(T) string) string {
	switch {
	case r.Limit != nil:
		return format(r.Used) + " of " + format(*r.Limit)
	case r.Used > 0:
		return format(r.Used)
	}
	return ""
}
