// Package providers names the model providers that ship with Belay and
// configures them from the environment.
package providers

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/ollama/ollama/envconfig"

	"github.com/belay/belay/model"
	"github.com/belay/belay/model/anthropic"
	"github.com/belay/belay/model/ollama"
	"github.com/belay/belay/model/openai"
	"github.com/belay/belay/model/script"
)

// FromEnv returns the providers by name. It does no I/O and cannot fail: a
// provider reports a missing key or a bad address when it is used.
func FromEnv() map[string]model.Provider {
	openAI := openai.Options{BaseURL: os.Getenv("OPENAI_BASE_URL"), APIKey: os.Getenv("OPENAI_API_KEY")}
	return map[string]model.Provider{
		"anthropic": anthropic.New(anthropic.Options{BaseURL: os.Getenv("ANTHROPIC_BASE_URL"), APIKey: os.Getenv("ANTHROPIC_API_KEY")}),
		"openai":    openai.New(openAI),
		"responses": openai.NewResponses(openAI),
		"ollama":    ollamaFromEnv(),
		"script":    script.New(script.Options{}),
	}
}

// ollamaFromEnv reads OLLAMA_HOST as Ollama's own command does.
func ollamaFromEnv() *ollama.Provider {
	return ollama.New(ollama.Options{BaseURL: envconfig.ConnectableHost().String()})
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

// Anchor makes the path in script/FILE absolute, taking a relative one from the
// absolute folder dir. It returns any other name as it is.
func Anchor(name, dir string) string {
	if provider, path, _ := Split(name); provider == "script" && !filepath.IsAbs(path) {
		return "script/" + filepath.Join(dir, path)
	}
	return name
}
