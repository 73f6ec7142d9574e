package cli

import (
	"cmp"
	"fmt"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/exit"
	"github.com/belay/belay/internal/cli/usage"
	"github.com/belay/belay/internal/config/yamlfile"
)

const defaultAge = yamlfile.Age(30 * 24 * time.Hour)

func gcCommand(a *app.App) *cobra.Command {
	var (
		age     yamlfile.Age
		options belay.PruneOptions
		asJSON  bool
	)
	cmd := &cobra.Command{
		Use:   "gc",
		Short: "Remove old runs",
		Long: `Remove the runs that finished long ago, with their events and artifacts.
What a newer run or a fork goes on from is kept, and so is a run whose worktree
you have neither merged nor discarded. A session expires with its last run.`,
		Args: usage.Takes(""),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if options.AllTenants && a.Tenant+a.User != "" {
				return exit.Usagef("--all-tenants cannot go with --tenant or --user")
			}
			file, err := a.Settings()
			if err != nil {
				return err
			}
			client, err := a.OpenStore(cmd.Context())
			if err != nil {
				return err
			}
			options.OlderThan = time.Duration(cmp.Or(age, file.Retention, defaultAge))
			pruned, err := client.Prune(cmd.Context(), options)
			if err != nil {
				return fmt.Errorf("stopped after %s (run it again to go on): %w", english.Plural(pruned.Runs, "run", ""), err)
			}
			if asJSON {
				return a.PrintJSON(pruned)
			}
			_, err = fmt.Fprint(a.Stdout, describePruned(pruned, options.DryRun))
			return err
		},
	}
	cmd.Flags().Func("older-than", "remove runs that finished at least this `AGE` ago, such as 12h or 7d (default: the setting retention, or 30d)",
		func(text string) error { return age.UnmarshalText([]byte(text)) })
	cmd.Flags().BoolVar(&options.DryRun, "dry-run", false, "count what would be removed, and change nothing")
	cmd.Flags().BoolVar(&options.AllTenants, "all-tenants", false, "remove the runs of every tenant")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the counts as JSON")
	return cmd
}

func describePruned(p belay.Pruned, dryRun bool) string {
	removed, kept := "Removed", "Kept"
	if dryRun {
		removed, kept = "Would remove", "Would keep"
	}
	text := fmt.Sprintf("%s %s, %s, %s and %s (%s).\n", removed, english.Plural(p.Runs, "run", ""), english.Plural(p.Sessions, "session", ""),
		english.Plural(int(p.Events), "event", ""), english.Plural(p.Artifacts, "artifact", ""), english.Plural(int(p.ArtifactBytes), "byte", ""))
	if p.Kept > 0 {
		text += fmt.Sprintf("%s the transcript of %s that later runs go on from.\n", kept, english.Plural(p.Kept, "old run", ""))
	}
	return text
}
