package openai

import (
	"net/url"
	"regexp"
	"strings"
)

// Dialect names one service's variant of OpenAI's API: the fields that the
// service refuses, and the extra ones that it needs.
type Dialect string

// The dialects that this package knows.
const (
	OpenAI     Dialect = "openai"
	Azure      Dialect = "azure"
	Gemini     Dialect = "gemini"
	OpenRouter Dialect = "openrouter"
	Mistral    Dialect = "mistral"
	DeepSeek   Dialect = "deepseek"
	Groq       Dialect = "groq"
	XAI        Dialect = "xai"
	LlamaCpp   Dialect = "llamacpp"
	LMStudio   Dialect = "lmstudio"
)

// dialectOfDomain recognises a service that is reached through a general setting,
// such as OPENAI_BASE_URL.
var dialectOfDomain = map[string]Dialect{
	"api.openai.com":                    OpenAI,
	"openai.azure.com":                  Azure,
	"generativelanguage.googleapis.com": Gemini,
	"openrouter.ai":                     OpenRouter,
	"mistral.ai":                        Mistral,
	"api.deepseek.com":                  DeepSeek,
	"api.groq.com":                      Groq,
	"api.x.ai":                          XAI,
}

// dialectAt returns the dialect of the service at an address, or "" if the
// service is unknown.
func dialectAt(address string) Dialect {
	u, err := url.Parse(address)
	if err != nil {
		return ""
	}
	for domain, dialect := range dialectOfDomain {
		if strings.HasSuffix("."+strings.ToLower(u.Hostname()), "."+domain) {
			return dialect
		}
	}
	return ""
}

// quirks says how to write a request for one model on one service. The zero value
// suits most compatible servers. A server that refuses part of such a request is
// asked again without that part, so the quirks mainly supply what a server would
// never ask for, such as cache hints.
type quirks struct {
	// newLimitField selects max_completion_tokens. The default is max_tokens,
	// because several servers silently ignore the newer name.
	newLimitField bool
	// noStreamOptions is for a server that reports usage without being asked, and
	// refuses to be asked.
	noStreamOptions bool
	// noUserAfterTool is for a model that needs an assistant message between a
	// tool message and a user message.
	noUserAfterTool bool
	// simpleSchemas restricts tool schemas to [transport.SimpleSchema].
	simpleSchemas bool
	// needsReasoning and needsSignatures are for servers that refuse an earlier
	// message without reasoning_content, or a call without a thought signature,
	// even if another model wrote it.
	needsReasoning, needsSignatures bool

	// nestedEffort sends the effort as reasoning.effort.
	nestedEffort bool
	// thinkingSwitch sends the effort "none" as thinking.type "disabled".
	thinkingSwitch bool
	// onlyHighEffort is for a service whose only levels are "none" and "high".
	onlyHighEffort bool

	// cacheKeyField sends the cache key as prompt_cache_key, and cacheKeyHeader
	// names a header to send it in.
	cacheKeyField  bool
	cacheKeyHeader string
	// cacheControl asks for Anthropic's prompt caching, which is off by default.
	cacheControl bool
	// toolChoiceKeepsCache says that tool_choice "none" does not change the prompt.
	toolChoiceKeepsCache bool

	// schemaWithTools says that a model can still call tools under an output
	// schema. Most servers enforce the schema from the first token, so it cannot.
	schemaWithTools bool
	// noSchema is for a server that cannot enforce a schema on a streamed reply.
	noSchema bool
}

var openAIQuirks = quirks{newLimitField: true, cacheKeyField: true, toolChoiceKeepsCache: true, schemaWithTools: true}

var quirksOfDialect = map[Dialect]quirks{
	OpenAI:     openAIQuirks,
	Azure:      openAIQuirks,
	Gemini:     {simpleSchemas: true, needsSignatures: true},
	OpenRouter: {nestedEffort: true, cacheKeyHeader: "X-Session-Id"},
	Mistral:    {noStreamOptions: true, noUserAfterTool: true, onlyHighEffort: true, cacheKeyField: true},
	DeepSeek:   {needsReasoning: true, thinkingSwitch: true, noSchema: true},
	Groq:       {newLimitField: true, noSchema: true},
	XAI:        {newLimitField: true, cacheKeyHeader: "X-Grok-Conv-Id", schemaWithTools: true},
	LlamaCpp:   {},
	LMStudio:   {},
}

// These patterns match the names of model families, in lower case.
var (
	openAIModel    = regexp.MustCompile(`^(gpt-\d|o\d|codex-)`)
	reasoningModel = regexp.MustCompile(`^(gpt-[5-9]|o[3-9])`)
	// OpenAI serves these models, or their tool calls, only through Responses.
	responsesOnlyModel = regexp.MustCompile(`^(gpt-5\.([6-9]|\d\d)|gpt-[6-9]|codex-|(gpt-|o)\d.*-(codex|pro|deep-research)\b)`)
	mistralModel       = regexp.MustCompile(`(mi|mini|magi|dev|code)stral|[mp]ixtral`)
)

// quirksFor combines the quirks of a service with those that a model has
// wherever it is served.
func quirksFor(dialect Dialect, name string) quirks {
	name = strings.ToLower(name)
	q, known := quirksOfDialect[dialect]
	if !known {
		q = guessQuirks(name)
	}
	q.noUserAfterTool = q.noUserAfterTool || mistralModel.MatchString(name)
	q.simpleSchemas = q.simpleSchemas || strings.Contains(name, "gemini")
	q.cacheControl = strings.Contains(name, "anthropic/")
	if dialect == OpenRouter {
		q.schemaWithTools = openAIModel.MatchString(strings.TrimPrefix(name, "openai/"))
	}
	return q
}

// guessQuirks is for an unknown server. A model whose weights are not public must
// be behind a proxy for its maker's service. Other models may run anywhere.
func guessQuirks(name string) quirks {
	switch {
	case openAIModel.MatchString(name):
		return openAIQuirks
	case strings.HasPrefix(name, "gemini-"):
		return quirksOfDialect[Gemini]
	case strings.HasPrefix(name, "grok-"):
		return quirksOfDialect[XAI]
	}
	return quirks{needsReasoning: strings.HasPrefix(name, "deepseek-")}
}

// prefersResponses reports whether a model should be tried on the Responses API
// first. At OpenAI that is true of every reasoning model, because only Responses
// keeps its reasoning between tool calls. Other servers may lack that API.
func prefersResponses(dialect Dialect, name string) bool {
	name = strings.ToLower(name)
	return responsesOnlyModel.MatchString(name) || (dialect == OpenAI || dialect == Azure) && reasoningModel.MatchString(name)
}

// acceptsTemperature is false for OpenAI's models while they reason.
func acceptsTemperature(name, effort string) bool {
	return effort == "none" || !reasoningModel.MatchString(strings.ToLower(name)) || strings.Contains(name, "-chat")
}
