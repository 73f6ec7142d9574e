// Package providers names the model providers that ship with Belay and
// configures them from the environment.
package providers

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/belay/belay/model"
	"github.com/belay/belay/model/script"
)

// FromEnv returns the providers by name. It does no I/O and cannot fail.
func FromEnv() map[string]model.Provider {
	return map[string]model.Provider{"script": script.New(script.Options{})}
}

// Split takes PROVIDER/NAME apart and puts the provider in lower case. It does
// not check that the provider exists, since a program can add its own.
func Split(name string) (provider, model string, err error) {
	provider, model, _ = strings.Cut(strings.TrimSpace(name), "/")
	if provider == "" || model == "" {
		return "", "", fmt.Errorf("model %q is not of the form PROVIDER/NAME: use ollama/NAME, openai/NAME, responses/NAME, anthropic/NAME or script/FILE", name)
	}
	return strings.ToLower(provider), model, nil
}

// Default says how to name a model.
func Default(context.Context) (string, error) {
	return "", errors.New("no model is set: pass --model PROVIDER/NAME or set BELAY_MODEL")
}
