package cli

import (
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/exit"
	"github.com/belay/belay/internal/cli/terminal"
	"github.com/belay/belay/internal/cli/usage"
	"github.com/belay/belay/internal/text/keyword"
)

func usageCommand(a *app.App) *cobra.Command {
	var (
		since   = defaultAge
		options belay.UsageOptions
		asJSON  bool
	)
	cmd := &cobra.Command{
		Use:   "usage",
		Short: "Show what runs have used, even those that have been removed",
		Long: `Show the model calls, tokens and cost of runs, even those that have been removed.

Usage is kept by the day, in UTC, so --since starts at the beginning of a day.
--by tenant shows every tenant, unless --tenant or --user selects one.`,
		Example: `  belay usage --since 7d --by day
  belay usage --by user,model`,
		Args: usage.Takes(""),
		RunE: func(cmd *cobra.Command, _ []string) error {
			for i, name := range options.By {
				options.By[i] = keyword.Fold(name)
			}
			if options.AllTenants && a.Tenant+a.User != "" {
				return exit.Usagef("--all-tenants cannot go with --tenant or --user")
			}
			options.AllTenants = options.AllTenants || slices.Contains(options.By, "tenant") && a.Tenant+a.User == ""
			options.Since = time.Now().Add(-time.Duration(since))
			client, err := a.OpenStore(cmd.Context())
			if err != nil {
				return err
			}
			rows, err := client.Usage(cmd.Context(), options)
			if err != nil {
				return err
			}
			if asJSON {
				return a.PrintJSON(rows)
			}
			return printUsage(a, options, rows)
		},
	}
	cmd.Flags().Func("since", "show the usage of this `AGE`, such as 7d (default 30d)", func(text string) error { return since.UnmarshalText([]byte(text)) })
	cmd.Flags().StringSliceVar(&options.By, "by", []string{"model"}, "group by these `FIELDS`: tenant, user, model, harness or day")
	cmd.Flags().BoolVar(&options.AllTenants, "all-tenants", false, "show the usage of every tenant")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON array")
	return cmd
}

func printUsage(a *app.App, options belay.UsageOptions, rows []belay.UsageRow) error {
	since := options.Since.UTC().Format(time.DateOnly)
	if len(rows) == 0 {
		a.Screen.Print("No model has been called since " + since + ".")
		return nil
	}
	figures := func(row belay.UsageRow) []string {
		return []string{
			terminal.Number(row.ModelCalls), terminal.Number(row.InputTokens), terminal.Number(row.CacheReadTokens),
			terminal.Number(row.OutputTokens), terminal.Dollars(row.Cost),
		}
	}
	table := [][]string{append(strings.Fields(strings.ToUpper(strings.Join(options.By, " "))), "CALLS", "INPUT", "CACHED", "OUTPUT", "COST")}
	var total belay.UsageRow
	for _, row := range rows {
		fields := map[string]string{"tenant": row.Tenant, "user": row.User, "model": row.Model, "harness": row.Harness, "day": row.Day}
		var names []string
		for _, name := range options.By {
			names = append(names, fields[name])
		}
		table = append(table, append(names, figures(row)...))
		total = total.Add(row)
	}
	if len(rows) > 1 {
		label := make([]string, len(options.By))
		label[0] = "total"
		table = append(table, append(label, figures(total)...))
	}
	defer a.Screen.Note("Since %s, in UTC. Input and output are tokens, and the cost leaves out models with no price.", since)
	return a.PrintTable(table)
}
