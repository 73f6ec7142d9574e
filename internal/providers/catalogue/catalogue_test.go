package catalogue

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEveryEntryIsPlausible(t *testing.T) {
	for vendor, list := range lists() {
		require.NotEmpty(t, list.models, vendor)
		for alias, m := range list.byName {
			assert.True(t, m.Listed, "%s/%s leads to no model", vendor, alias)
		}
		for i, m := range list.models {
			name := string(vendor) + "/" + m.Name
			assert.False(t, i > 0 && list.models[i-1].Name == m.Name, "%s is listed twice", name)
			found, _ := Find(vendor, m.Name)
			assert.Equal(t, m, found, name)
			assert.Greater(t, m.ContextWindow, m.MaxOutputTokens, name)
			assert.Subset(t, effortLevels, m.Efforts, name)
			assert.True(t, m.Thinking || len(m.Efforts) == 0, "%s has efforts but does not think", name)
			if m.Price == nil {
				continue
			}
			if m.Price.Input <= 0 || m.Price.Output <= 0 {
				assert.Contains(t, m.Name, ":free", "%s costs nothing", name)
			}
			if read := m.Price.CacheRead; read != nil {
				assert.True(t, *read > 0 && *read < m.Price.Input, "%s: a cache read costs %s", name, read)
			}
			if write := m.Price.CacheWrite; write != nil {
				assert.True(t, *write >= m.Price.Input && *write <= 2*m.Price.Input, "%s: a cache write costs %s", name, write)
			}
		}
	}
}

func TestCachePricesAreReadWhicheverFieldHoldsThem(t *testing.T) {
	for _, c := range []struct {
		vendor      Vendor
		name, price string
	}{
		{Anthropic, "claude-sonnet-4-6", `{"input":3,"output":15,"cache_read":0.3,"cache_write":3.75}`},
		{OpenAI, "gpt-5.6-sol", `{"input":5,"output":30,"cache_read":0.5,"cache_write":6.25}`},
		{OpenAI, "gpt-5.5", `{"input":5,"output":30,"cache_read":0.5}`},
		{OpenAI, "gpt-5.5-pro", `{"input":30,"output":180}`},
		{OpenAI, "gpt-4.1-mini", `{"input":0.4,"output":1.6,"cache_read":0.1}`},
		{DeepSeek, "deepseek-v4-flash", `{"input":0.14,"output":0.28,"cache_read":0.0028}`},
		{Gemini, "gemini-3.7-flash", `{"input":0.75,"output":3.75,"cache_read":0.075}`},
		{OpenRouter, "google/gemini-3.1-pro-preview", `{"input":2,"output":12,"cache_read":0.2}`},
	} {
		m, _ := Find(c.vendor, c.name)
		got, err := json.Marshal(m.Price)
		require.NoError(t, err)
		assert.JSONEq(t, c.price, string(got), c.name)
	}
}

func TestADatedOrSuffixedNameFindsItsModel(t *testing.T) {
	for _, c := range []struct {
		vendor     Vendor
		name, want string
	}{
		{OpenAI, "gpt-4.1-mini-2025-04-14", "gpt-4.1-mini"},
		{OpenAI, "GPT-4o", "gpt-4o"},
		{OpenAI, "gpt-4o-2024-08-06", "gpt-4o"},
		{Anthropic, "claude-haiku-4-5", "claude-haiku-4-5-20251001"},
		{Anthropic, "claude-opus-4.5@20251101", "claude-opus-4-5-20251101"},
		{AnyMaker, "claude-haiku-4-5", "claude-haiku-4-5-20251001"},
		{Gemini, "models/gemini-2.5-pro", "gemini-2.5-pro"},
		{Mistral, "mistral-medium-latest", "mistral-medium-3-5"},
		{Mistral, "mistral-large-latest", "mistral-large"},
		{OpenRouter, "openai/gpt-oss-20b:nitro", "openai/gpt-oss-20b"},
		{OpenRouter, "openai/gpt-oss-20b:free", "openai/gpt-oss-20b:free"},
	} {
		m, _ := Find(c.vendor, c.name)
		assert.Equal(t, c.want, m.Name)
		assert.NotNil(t, m.Price, c.name)
	}
}

func TestANewerModelTakesItsFamilysLimitsButNotItsPrice(t *testing.T) {
	for _, c := range []struct {
		vendor         Vendor
		name           string
		window, output int
	}{
		{OpenAI, "gpt-6-astra", 1_050_000, 128_000},
		{OpenAI, "gpt-6.1-sol-2026-12-01", 1_050_000, 128_000},
		{OpenAI, "gpt-5-pro", 400_000, 128_000},
		{OpenAI, "gpt-3.5-turbo-0125", 16_385, 4096},
		{OpenAI, "o5", 200_000, 100_000},
		{Anthropic, "claude-opus-5-5", 1_000_000, 128_000},
		{Gemini, "gemini-3.8-flash", 1_048_576, 65_536},
		{DeepSeek, "deepseek-v5", 1_000_000, 384_000},
		{XAI, "grok-4.7", 500_000, 0},
		{OpenRouter, "anthropic/claude-opus-5.5", 1_000_000, 128_000},
	} {
		m, known := Find(c.vendor, c.name)
		assert.True(t, known, c.name)
		assert.Equal(t, [2]int{c.window, c.output}, [2]int{m.ContextWindow, m.MaxOutputTokens}, c.name)
		assert.Nil(t, m.Price, c.name)
		assert.Zero(t, m.Capabilities().MaxContextWindow, "an estimate for %s must not cap the user's window", c.name)
	}
}

func TestAModelOfNoKnownFamilyIsAssumedToDoEverything(t *testing.T) {
	for _, name := range []string{"gpt-oss-120b", "qwen3", "mistral-7b", "deepseek-r1", "gpt-2", "", "7"} {
		m, known := Find(AnyMaker, name)
		assert.False(t, known, name)
		assert.Equal(t, Model{Name: name, ContextWindow: 128_000, Images: true, Thinking: true, Efforts: effortLevels}, m)
	}
}

func TestAnEffortBecomesTheNearestLevelOfTheModel(t *testing.T) {
	for _, c := range []struct {
		vendor             Vendor
		name, wanted, sent string
	}{
		{OpenAI, "gpt-5.6-sol", "none", "none"},
		{OpenAI, "gpt-5.6-sol", "minimal", "low"},
		{OpenAI, "gpt-5.6-sol", "", ""},
		{OpenAI, "gpt-6-astra", "none", "low"},
		{OpenAI, "gpt-6-astra", "max", "max"},
		{OpenAI, "gpt-5.1", "none", "none"},
		{OpenAI, "gpt-5", "none", "minimal"},
		{OpenAI, "o3", "max", "high"},
		{OpenAI, "gpt-4.1", "high", ""},
		{OpenAI, "my-own-model", "xhigh", "xhigh"},
		{DeepSeek, "deepseek-v4-pro", "medium", "high"},
		{OpenRouter, "anthropic/claude-opus-4.8", "max", "max"},
	} {
		m, _ := Find(c.vendor, c.name)
		assert.Equal(t, c.sent, m.Effort(c.wanted), "%s with effort %q", c.name, c.wanted)
	}
}
