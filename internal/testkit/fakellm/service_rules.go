package fakellm

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
)

var (
	openAIReasoningModel = regexp.MustCompile(`^(gpt-[5-9]|o\d)`)
	openAIFlagshipModel  = regexp.MustCompile(`^(gpt-5\.6|gpt-6)`)
	mistralCallID        = regexp.MustCompile(`^[a-zA-Z0-9]{9}$`)
)

func checkOpenAI(r serviceRequest) *refusal {
	fields := commonFields + "max_completion_tokens stream_options prompt_cache_key"
	if r.api == Responses {
		fields = "model instructions input tools tool_choice stream store include temperature reasoning text max_output_tokens prompt_cache_key"
	}
	if field := unknownField(r.fields, fields); field != "" {
		return refuse("Unknown parameter: '%s'.", field)
	}
	reasons := openAIReasoningModel.MatchString(r.Model)
	switch {
	case r.api == OpenAI && r.has("tools") && openAIFlagshipModel.MatchString(r.Model):
		return refuse("Function tools with reasoning_effort are not supported for %s in /v1/chat/completions. Use /v1/responses.", r.Model)
	case reasons && r.has("max_tokens"):
		return refuse("Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.")
	case reasons && r.Temperature != nil && r.effort() != "none":
		return refuse("Unsupported parameter: 'temperature' is not supported with this model.")
	case !reasons && r.effort() != "":
		return refuse("Unsupported parameter: 'reasoning.effort' is not supported with this model.")
	case !reasons && r.has("include"):
		return refuse("Encrypted content is not supported with this model.")
	case r.has("tool_choice") && !r.has("tools"):
		return refuse("'tool_choice' is only allowed when 'tools' are specified.")
	}
	for _, schema := range r.toolSchemas() {
		if schema["type"] != "object" || schema["properties"] == nil || schema["anyOf"] != nil || schema["oneOf"] != nil {
			return refuse("Invalid schema for function: it must be an object with properties, and have no anyOf or oneOf at the top level.")
		}
	}
	format := r.format()
	if format.Schema != nil && format.Schema["type"] != "object" {
		return refuse("Invalid schema for response_format: schema must be a JSON Schema of 'type: \"object\"'.")
	}
	if fault := findInSchema(format.Schema, strictModeFault); format.Strict && fault != "" {
		return refuse("Invalid schema for response_format: %s", fault)
	}
	return nil
}

func strictModeFault(node object) string {
	properties, _ := node["properties"].(object)
	required, _ := node["required"].([]any)
	switch {
	case node["type"] == "object" && node["additionalProperties"] != false:
		return "'additionalProperties' is required to be supplied and to be false."
	case len(required) != len(properties):
		return "'required' is required to include every key in properties."
	case node["oneOf"] != nil:
		return "'oneOf' is not permitted."
	}
	return ""
}

func checkGemini(r serviceRequest) *refusal {
	invalid := func(message string) *refusal {
		return &refusal{http.StatusBadRequest, []object{{"error": object{"code": 400, "status": "INVALID_ARGUMENT", "message": message}}}}
	}
	if field := unknownField(r.fields, commonFields+"max_completion_tokens stream_options"); field != "" {
		return invalid(fmt.Sprintf("Invalid JSON payload received. Unknown name %q: Cannot find field.", field))
	}
	for _, schema := range r.toolSchemas() {
		if fault := findInSchema(schema, geminiSchemaFault); fault != "" {
			return invalid("Invalid JSON payload received at 'tools[0].function_declarations[0].parameters': " + fault)
		}
	}
	switch {
	case r.has("response_format") && r.has("tools"):
		return invalid("Function calling with a response mime type: 'application/json' is unsupported")
	case r.Effort == "xhigh" || r.Effort == "max":
		return invalid("Invalid reasoning_effort: " + r.Effort)
	}
	return nil
}

func geminiSchemaFault(node object) string {
	keywords := "type format title description nullable enum items minItems maxItems properties required minimum maximum pattern anyOf default"
	if keyword := unknownField(node, keywords); keyword != "" {
		return fmt.Sprintf("Unknown name %q: Cannot find field.", keyword)
	}
	_, typeIsList := node["type"].([]any)
	switch {
	case typeIsList:
		return "Proto field is not repeating, cannot start list."
	case node["type"] == "array" && node["items"] == nil:
		return "items: missing field."
	case node["enum"] != nil && node["type"] != "string":
		return "enum: only allowed for STRING type."
	}
	return ""
}

// checkOpenRouter has few rules, because OpenRouter drops what a model does not take.
func checkOpenRouter(r serviceRequest) *refusal {
	if r.Effort != "" && r.Reasoning.Effort != "" {
		return refuse(`Only one of "reasoning" and "reasoning_effort" may be provided`)
	}
	return nil
}

func checkMistral(r serviceRequest) *refusal {
	forbidden := func(location ...any) *refusal {
		detail := []object{{"type": "extra_forbidden", "loc": location, "msg": "Extra inputs are not permitted"}}
		return &refusal{http.StatusUnprocessableEntity, object{"object": "error", "message": object{"detail": detail}}}
	}
	if field := unknownField(r.fields, commonFields+"prompt_cache_key"); field != "" {
		return forbidden("body", field)
	}
	for i, m := range r.Messages {
		if field := unknownField(m, commonMessageFields); field != "" {
			return forbidden("body", "messages", i, m["role"], field)
		}
		if id, isResult := m["tool_call_id"].(string); isResult && !mistralCallID.MatchString(id) {
			return refuse("Tool call id was %s but must be a-z, A-Z, 0-9, with a length of 9.", id)
		}
	}
	switch {
	case r.hasUserAfterTool():
		return refuse("Unexpected role 'user' after role 'tool'")
	case r.has("response_format") && r.has("tools"):
		return refuse("Cannot use json response type with tools")
	case !slices.Contains([]string{"", "none", "high"}, r.Effort):
		return refuse("reasoning_effort %s is not supported for this model", r.Effort)
	}
	return nil
}

func checkDeepSeek(r serviceRequest) *refusal {
	switch {
	case r.has("response_format"):
		return refuse("This response_format type is unavailable now")
	case r.Effort == "none" || r.Effort == "minimal":
		return refuse("Failed to deserialize the JSON body: reasoning_effort: unknown variant `%s`", r.Effort)
	}
	return nil
}

func checkGroq(r serviceRequest) *refusal {
	if field := unknownField(r.fields, commonFields+"max_completion_tokens stream_options"); field != "" {
		return refuse("property '%s' is unsupported", field)
	}
	for i, m := range r.Messages {
		if field := unknownField(m, commonMessageFields+"reasoning"); field != "" {
			return refuse("'messages.%d' : property '%s' is unsupported", i, field)
		}
	}
	switch {
	case r.has("response_format"):
		return refuse("response_format json_schema cannot be combined with streaming or tool calling")
	case !slices.Contains([]string{"", "low", "medium", "high"}, r.Effort):
		return refuse("`reasoning_effort` must be one of `low`, `medium`, or `high`")
	}
	return nil
}

func checkXAI(r serviceRequest) *refusal {
	if r.Effort != "" && strings.HasSuffix(r.Model, "non-reasoning") {
		return &refusal{http.StatusBadRequest, object{
			"code": "invalid-argument", "error": fmt.Sprintf("Model %s does not support parameter reasoningEffort.", r.Model),
		}}
	}
	return nil
}

// checkLocalServer holds the rules of llama.cpp, which LM Studio is built on.
func checkLocalServer(r serviceRequest) *refusal {
	switch {
	case r.has("response_format") && r.has("tools"):
		// Some versions accept the request, but the model can then call no tool.
		return refuse("Cannot combine structured output constraints with tools")
	case strings.Contains(r.Model, "stral") && r.hasUserAfterTool():
		message := "Jinja Exception: After the optional system message, conversation roles must alternate user and assistant roles"
		return &refusal{http.StatusInternalServerError, object{"error": object{"code": 500, "type": "server_error", "message": message}}}
	}
	return nil
}

func checkLMStudio(r serviceRequest) *refusal {
	for _, schema := range r.toolSchemas() {
		if schema["type"] != "object" || schema["properties"] == nil {
			return &refusal{http.StatusBadRequest, object{"error": "invalid_type at function.parameters.properties: Required"}}
		}
	}
	return checkLocalServer(r)
}
