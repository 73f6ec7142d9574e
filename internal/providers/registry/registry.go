// Package registry holds the table of model providers, and merges the user's
// endpoints into it.
//
// Everything that needs to know about providers reads this table: the worker, the
// command line, the local host and the filter that keeps keys from commands. To
// add a provider that speaks an existing API, add a row to [Builtin].
//
// The package imports no provider's SDK. Package providers turns rows into adapters.
package registry

import (
	"maps"
	"slices"

	"github.com/belay/belay/model/endpoint"
)

// API says which adapter serves a provider.
type API string

// The adapters.
const (
	Chat      API = "chat"      // OpenAI's Chat Completions
	Responses API = "responses" // OpenAI's Responses
	OpenAI    API = "openai"    // whichever of those two each model needs
	Anthropic API = "anthropic"
	Ollama    API = "ollama"
	Script    API = "script" // replies from a file, with no server
)

// Row describes one provider.
type Row struct {
	// Name is what the provider's models start with.
	Name string
	// Title is what messages call the provider.
	Title string
	// telemetryName is the provider's name in OpenTelemetry's conventions, if that is not Name.
	telemetryName string
	API           API
	// Dialect selects the provider's quirks in the OpenAI adapter. If it is empty,
	// the adapter infers them.
	Dialect string
	// Catalogue is the provider's list in package catalogue, if it has one.
	Catalogue string
	// Local is true of a server that users run themselves. Such a server needs no
	// key, charges nothing, and is asked which models it has.
	Local bool

	// URL is the address to use if URLVariable is not set.
	URL                      string
	URLVariable, KeyVariable string
	// OtherVariables is a pattern for the vendor's other variables. Belay does not
	// read them, but they may hold credentials.
	OtherVariables string

	// DefaultModel is the model to use if the user has this provider's key and
	// names no model. It must be in the catalogue, so that it has a price.
	DefaultModel string

	// Settings is the user's endpoint of this name, if there is one.
	Settings endpoint.Config
}

// Builtin returns the providers that ship with Belay. When several have a key,
// the first of them supplies the default model.
func Builtin() []Row {
	return []Row{
		{
			Name: "anthropic", Title: "Anthropic", API: Anthropic, Catalogue: "anthropic", DefaultModel: "claude-sonnet-5",
			URL: "https://api.anthropic.com", URLVariable: "ANTHROPIC_BASE_URL", KeyVariable: "ANTHROPIC_API_KEY", OtherVariables: "ANTHROPIC_*",
		},
		{
			Name: "openai", Title: "OpenAI", API: OpenAI, Catalogue: "openai", DefaultModel: "gpt-5.6-terra",
			URL: "https://api.openai.com/v1", URLVariable: "OPENAI_BASE_URL", KeyVariable: "OPENAI_API_KEY", OtherVariables: "OPENAI_*",
		},
		{
			Name: "responses", Title: "OpenAI", telemetryName: "openai", API: Responses, Catalogue: "openai",
			URL: "https://api.openai.com/v1", URLVariable: "OPENAI_BASE_URL", KeyVariable: "OPENAI_API_KEY", OtherVariables: "OPENAI_*",
		},
		{
			Name: "gemini", Title: "Gemini", telemetryName: "gcp.gemini", API: Chat, Dialect: "gemini", Catalogue: "gemini", DefaultModel: "gemini-3.7-flash",
			URL: "https://generativelanguage.googleapis.com/v1beta/openai", URLVariable: "GEMINI_BASE_URL", KeyVariable: "GEMINI_API_KEY",
		},
		{
			Name: "openrouter", Title: "OpenRouter", API: Chat, Dialect: "openrouter", Catalogue: "openrouter", DefaultModel: "anthropic/claude-sonnet-5",
			URL: "https://openrouter.ai/api/v1", URLVariable: "OPENROUTER_BASE_URL", KeyVariable: "OPENROUTER_API_KEY",
		},
		{
			Name: "xai", Title: "xAI", telemetryName: "x_ai", API: Chat, Dialect: "xai", Catalogue: "xai", DefaultModel: "grok-4.5",
			URL: "https://api.x.ai/v1", URLVariable: "XAI_BASE_URL", KeyVariable: "XAI_API_KEY",
		},
		{
			Name: "deepseek", Title: "DeepSeek", API: Chat, Dialect: "deepseek", Catalogue: "deepseek", DefaultModel: "deepseek-v4-pro",
			URL: "https://api.deepseek.com/v1", URLVariable: "DEEPSEEK_BASE_URL", KeyVariable: "DEEPSEEK_API_KEY",
		},
		{
			Name: "mistral", Title: "Mistral", telemetryName: "mistral_ai", API: Chat, Dialect: "mistral", Catalogue: "mistral", DefaultModel: "mistral-medium-latest",
			URL: "https://api.mistral.ai/v1", URLVariable: "MISTRAL_BASE_URL", KeyVariable: "MISTRAL_API_KEY",
		},
		{
			Name: "groq", Title: "Groq", API: Chat, Dialect: "groq", Catalogue: "groq", DefaultModel: "openai/gpt-oss-120b",
			URL: "https://api.groq.com/openai/v1", URLVariable: "GROQ_BASE_URL", KeyVariable: "GROQ_API_KEY",
		},
		{
			// Each Azure customer has an address of their own, and names their own deployments.
			Name: "azure", Title: "Azure OpenAI", telemetryName: "azure.ai.openai", API: OpenAI, Dialect: "azure", Catalogue: "openai",
			URLVariable: "AZURE_OPENAI_ENDPOINT", KeyVariable: "AZURE_OPENAI_API_KEY", OtherVariables: "AZURE_OPENAI_AD_TOKEN",
		},
		{
			Name: "ollama", Title: "Ollama", API: Ollama, Local: true,
			URL: "http://127.0.0.1:11434", URLVariable: "OLLAMA_HOST", OtherVariables: "OLLAMA_API_KEY",
		},
		{
			Name: "llamacpp", Title: "llama.cpp", API: Chat, Dialect: "llamacpp", Local: true,
			URL: "http://127.0.0.1:8080/v1", URLVariable: "LLAMACPP_BASE_URL", KeyVariable: "LLAMA_API_KEY",
		},
		{
			Name: "lmstudio", Title: "LM Studio", API: Chat, Dialect: "lmstudio", Local: true,
			URL: "http://127.0.0.1:1234/v1", URLVariable: "LMSTUDIO_BASE_URL", KeyVariable: "LMSTUDIO_API_KEY",
		},
		{Name: "script", API: Script},
	}
}

// TelemetryName returns the name that OpenTelemetry's conventions give a provider. One that they
// do not know keeps its own.
func TelemetryName(provider string) string {
	for _, row := range Builtin() {
		if row.Name == provider && row.telemetryName != "" {
			return row.telemetryName
		}
	}
	return provider
}

// Names returns the names of the rows, in order.
func Names(rows []Row) []string {
	names := make([]string, len(rows))
	for i, row := range rows {
		names[i] = row.Name
	}
	return names
}

// CredentialVariables returns the variables that hold the provider's key and the
// values of its extra headers.
func (r Row) CredentialVariables() []string {
	return withoutEmpty(append(slices.Sorted(maps.Values(r.Settings.HeadersFrom)), r.KeyVariable))
}

// SecretVariables returns the variables of the rows that a run's commands must
// never get, as patterns for [path.Match].
func SecretVariables(rows []Row) []string {
	var patterns []string
	for _, row := range rows {
		patterns = append(patterns, row.CredentialVariables()...)
		patterns = append(patterns, row.OtherVariables)
	}
	return withoutEmpty(patterns)
}

func withoutEmpty(names []string) []string {
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}
