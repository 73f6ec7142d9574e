package launch

import (
	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/cli/exit"
	"github.com/belay/belay/internal/config/yamlfile"
	"github.com/belay/belay/internal/text/suggest"
	"github.com/belay/belay/presets"
)

// HarnessOf returns the harness that the local host would run for a request.
func HarnessOf(r belay.Request) (harness.Definition, error) {
	switch {
	case r.Definition != nil:
		return *r.Definition, nil
	case r.Harness == "":
		return presets.Coder(), nil
	}
	return LoadHarness(r.Harness)
}

// LoadHarness returns a preset, or the harness in a file.
func LoadHarness(name string) (harness.Definition, error) {
	catalog := presets.Catalog()
	if yamlfile.IsPath(name) {
		def, err := catalog.Load(name)
		if err != nil {
			return def, exit.Usage(err)
		}
		return def, nil
	}
	if def, ok := catalog.Base(name); ok {
		return def, nil
	}
	return harness.Definition{}, exit.Usagef("there is no harness %q (a file's name needs a / or .yaml): %s", name, suggest.For(name, presetNames()))
}

// presetNames returns the IDs of the harnesses that ship with Belay.
func presetNames() (names []string) {
	for _, def := range presets.Catalog().Bases {
		names = append(names, def.ID)
	}
	return names
}
