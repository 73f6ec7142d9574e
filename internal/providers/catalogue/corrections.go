package catalogue

import (
	"strings"

	"github.com/belay/belay/budgets"
)

// additions are models in common use that Catwalk lacks, and that would be
// described wrongly by a relative. Remove an entry when Catwalk gains it.
var additions = map[Vendor][]Model{
	OpenAI: {
		{Name: "gpt-3.5-turbo", ContextWindow: 16_385, MaxOutputTokens: 4096},
		{Name: "gpt-4-turbo", ContextWindow: 128_000, MaxOutputTokens: 4096, Images: true},
		{Name: "gpt-4o-2024-05-13", ContextWindow: 128_000, MaxOutputTokens: 4096, Images: true},
		{Name: "gpt-5-chat-latest", ContextWindow: 128_000, MaxOutputTokens: 16_384, Images: true},
	},
	Groq: {
		{
			Name: "openai/gpt-oss-120b", ContextWindow: 131_072, MaxOutputTokens: 65_536, Thinking: true, Efforts: levels("low medium high"),
			Price: &budgets.Price{Input: dollars(0.15), Output: dollars(0.60), CacheRead: new(dollars(0.075))},
		},
		{
			Name: "openai/gpt-oss-20b", ContextWindow: 131_072, MaxOutputTokens: 65_536, Thinking: true, Efforts: levels("low medium high"),
			Price: &budgets.Price{Input: dollars(0.075), Output: dollars(0.30), CacheRead: new(dollars(0.0375))},
		},
	},
}

// aliases maps a model's other names to the one in the data. A name that a vendor
// moves from model to model maps to the model that it stood for when the data was
// taken. Both sides are normalized.
var aliases = map[Vendor]map[string]string{
	Gemini: {"gemini-3-1-pro-preview": "gemini-3-1-pro-preview-customtools"},
	Mistral: {
		"codestral-latest":      "codestral-2508",
		"mistral-medium-latest": "mistral-medium-3-5",
		"mistral-small-latest":  "mistral-small-2603",
	},
}

// correct fixes the facts in which Catwalk differs from a vendor's own documents.
// Most of them concern the output limit, for which Catwalk records a cautious
// default and not the model's maximum.
func correct(vendor Vendor, m *Model) {
	switch vendor {
	case OpenAI:
		correctOpenAI(m)
	case Anthropic:
		if strings.HasSuffix(m.Name, "-4-6") {
			m.ContextWindow = 1_000_000
		}
	case Gemini:
		m.MaxOutputTokens = 65_536
		if len(m.Efforts) == 0 {
			m.Efforts = levels("low medium high")
		}
		if m.Name == "gemini-3.5-flash" {
			m.Price.CacheRead = new(dollars(0.15))
		}
	case Groq:
		// Catwalk has these two the wrong way round. Neither takes these effort levels.
		m.Thinking, m.Efforts, m.MaxOutputTokens = strings.HasPrefix(m.Name, "qwen/"), nil, 16_384
	case Mistral:
		if m.Thinking {
			m.Efforts = levels("none high")
		}
	case OpenRouter:
		// Catwalk records half of the limit that OpenRouter reports. A limit that is
		// the whole window says nothing.
		m.MaxOutputTokens *= 2
		if m.MaxOutputTokens >= m.ContextWindow {
			m.MaxOutputTokens = 0
		}
	case XAI:
		// Catwalk marks only the models whose effort can be set as thinking.
		m.Thinking = !strings.HasSuffix(m.Name, "-non-reasoning")
		m.ContextWindow = max(m.ContextWindow, grokWindows[m.Name])
	}
}

var grokWindows = map[string]int{
	"grok-4.20": 1_000_000, "grok-4.20-non-reasoning": 1_000_000, "grok-4.3": 1_000_000, "grok-4.6": 500_000, "grok-build-0.1": 256_000,
}

func correctOpenAI(m *Model) {
	switch {
	case strings.HasPrefix(m.Name, "gpt-4o"):
		m.MaxOutputTokens = 16_384
	case strings.HasPrefix(m.Name, "gpt-4.1"):
		m.MaxOutputTokens = 32_768
	case strings.HasPrefix(m.Name, "o"):
		m.MaxOutputTokens = 100_000
	}
	// GPT-5.1 replaced the level "minimal" with "none". The Codex models have neither.
	switch m.Name {
	case "gpt-5.1":
		m.Efforts = levels("none low medium high")
	case "gpt-5.2", "gpt-5.4", "gpt-5.4-mini", "gpt-5.4-nano", "gpt-5.5":
		m.Efforts = levels("none low medium high xhigh")
	case "gpt-5-codex", "gpt-5.1-codex":
		m.Efforts = levels("low medium high")
	case "gpt-5.1-codex-max", "gpt-5.2-codex", "gpt-5.3-codex":
		m.Efforts = levels("low medium high xhigh")
	}
}

func levels(names string) []string { return strings.Fields(names) }
