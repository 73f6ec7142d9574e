package providers

import (
	"context"
	"fmt"
	"time"

	"github.com/belay/belay/model/ollama"
)

const (
	discoveryTimeout = 10 * time.Second
	howToSet         = `pass --model or set BELAY_MODEL to ollama/NAME, openai/NAME, responses/NAME or anthropic/NAME`
)

// Default returns the newest model that can call tools in the Ollama at
// OLLAMA_HOST, as "ollama/NAME". Failing that, its error says how to set one.
func Default(ctx context.Context) (string, error) {
	return toolModel(ctx, ollamaFromEnv())
}

func toolModel(ctx context.Context, server *ollama.Provider) (string, error) {
	bounded, cancel := context.WithTimeout(ctx, discoveryTimeout)
	defer cancel()
	names, err := server.Models(bounded)
	for _, name := range names {
		if can, err := server.Capabilities(bounded, name); err == nil && can.Tools {
			return "ollama/" + name, nil
		}
	}
	switch {
	case ctx.Err() != nil:
		return "", ctx.Err()
	case err != nil:
		return "", fmt.Errorf(`no model is set and Ollama is not answering: %s, or start Ollama and run "ollama pull qwen3"`, howToSet)
	}
	return "", fmt.Errorf(`no model is set and none in Ollama can call tools: run "ollama pull qwen3", or %s`, howToSet)
}
