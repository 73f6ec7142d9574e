package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/localhost"
	"github.com/belay/belay/internal/providers"
	"github.com/belay/belay/internal/providers/registry"
	"github.com/belay/belay/internal/text/suggest"
	"github.com/belay/belay/model/endpoint"
)

// maxOverviewModels is the most models of one provider that "belay models" prints
// without being asked for that provider.
const maxOverviewModels = 40

func (a *app) modelsCommand() *cobra.Command {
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
		Args: takes("[PROVIDER]"),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.listModels(cmd.Context(), strings.Join(args, ""), asJSON)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON, which includes the providers that are not set up")
	return cmd
}

func (a *app) listModels(ctx context.Context, filter string, asJSON bool) error {
	set, err := a.providers()
	if err != nil {
		return err
	}
	listings, err := set.List(ctx, filter)
	if err != nil {
		return usageError{err}
	}
	all := []endpoint.ModelInfo{}
	for _, listing := range listings {
		for i, m := range listing.Models {
			if price, ok := a.config.Prices[m.Model]; ok {
				listing.Models[i].Price = &price
			}
		}
		all = append(all, listing.Models...)
	}
	if !usesLocalHost() {
		a.screen.note("This list comes from this machine's keys and settings. The workers may have others.")
	}
	if filter != "" && listings[0].Problem != nil {
		a.screen.warn("%v", listings[0].Problem)
	}
	switch {
	case asJSON:
		return a.printJSON(all)
	case filter == "":
		return a.printOverview(listings)
	case len(all) == 0:
		a.screen.note("Belay knows of no model that matches %s. You can still name any model that the server has.", filter)
		return nil
	}
	return a.printModels(all)
}

// printOverview prints the models that can be used now, and then one line for each provider.
func (a *app) printOverview(listings []providers.Listing) error {
	var usable []endpoint.ModelInfo
	rows := [][]string{{"PROVIDER", "MODELS", "STATUS"}}
	for _, listing := range listings {
		p := listing.Provider
		var status string
		switch missing := p.Missing(); {
		case missing != "":
			status = "set " + missing
		case listing.Problem != nil:
			status = "could not be asked; for the reason: " + a.command("models", p.Name)
		case len(listing.Models) > maxOverviewModels:
			status = "ready; for its models: " + a.command("models", p.Name)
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
		if err := a.printModels(usable); err != nil {
			return err
		}
		fmt.Fprintln(a.stdout)
	}
	return a.printTable(rows)
}

func (a *app) printModels(models []endpoint.ModelInfo) error {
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
	return a.printTable(rows)
}

// count formats a number for a table, in which zero means that it is unknown.
func count(n int) string {
	if n == 0 {
		return "-"
	}
	return humanize.Comma(int64(n))
}

// providers returns the providers that the local host would have if this command started it.
func (a *app) providers() (providers.Set, error) {
	s, err := a.settings()
	if err != nil {
		return nil, err
	}
	return providers.New(s.Providers)
}

// chooseModel picks a model for a request that has none, and says which and why.
// It leaves the choice to the worker if the worker may have other providers.
func (a *app) chooseModel(ctx context.Context, r *belay.Request) error {
	if r.Model != "" || namesModel(r.Definition) || !onOwnWorker(*r) {
		return nil
	}
	set, err := a.providers()
	if err != nil {
		return err
	}
	choice, err := set.Default(ctx)
	if err != nil {
		if hostHasKey(set) {
			return nil
		}
		return usageError{err}
	}
	r.Model = choice.Model
	a.screen.note("No model is set, so using %s because %s. Choose another with --model or BELAY_MODEL.", choice.Model, choice.Reason)
	return nil
}

// hostHasKey reports whether the running local host has a key that gives it a
// default model. A host keeps its keys when a command comes without them.
func hostHasKey(set providers.Set) bool {
	home, err := localhost.Home()
	return err == nil && slices.ContainsFunc(set, func(p *providers.Provider) bool {
		return p.DefaultModel != "" && localhost.HasVariable(home, p.KeyVariable)
	})
}

// checkModel reports an unknown provider or a faulty script, so that no run is
// started with one. It does not report a missing key, which the host may have.
func checkModel(ctx context.Context, set providers.Set, name string) error {
	if name == "" {
		return nil
	}
	providerName, _, err := providers.Split(name)
	if err != nil {
		return err
	}
	provider, err := set.Get(providerName)
	if err != nil {
		return fmt.Errorf("model %q has an unknown provider: %s", name, suggest.For(providerName, registry.Names(set.Rows())))
	}
	if path, isScript := providers.ScriptPath(name); isScript {
		_, err = provider.Capabilities(ctx, path)
	}
	return err
}
