package fakellm

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
)

// Service selects the rules of one service that offers OpenAI's API. Each rule
// comes from the service's documentation or from its users' bug reports.
type Service string

// Services returns the services that a [Server] can act as.
func Services() []Service { return slices.Sorted(maps.Keys(profiles)) }

// A profile describes how a service differs from the plain fake.
type profile struct {
	// check returns the service's refusal of a request, or nil.
	check func(serviceRequest) *refusal
	// hasResponses is set if the service offers the Responses API.
	hasResponses bool
	// reasoningField is the field that streams reasoning, if not reasoning_content.
	reasoningField string
	// cachedField is the usage field for cached tokens, if the service has its own.
	cachedField string
	// ignoresNewLimit is set if max_completion_tokens has no effect.
	ignoresNewLimit bool
	// alwaysReportsUsage is set if usage is sent without stream_options.
	alwaysReportsUsage bool
}

var profiles = map[Service]profile{
	"openai":     {check: checkOpenAI, hasResponses: true},
	"azure":      {check: checkOpenAI, hasResponses: true},
	"gemini":     {check: checkGemini},
	"openrouter": {check: checkOpenRouter, reasoningField: "reasoning"},
	"mistral":    {check: checkMistral, alwaysReportsUsage: true},
	"deepseek":   {check: checkDeepSeek, cachedField: "prompt_cache_hit_tokens", ignoresNewLimit: true},
	"groq":       {check: checkGroq, reasoningField: "reasoning"},
	"xai":        {check: checkXAI},
	"llamacpp":   {check: checkLocalServer},
	"lmstudio":   {check: checkLMStudio, reasoningField: "reasoning", ignoresNewLimit: true},
}

// A refusal is an error response in the service's own form.
type refusal struct {
	status int
	body   any
}

func (r *refusal) Error() string { return fmt.Sprint(r.body) }

func refuse(format string, args ...any) *refusal {
	return &refusal{http.StatusBadRequest, openAIErrors{}.failure(http.StatusBadRequest, "", fmt.Sprintf(format, args...))}
}

// serviceRequest holds the parts of a request, in either of OpenAI's APIs, that
// the services have rules about.
type serviceRequest struct {
	api    API
	fields object

	Model       string
	Messages    []object
	Temperature *float64
	Effort      string `json:"reasoning_effort"`
	Reasoning   struct{ Effort string }
	Tools       []struct {
		Parameters object
		Function   struct{ Parameters object }
	}
	ResponseFormat struct {
		JSONSchema outputFormat `json:"json_schema"`
	} `json:"response_format"`
	Text struct{ Format outputFormat }
}

type outputFormat struct {
	Schema object
	Strict bool
}

// admit returns the service's refusal of a request, or nil.
func (p profile) admit(req *Request) error {
	r := serviceRequest{api: req.API}
	if err := json.Unmarshal(req.Body, &r); err != nil {
		return err
	}
	if err := json.Unmarshal(req.Body, &r.fields); err != nil {
		return err
	}
	if req.API == Responses && !p.hasResponses {
		return &refusal{http.StatusNotFound, object{"error": "Not Found"}}
	}
	if refused := p.check(r); refused != nil {
		return refused
	}
	return nil
}

func (r serviceRequest) has(field string) bool { return r.fields[field] != nil }

func (r serviceRequest) effort() string { return cmp.Or(r.Effort, r.Reasoning.Effort) }

func (r serviceRequest) format() outputFormat {
	if r.api == Responses {
		return r.Text.Format
	}
	return r.ResponseFormat.JSONSchema
}

func (r serviceRequest) toolSchemas() []object {
	var schemas []object
	for _, tool := range r.Tools {
		if r.api == Responses {
			schemas = append(schemas, tool.Parameters)
		} else {
			schemas = append(schemas, tool.Function.Parameters)
		}
	}
	return schemas
}

func (r serviceRequest) hasUserAfterTool() bool {
	for i := 1; i < len(r.Messages); i++ {
		if r.Messages[i-1]["role"] == "tool" && r.Messages[i]["role"] == "user" {
			return true
		}
	}
	return false
}

// Every service accepts these fields in a request and in a message.
const (
	commonFields        = "model messages tools tool_choice stream temperature reasoning_effort response_format max_tokens "
	commonMessageFields = "role content tool_calls tool_call_id "
)

// unknownField returns a field of o that is not among the space-separated names.
func unknownField(o object, names string) string {
	for field := range o {
		if !slices.Contains(strings.Fields(names), field) {
			return field
		}
	}
	return ""
}

// findInSchema returns the first fault that check finds in a schema or within it.
func findInSchema(schema any, check func(object) string) string {
	node, ok := schema.(object)
	if !ok {
		return ""
	}
	children, _ := node["anyOf"].([]any)
	children = append(children, node["items"])
	for _, keyword := range []string{"properties", "$defs"} {
		members, _ := node[keyword].(object)
		for _, member := range members {
			children = append(children, member)
		}
	}
	fault := check(node)
	for _, child := range children {
		fault = cmp.Or(fault, findInSchema(child, check))
	}
	return fault
}
