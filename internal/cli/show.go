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
)

func (a *app) showCommand() *cobra.Command {
	var (
		asJSON   bool
		artifact string
	)
	cmd := &cobra.Command{
		Use:   "show RUN",
		Short: "Show a run's status, budget and pending requests",
		Args:  takes("RUN"),
		RunE: func(cmd *cobra.Command, args []string) error {
			run, err := a.find(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			if artifact != "" {
				body, err := run.Artifact(cmd.Context(), artifact)
				if err != nil {
					return err
				}
				if isTerminal(a.stdout) {
					body = []byte(clean(string(body)))
				}
				_, err = a.stdout.Write(body)
				return err
			}
			info, err := run.Info(cmd.Context())
			if err != nil {
				return err
			}
			if asJSON {
				return a.printJSON(info)
			}
			defer a.noteIdleHost(info.Summary)
			return a.printInfo(info)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().StringVar(&artifact, "artifact", "", "print the artifact with this `ID`, such as a tool's whole output")
	cmd.MarkFlagsMutuallyExclusive("json", "artifact")
	return cmd
}

func (a *app) printInfo(info belay.Info) error {
	status, took := string(info.Status), ""
	if result := info.Result; result != nil {
		status, took = joinParts(status, result.Reason, result.Error), duration(info.FinishedAt.Sub(info.CreatedAt))
	}
	rows := [][]string{
		{"run", info.ID}, {"status", status}, {"waiting for", info.WaitingFor}, {"task", info.Title},
		{"harness", info.Harness}, {"model", info.Model}, {"workspace", info.Workspace},
		{"session", info.Session}, {"workflow", info.WorkflowID},
		{"started", info.CreatedAt.Local().Format(time.DateTime) + ", " + ago(info.CreatedAt, time.Now())}, {"took", took},
		{"events", humanize.Comma(info.LastSeq)},
		{"model calls", spent(info.Budget.ModelCalls, number)}, {"tool calls", spent(info.Budget.ToolCalls, number)},
		{"tokens", spent(info.Budget.Tokens, number)}, {"cost", spent(info.Budget.Cost, dollars)},
	}
	if err := a.printTable(slices.DeleteFunc(rows, func(row []string) bool { return row[1] == "" })); err != nil {
		return err
	}

	var more []string
	for _, request := range info.Pending {
		more = slices.Concat(more, []string{""}, newScreen(a.stdout).describeRequest(request), a.answerCommands(info.ID, request))
	}
	if info.Result != nil && info.Result.Text != "" {
		more = slices.Concat(more, []string{""}, lines(clean(info.Result.Text)))
	}
	if canContinue(info) {
		more = append(more, "", a.continueHint(info))
	}
	_, err := fmt.Fprint(a.stdout, strings.Join(append(more, ""), "\n"))
	return err
}

// spent says how much of a budget is used, or nothing if it has no use and no limit.
func spent[T ~int | ~int64](r budgets.Resource[T], format func(T) string) string {
	switch {
	case r.Limit != nil:
		return format(r.Used) + " of " + format(*r.Limit)
	case r.Used > 0:
		return format(r.Used)
	}
	return ""
}

func dollars(m budgets.Money) string { return "$" + m.String() }

func number(n int) string { return humanize.Comma(int64(n)) }
