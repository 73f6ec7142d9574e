package providers

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/belay/belay/internal/providers/registry"
)

// Choice is the model that Belay picked for a user who named none.
type Choice struct {
	// Model is PROVIDER/NAME.
	Model string
	// Reason completes the sentence "Belay uses this model because ...".
	Reason string
}

// ErrNoModel is in the error of [Set.Default] if the user has set up no provider at all.
var ErrNoModel = errors.New("no model is set, there is no API key")

// Default picks a model. It takes the first of these that it finds:
//
//  1. the default model of a provider that has a key;
//  2. a model that can call tools on a local server;
//  3. the default model of a provider that has a key and another address.
//
// The third comes last because the server at that address may not have the model.
// If there is none of these, the error says how to get a model.
func (s Set) Default(ctx context.Context) (Choice, error) {
	if choice, ok := s.defaultForKey(false); ok {
		return choice, nil
	}
	hasOllama, ollamaAnswered := false, false
	for _, p := range s {
		if !p.Local || !p.InUse() {
			continue
		}
		name, err := p.toolModel(ctx)
		if name != "" {
			return Choice{Model: p.Name + "/" + name, Reason: p.Title + " has it and it can call tools"}, nil
		}
		if p.API == registry.Ollama {
			hasOllama = true
			ollamaAnswered = ollamaAnswered || err == nil
		}
	}
	if ctx.Err() != nil {
		return Choice{}, ctx.Err()
	}
	if choice, ok := s.defaultForKey(true); ok {
		return choice, nil
	}
	for _, p := range s {
		if !p.Local && p.hasKey() {
			return Choice{}, fmt.Errorf("no model is set, and Belay cannot tell which of the models of %s you want: name one with --model %s/NAME or BELAY_MODEL", p.Title, p.Name)
		}
	}

	const otherWays = `set a provider's key, such as ANTHROPIC_API_KEY or OPENAI_API_KEY ("belay models" lists them), or pass --model or set BELAY_MODEL`
	switch {
	case !hasOllama: // A Go program has replaced the built-in providers.
		return Choice{}, errors.New("no model is set: name one in the request or in the harness")
	case ollamaAnswered:
		return Choice{}, fmt.Errorf(`%w, and none in Ollama can call tools: run "ollama pull qwen3", or %s`, ErrNoModel, otherWays)
	}
	return Choice{}, fmt.Errorf(`%w, and Ollama is not answering: %s, or start Ollama and run "ollama pull qwen3"`, ErrNoModel, otherWays)
}

func (s Set) defaultForKey(ownAddress bool) (Choice, bool) {
	for _, p := range s {
		if p.DefaultModel != "" && p.hasKey() && p.HasOwnAddress() == ownAddress {
			return Choice{Model: p.Name + "/" + p.DefaultModel, Reason: fmt.Sprintf("%s is set", p.server.KeySetting)}, true
		}
	}
	return Choice{}, false
}

// InUse reports whether the user has set the provider up. Ollama always counts,
// because its port is its own. The other local servers count only once their address
// is set, because their usual ports often belong to unrelated programs.
func (p *Provider) InUse() bool {
	if p.API == registry.Ollama || p.Settings.BaseURL != "" || strings.TrimSpace(p.access.Vars[p.URLVariable]) != "" {
		return true
	}
	return !p.Local && (p.hasKey() || p.Settings.KeyFrom != "")
}

// toolModel returns the first of a server's models that can call tools, or "" if
// none can. Ollama lists its newest model first.
func (p *Provider) toolModel(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, discoveryTimeout)
	defer cancel()
	names, err := p.servedModels(ctx)
	if err != nil {
		return "", err
	}
	for _, name := range names {
		if can, err := p.Capabilities(ctx, name); err == nil && can.Tools {
			return name, nil
		}
	}
	return "", nil
}
