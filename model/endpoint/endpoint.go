// Package endpoint configures the servers that a worker gets its models from. It
// is the Go form of "providers" in the settings file.
//
// An endpoint has a name, which its models start with: the endpoint "work" serves
// the model "work/NAME". An endpoint that has the name of a built-in provider,
// such as "openai", changes that provider's settings.
package endpoint

import (
	"encoding/json"
	"errors"
	"strings"

	"github.com/belay/belay/budgets"
)

// Config is the settings of one endpoint. It holds no secrets: it names the
// variables or the command that supply them on the worker.
type Config struct {
	// API is the protocol that the server speaks: "openai" (Chat Completions),
	// "responses", "anthropic" or "ollama". It may also be the name of any other
	// built-in provider, such as "azure" or "llamacpp", for a second server of that
	// kind. Leave it empty to change a built-in provider.
	API string `json:"api,omitempty"`
	// BaseURL is the server's address. A new endpoint must have one. For a built-in
	// provider, it replaces the address variable.
	BaseURL string `json:"base_url,omitempty"`

	// KeyFrom names the environment variable that holds the API key. A new endpoint
	// that has neither KeyFrom nor KeyCommand sends no key.
	KeyFrom string `json:"key_from,omitempty"`
	// KeyCommand prints the API key, for keys that expire. The worker reuses a key
	// for five minutes, and runs the command sooner if the server refuses the key.
	KeyCommand Command `json:"key_command,omitempty"`
	// HeadersFrom maps the names of extra HTTP headers to the environment variables
	// that hold their values.
	HeadersFrom map[string]string `json:"headers_from,omitempty"`

	// Models overrides what Belay knows about models, by their names on the server.
	Models map[string]Model `json:"models,omitempty"`
}

// Model overrides the facts about one model. A field that is left at its zero
// value keeps what the server or Belay's catalogue says.
type Model struct {
	// ContextWindow is the number of tokens to use, input and output together.
	ContextWindow int `json:"context_window,omitempty"`
	// MaxOutputTokens is the longest reply that the model can give.
	MaxOutputTokens int `json:"max_output_tokens,omitempty"`
	// Tools, Images and Thinking say whether the model can call tools, can see
	// images, and reasons before it answers.
	Tools    *bool `json:"tools,omitempty"`
	Images   *bool `json:"images,omitempty"`
	Thinking *bool `json:"thinking,omitempty"`
	// Price applies unless the harness or the request has a price for the model.
	Price *budgets.Price `json:"price,omitempty"`
}

// Command is a program and its arguments. In a file it may also be one string,
// which is run by sh.
type Command []string

// UnmarshalJSON implements [json.Unmarshaler].
func (c *Command) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, (*[]string)(c)) == nil {
		return nil
	}
	var line string
	if json.Unmarshal(data, &line) != nil || strings.TrimSpace(line) == "" {
		return errors.New("expected a command line, or a list of strings that holds a program and its arguments")
	}
	*c = Command{"sh", "-c", line}
	return nil
}

// ModelInfo describes a model in a list, such as the one that "belay models" prints.
type ModelInfo struct {
	// Model is PROVIDER/NAME.
	Model string `json:"model"`
	// ContextWindow is the most tokens that the model takes. A run may use fewer by default.
	ContextWindow int `json:"context_window"`
	// MaxOutputTokens is the longest reply, or zero if that is unknown.
	MaxOutputTokens int  `json:"max_output_tokens,omitempty"`
	Tools           bool `json:"tools"`
	Images          bool `json:"images"`
	Thinking        bool `json:"thinking"`
	// Efforts lists the model's effort levels, if they are known.
	Efforts []string `json:"efforts,omitempty"`
	// Price is nil if it is unknown.
	Price *budgets.Price `json:"price,omitempty"`
	// Available says that the provider has the key and the address that it needs,
	// and, if it is a local server, that it answered. The key itself is not tested.
	Available bool `json:"available"`
}
