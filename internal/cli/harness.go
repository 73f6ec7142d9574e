package cli

import (
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/config/yamlfile"
	"github.com/belay/belay/internal/text/suggest"
	"github.com/belay/belay/presets"
)

func (a *app) harnessCommand() *cobra.Command {
	child := func(name, short string, do func(harness.Definition) error) *cobra.Command {
		return &cobra.Command{
			Use: name + " NAME|FILE", Short: short, Args: takes("NAME|FILE"),
			RunE: func(_ *cobra.Command, args []string) error {
				def, err := loadHarness(args[0])
				if err != nil {
					return err
				}
				return do(def)
			},
		}
	}
	var asJSON bool
	describe := child("describe", "Check a harness, and list its tools, models, budgets and policy", func(def harness.Definition) error {
		summary, err := def.Describe()
		if err != nil {
			return usageError{err}
		}
		if asJSON {
			return a.printJSON(summary)
		}
		text, err := yamlfile.Marshal(summary)
		if err == nil {
			_, err = fmt.Fprint(a.stdout, reveal(string(text)))
		}
		return err
	})
	describe.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	export := child("export", "Print a harness as one complete file", func(def harness.Definition) error {
		manifest, err := presets.Catalog().Export(def)
		if err != nil {
			return err
		}
		if isTerminal(a.stdout) {
			return a.printJSON(json.RawMessage(manifest))
		}
		_, err = a.stdout.Write(manifest) // the very bytes that are hashed
		return err
	})
	hash := child("hash", "Print a digest that changes whenever a harness does", func(def harness.Definition) error {
		digest, err := presets.Catalog().Hash(def)
		if err == nil {
			_, err = fmt.Fprintln(a.stdout, digest)
		}
		return err
	})
	return parent("harness", "Describe, export or hash a harness", describe, export, hash)
}

// harnessOf returns the harness that the local host would run for a request.
func harnessOf(r belay.Request) (harness.Definition, error) {
	switch {
	case r.Definition != nil:
		return *r.Definition, nil
	case r.Harness == "":
		return presets.Coder(), nil
	}
	return loadHarness(r.Harness)
}

// loadHarness returns a preset, or the harness in a file.
func loadHarness(name string) (harness.Definition, error) {
	catalog := presets.Catalog()
	if yamlfile.IsPath(name) {
		def, err := catalog.Load(name)
		if err != nil {
			return def, usageError{err}
		}
		return def, nil
	}
	if def, ok := catalog.Base(name); ok {
		return def, nil
	}
	var names []string
	for _, def := range catalog.Bases {
		names = append(names, def.ID)
	}
	return harness.Definition{}, usage("there is no harness %q (a file's name needs a / or .yaml): %s", name, suggest.For(name, names))
}
