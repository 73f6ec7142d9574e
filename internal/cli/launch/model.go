package launch

import (
	"context"
	"fmt"
	"slices"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/exit"
	"github.com/belay/belay/internal/localhost"
	"github.com/belay/belay/internal/providers"
	"github.com/belay/belay/internal/providers/keyring"
	"github.com/belay/belay/internal/providers/registry"
	"github.com/belay/belay/internal/text/suggest"
)

// NamesModel reports whether a harness, which may be nil, chooses its own main model.
func NamesModel(def *harness.Definition) bool {
	return def != nil && def.Models[harness.MainRole].Name != ""
}

// ChooseModel picks a model for a request that has none, and says which and why.
// It leaves the choice to the worker if the worker may have other providers.
func ChooseModel(ctx context.Context, a *app.App, r *belay.Request) error {
	if r.Model != "" || NamesModel(r.Definition) || !OnOwnWorker(*r) {
		return nil
	}
	set, err := a.Providers()
	if err != nil {
		return err
	}
	choice, err := set.Default(ctx)
	if err != nil {
		if hostHasKey(ctx, set) {
			a.Screen.Note(`No model is set and this shell has no key, so the local host chooses by a key from an earlier command. "belay stop" makes it forget that key.`)
			return nil
		}
		return exit.Usage(err)
	}
	r.Model = choice.Model
	a.Screen.Note("No model is set, so using %s because %s. Choose another with --model or BELAY_MODEL.", choice.Model, choice.Reason)
	return nil
}

// hostHasKey reports whether the running local host has a key that gives it a
// default model. A run that brings no key may use the host's.
func hostHasKey(ctx context.Context, set providers.Set) bool {
	home, err := localhost.Home()
	if err != nil {
		return false
	}
	held, _ := localhost.HeldKeys(ctx, home) // A host that is down holds none.
	return slices.ContainsFunc(set, func(p *providers.Provider) bool {
		return p.DefaultModel != "" && slices.ContainsFunc(held, func(c keyring.Credential) bool { return c.Variable == p.KeyVariable })
	})
}

// CheckModel reports an unknown provider or a faulty script, so that no run is
// started with one. It does not report a missing key, which the host may have.
func CheckModel(ctx context.Context, set providers.Set, name string) error {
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
