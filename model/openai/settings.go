package openai

import (
	"encoding/json"
	"net/http"

	"github.com/belay/belay/internal/providers/transport"
	"github.com/belay/belay/model"
)

// These are the features that a server may refuse. See [transport.Endpoint.Negotiate].
var (
	chatAPI      = transport.Feature{Name: "Chat Completions", Phrases: []string{"v1/responses", "responses api", "not a chat model"}}
	responsesAPI = transport.Feature{Name: "Responses", Status: http.StatusNotFound}

	limitField    = transport.Feature{Name: "limit field", Phrases: []string{"max_completion_tokens"}}
	streamOptions = transport.Feature{Name: "stream options", Phrases: []string{"stream_options", "include_usage"}}
	cacheKeyField = transport.Feature{Name: "cache key", Phrases: []string{"prompt_cache_key"}}
	cacheControl  = transport.Feature{Name: "cache control", Phrases: []string{"cache_control"}}
	toolChoice    = transport.Feature{Name: "tool choice", Phrases: []string{"tool_choice"}}
	strictSchema  = transport.Feature{Name: "strict schema", Phrases: transport.StructuredOutput.Phrases}
	userAfterTool = transport.Feature{Name: "user after tool", Phrases: []string{"after role 'tool'", "roles must alternate"}}

	earlierReasoning = transport.Feature{Name: "earlier reasoning", Phrases: []string{
		"reasoning_content' is unsupported", "'reasoning' is unsupported", `name "reasoning`, "reasoning_content]", "reasoning]",
	}}
	encryptedReasoning = transport.Feature{Name: "encrypted reasoning", Phrases: []string{"encrypted content is not supported", "'include'"}}
)

// attempt is one try at sending a request. Its methods choose the settings that
// the two APIs share.
type attempt struct {
	req      model.Request
	quirks   quirks
	features *transport.Features
	// effort is the model's level that is nearest to the request's.
	effort string
}

func (a attempt) temperature() *float64 {
	return a.features.Temperature(acceptsTemperature(a.req.Model, a.effort))
}

func (a attempt) functions() []function {
	var functions []function
	for _, tool := range a.features.Tools(a.req.Tools, a.quirks.simpleSchemas) {
		functions = append(functions, function{tool.Name, tool.Description, tool.Schema})
	}
	return functions
}

type function struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	Parameters  json.RawMessage `json:"parameters"`
}

// toolChoice forbids calls in a run's last reply, but only where that does not
// cost the prompt cache. Elsewhere the prompt alone asks for an answer.
func (a attempt) toolChoice() string {
	if a.req.Purpose == model.ForFinishing && len(a.req.Tools) > 0 && a.quirks.toolChoiceKeepsCache && a.features.Use(toolChoice) {
		return "none"
	}
	return ""
}

func (a attempt) cacheKey(accepted bool) string {
	if accepted && a.req.CacheKey != "" && a.features.Use(cacheKeyField) {
		return a.req.CacheKey
	}
	return ""
}

type outputSchema struct {
	Name   string          `json:"name"`
	Schema json.RawMessage `json:"schema"`
	Strict bool            `json:"strict"`
}

// outputSchema returns the schema for the server to enforce, or nil. A schema
// that strict mode would refuse is sent without that mode.
func (a attempt) outputSchema() *outputSchema {
	schema := a.req.OutputSchema
	blocksTools := len(a.req.Tools) > 0 && !a.quirks.schemaWithTools
	if !transport.DescribesObject(schema) || a.quirks.noSchema || blocksTools {
		return nil
	}
	strict := transport.FitsStrictMode(schema) && a.features.Use(strictSchema, string(schema))
	if !strict && !a.features.Use(transport.StructuredOutput, string(schema)) {
		return nil
	}
	return &outputSchema{Name: "answer", Schema: schema, Strict: strict}
}

// reasoning is the object in which Responses and OpenRouter take the effort.
type reasoning struct {
	Effort string `json:"effort"`
}
