package openai

import (
	"strings"

	"github.com/belay/belay/model"
)

// families are matched in order, by how a name starts. A window is a size that
// every member takes; no maximum is claimed, because members differ.
var families = []struct {
	prefix           string
	window, output   int
	images, thinking bool
}{
	{"gpt-3.5", 16_385, 4096, false, false},
	{"gpt-4-turbo", 128_000, 4096, true, false},
	{"gpt-4o", 128_000, 16_384, true, false},
	{"gpt-4.1", 200_000, 32_768, true, false},
	{"gpt-5-chat", 128_000, 16_384, true, false},
	{"gpt-5", 200_000, 128_000, true, true},
	{"o3-mini", 200_000, 100_000, false, true},
	{"o3", 200_000, 100_000, true, true},
	{"o4", 200_000, 100_000, true, true},
}

// capabilities assumes that an unknown model can do everything, and leaves it to
// the server to object.
func capabilities(_, name string) model.Capabilities {
	for _, f := range families {
		if strings.HasPrefix(name, f.prefix) {
			return model.Capabilities{ContextWindow: f.window, MaxOutputTokens: f.output, Tools: true, Images: f.images, Thinking: f.thinking}
		}
	}
	return model.Capabilities{ContextWindow: 128_000, Tools: true, Images: true, Thinking: true}
}

// effort returns the reasoning effort to send, if the model takes one.
func effort(catalogue string, req model.Request) string {
	if !capabilities(catalogue, req.Model).Thinking {
		return ""
	}
	// Reasoning can be turned off only from GPT-5.1 on.
	always := req.Model == "gpt-5" || strings.HasPrefix(req.Model, "gpt-5-") ||
		strings.HasPrefix(req.Model, "o3") || strings.HasPrefix(req.Model, "o4")
	if req.Effort == "none" && always {
		return "low"
	}
	return req.Effort
}
