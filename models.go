package belay

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/belay/belay/activities"
	"github.com/belay/belay/internal/config/environ"
	"github.com/belay/belay/internal/config/fielderr"
	"github.com/belay/belay/internal/localhost"
	"github.com/belay/belay/internal/providers"
	"github.com/belay/belay/internal/providers/keyring"
	"github.com/belay/belay/internal/providers/registry"
	"github.com/belay/belay/model"
	"github.com/belay/belay/model/endpoint"
)

// ListModels returns the models that a worker would offer if it ran in this
// process's environment with the given [WorkerOptions.Endpoints]. It is the Go
// form of "belay models", except that it ignores the keys that "belay login" has saved.
//
// The filter is empty, PROVIDER or PROVIDER/PREFIX. Hosted models come from
// Belay's catalogue. Local servers and named endpoints are asked for theirs, and
// one that does not answer contributes only the models in its settings.
func ListModels(ctx context.Context, endpoints map[string]endpoint.Config, filter string) ([]endpoint.ModelInfo, error) {
	set, err := providers.New(endpoints)
	if err != nil {
		return nil, fielderr.At(err, "endpoints")
	}
	listings, err := set.List(ctx, filter)
	if err != nil {
		return nil, err
	}
	models := []endpoint.ModelInfo{}
	for _, listing := range listings {
		models = append(models, listing.Models...)
	}
	return models, nil
}

// configureModels sets the parts of the activities' configuration that depend on the
// providers: the providers themselves, their prices, the default model, and the secret
// environment variables that commands must not see.
func configureModels(config *activities.Config, home string, options WorkerOptions) error {
	set, err := providers.New(options.Endpoints)
	if err != nil {
		return fielderr.At(err, "Endpoints")
	}
	config.Providers = set.ByName()
	maps.Copy(config.Providers, options.Providers)
	maps.DeleteFunc(config.Providers, func(_ string, p model.Provider) bool { return p == nil })
	for provider, limit := range config.RequestsPerMinute {
		if config.Providers[provider] == nil || limit < 1 {
			return fmt.Errorf("requests per minute of %q: name one of the worker's providers, and a limit of at least 1", provider)
		}
	}
	config.Price = set.Price
	config.SecretVariables = registry.SecretVariables(set.Rows())

	// The default model is chosen from the keys in the environment. Those keys say
	// nothing about a provider that the program has replaced, so leave it out.
	unreplaced := slices.DeleteFunc(slices.Clone(set), func(p *providers.Provider) bool {
		_, replaced := options.Providers[p.Name]
		return replaced
	})
	config.DefaultModel = unreplaced.Default
	if home != "" {
		config.RunProviders = providers.NewPool(unreplaced.Rows(), localAccess(home))
	}
	return nil
}

// localAccess returns the function with which a worker of the local host finds a run's
// address and key for a provider.
func localAccess(home string) func(registry.Row, environ.Run) keyring.Access {
	own := keyring.Keys{Worker: environ.Of(nil), Started: time.Now(), Logins: keyring.LoginsIn(home)}
	return func(row registry.Row, run environ.Run) keyring.Access {
		ring := localhost.Ring(home)
		if ring == nil {
			// Runs' keys are in the memory of another process, so this worker uses its own.
			return own.For(row, environ.Run{})
		}
		keys := own
		keys.Handed = ring.All()
		return keys.For(row, run)
	}
}
