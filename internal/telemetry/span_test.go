package telemetry

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.37.0"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
)

func TestAProviderHasTheNameThatTheConventionsGiveIt(t *testing.T) {
	r, err := New(nil, nil)
	require.NoError(t, err)
	for provider, want := range map[string]attribute.KeyValue{
		"openai": semconv.GenAIProviderNameOpenAI, "responses": semconv.GenAIProviderNameOpenAI, "azure": semconv.GenAIProviderNameAzureAIOpenAI,
		"anthropic": semconv.GenAIProviderNameAnthropic, "gemini": semconv.GenAIProviderNameGCPGemini, "xai": semconv.GenAIProviderNameXAI,
		"mistral": semconv.GenAIProviderNameMistralAI, "groq": semconv.GenAIProviderNameGroq, "deepseek": semconv.GenAIProviderNameDeepseek,
		"work": semconv.GenAIProviderNameKey.String("work"),
	} {
		_, span := r.Model(t.Context(), store.Run{Key: "tenant/run"}, harness.ModelCall{Model: provider + "/name"})
		assert.Contains(t, span.labels, want)
	}
}
