package openai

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
