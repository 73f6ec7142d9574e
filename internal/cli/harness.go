package cli

import (
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/exit"
	"github.com/belay/belay/internal/cli/launch"
	"github.com/belay/belay/internal/cli/terminal"
	"github.com/belay/belay/internal/cli/usage"
	"github.com/belay/belay/internal/config/yamlfile"
	"github.com/belay/belay/internal/text/invisible"
	"github.com/belay/belay/presets"
)

func harnessCommand(a *app.App) *cobra.Command {
	child := func(name, short string, do func(name string, def harness.Definition) error) *cobra.Command {
		return &cobra.Command{
			Use: name + " NAME|FILE", Short: short, Args: usage.Takes("NAME|FILE"),
			RunE: func(cmd *cobra.Command, args []string) error {
				def, err := launch.LoadHarness(args[0])
				if err != nil {
					return err
				}
				warnings, err := launch.CheckHarnessGraph(cmd.Context(), args[0], def)
				if err != nil {
					return err
				}
				printWarnings(a, warnings)
				return do(args[0], def)
			},
		}
	}
	var asJSON bool
	describe := child("describe", "Check a harness, and list its tools, models, budgets and policy", func(name string, def harness.Definition) error {
		summary, err := def.Describe()
		if yamlfile.IsPath(name) {
			summary, err = presets.Catalog().Describe(name)
		}
		if err != nil {
			return exit.Usage(err)
		}
		if asJSON {
			return a.PrintJSON(summary)
		}
		text, err := yamlfile.Marshal(summary)
		if err == nil {
			_, err = fmt.Fprint(a.Stdout, invisible.Escape(string(text)))
		}
		return err
	})
	describe.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	export := child("export", "Print a harness as one complete file", func(_ string, def harness.Definition) error {
		manifest, err := presets.Catalog().Export(def)
		if err != nil {
			return err
		}
		if terminal.IsTTY(a.Stdout) {
			return a.PrintJSON(json.RawMessage(manifest))
		}
		_, err = a.Stdout.Write(manifest) // These are exactly the bytes that "harness hash" hashes.
		return err
	})
	hash := child("hash", "Print a digest that changes whenever a harness does", func(_ string, def harness.Definition) error {
		digest, err := presets.Catalog().Hash(def)
		if err == nil {
			_, err = fmt.Fprintln(a.Stdout, digest)
		}
		return err
	})
	return usage.Parent("harness", "Describe, export or hash a harness", describe, export, hash)
}
