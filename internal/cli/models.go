package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/exit"
	"github.com/belay/belay/internal/cli/terminal"
	"github.com/belay/belay/internal/cli/usage"
	"github.com/belay/belay/internal/providers"
	"github.com/belay/belay/model/endpoint"
)

// maxOverviewModels is the most models of one provider that "belay models" prints
// without being asked for that provider.
const maxOverviewModels = 40

func modelsCommand(a *app.App) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "models [PROVIDER]",
		Short: "List the providers and their models, with limits and prices",
		Long: `List the providers and their models, with limits and prices.

With no argument, it shows the models that you can use now, and what each other
provider needs. Name a provider to see all of its models, or PROVIDER/PREFIX to see
some. Prices are in US dollars for a million tokens.`,
		Example: `  belay models
  belay models gemini
  belay models openrouter/qwen`,
		Args: usage.Takes("[PROVIDER]"),
		RunE: func(cmd *cobra.Command, args []string) error {
			return listModels(cmd.Context(), a, strings.Join(args, ""), asJSON)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON, which includes the providers that are not set up")
	return cmd
}

func listModels(ctx context.Context, a *app.App, filter string, asJSON bool) error {
	set, err := a.Providers()
	if err != nil {
		return err
	}
	listings, err := set.List(ctx, filter)
	if err != nil {
		return exit.Usage(err)
	}
	file, _ := a.Settings() // Providers has just read the file.
	all := []endpoint.ModelInfo{}
	for _, listing := range listings {
		for i, m := range listing.Models {
			if price, ok := file.Prices[m.Model]; ok {
				listing.Models[i].Price = &price
			}
		}
		all = append(all, listing.Models...)
	}
	if !app.UsesLocalHost() {
		a.Screen.Note("This list comes from this machine's keys and settings. The workers may have others.")
	}
	if filter != "" && listings[0].Problem != nil {
		a.Screen.Warn("%v", listings[0].Problem)
	}
	switch {
	case asJSON:
		return a.PrintJSON(all)
	case filter == "":
		return printOverview(a, listings)
	case len(all) == 0:
		a.Screen.Note("Belay knows of no model that matches %s. You can still name any model that the server has.", filter)
		return nil
	}
	return printModels(a, all)
}

// printOverview prints the models that can be used now, and then one line for each provider.
func printOverview(a *app.App, listings []providers.Listing) error {
	var usable []endpoint.ModelInfo
	rows := [][]string{{"PROVIDER", "MODELS", "STATUS"}}
	for _, listing := range listings {
		p := listing.Provider
		var status string
		switch missing := p.Missing(); {
		case missing != "":
			status = "set " + missing
		case listing.Problem != nil:
			status = "could not be asked; for the reason: " + a.ShellCommand("models", p.Name)
		case len(listing.Models) > maxOverviewModels:
			status = "ready; for its models: " + a.ShellCommand("models", p.Name)
		default:
			status = "ready"
		}
		for _, m := range listing.Models {
			if m.Available && len(listing.Models) <= maxOverviewModels {
				usable = append(usable, m)
			}
		}
		rows = append(rows, []string{p.Name, count(len(listing.Models)), status})
	}
	if len(usable) > 0 {
		if err := printModels(a, usable); err != nil {
			return err
		}
		fmt.Fprintln(a.Stdout)
	}
	return a.PrintTable(rows)
}

func printModels(a *app.App, models []endpoint.ModelInfo) error {
	rows := [][]string{{"MODEL", "WINDOW", "$ IN", "$ CACHED", "$ OUT", "IMAGES", "EFFORT"}}
	for _, m := range models {
		input, cached, output := "-", "-", "-"
		if p := m.Price; p != nil {
			input, cached, output = p.Input.String(), cmp.Or(p.CacheRead, &p.Input).String(), p.Output.String()
		}
		images, effort := "no", "-"
		if m.Images {
			images = "yes"
		}
		if len(m.Efforts) > 0 {
			effort = m.Efforts[0] + " to " + m.Efforts[len(m.Efforts)-1]
		}
		rows = append(rows, []string{m.Model, count(m.ContextWindow), input, cached, output, images, effort})
	}
	return a.PrintTable(rows)
}

// count formats a number for a table, in which zero means that it is unknown.
func count(n int) string {
	if n == 0 {
		return "-"
	}
	return terminal.Number(n)
}
