package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/english"
	"github.com/belay/belay/internal/providers"
	"github.com/belay/belay/model"
)

const (
	// modelPatience allows for Ollama loading a model from disk.
	modelPatience = 3 * time.Minute
	// probeOutputTokens leaves a model room to think before it calls the tool.
	probeOutputTokens = 2048

	// Under smallestWindow the coder's prompt, its tools and one file leave no
	// room for a reply. Under modestWindow it compacts every few rounds.
	smallestWindow = 4096
	modestWindow   = 16_384

	otherModel = "choose another model with --model or BELAY_MODEL"
)

func (d *doctor) checkModel(ctx context.Context, r belay.Request) {
	ctx, cancel := context.WithTimeout(ctx, modelPatience)
	defer cancel()
	chosen, err := modelOf(ctx, r)
	if err != nil {
		what, fix, _ := strings.Cut(err.Error(), ": ")
		d.found("model", gradeProblem, what, fix)
		return
	}
	shipped := providers.FromEnv()
	providerName, name, _ := providers.Split(chosen.Name) // The request or the harness has checked it.
	provider := shipped[providerName]
	if provider == nil {
		d.found("model", gradeProblem, fmt.Sprintf("there is no provider %q", providerName),
			"use one of "+strings.Join(slices.Sorted(maps.Keys(shipped)), ", "))
		return
	}

	d.busy("Asking " + chosen.Name)
	can, err := provider.Capabilities(ctx, name)
	window := cmp.Or(chosen.ContextWindow, can.ContextWindow)
	var reply model.Reply
	start := time.Now()
	if err == nil && providerName != "script" {
		reply, err = provider.Generate(ctx, probeRequest(name, can, window), func(string) {})
	}
	switch failure, _ := errors.AsType[*model.Error](err); {
	case ctx.Err() != nil:
		d.found("model", gradeProblem, fmt.Sprintf("%s did not answer within %s", chosen.Name, modelPatience),
			"see whether its server is overloaded, or "+otherModel)
		return
	case failure != nil && failure.Kind == model.Mistake:
		d.found("model", gradeOK, chosen.Name+" answers", "")
	case failure != nil && failure.Kind == model.Transient:
		d.found("model", gradeWarning, chosen.Name+": "+err.Error(), "try again later; a run retries by itself")
		return
	case err != nil:
		d.found("model", gradeProblem, chosen.Name+": "+err.Error(), modelFix(providerName))
		return
	case providerName == "script":
		d.found("model", gradeOK, chosen.Name+" is a valid script", "")
		return
	default:
		d.found("model", gradeOK, fmt.Sprintf("%s answered in %s", chosen.Name, duration(time.Since(start))), "")
	}
	d.checkWindow(window, can)
	d.checkTools(can, reply)
}

// modelOf returns the main model that a run would have.
func modelOf(ctx context.Context, r belay.Request) (m harness.Model, err error) {
	switch {
	case r.Model != "":
		m.Name = r.Model
	case namesModel(r.Definition):
		m = r.Definition.Models[harness.MainRole]
		m.Name = providers.Anchor(m.Name, r.Definition.Root)
	default:
		m.Name, err = providers.Default(ctx)
	}
	m.ContextWindow = cmp.Or(r.ContextWindow, m.ContextWindow)
	return m, err
}

func modelFix(provider string) string {
	return map[string]string{
		"ollama":    `see that Ollama runs at OLLAMA_HOST, and that "ollama list" shows the model`,
		"openai":    "check OPENAI_API_KEY, OPENAI_BASE_URL and the model's name",
		"responses": "check OPENAI_API_KEY, OPENAI_BASE_URL and the model's name",
		"anthropic": "check ANTHROPIC_API_KEY, ANTHROPIC_BASE_URL and the model's name",
		"script":    "correct the script or its path",
	}[provider]
}

// probeRequest asks for a tool call. It names the window that a run would, so
// that Ollama shows whether that fits in memory.
func probeRequest(name string, can model.Capabilities, window int) model.Request {
	req := model.Request{
		Model: name, Purpose: model.ForAgent, ContextWindow: min(window, cmp.Or(can.MaxContextWindow, window)),
		MaxOutputTokens: min(probeOutputTokens, cmp.Or(can.MaxOutputTokens, probeOutputTokens)),
		Messages:        []model.Message{model.NewMessage(model.User, "Say hello.")},
	}
	if can.Tools {
		req.Messages = []model.Message{model.NewMessage(model.User, `Call the tool echo with the text "hello".`)}
		req.Tools = []model.ToolSpec{{
			Name: "echo", Description: "Repeat a text.",
			Schema: json.RawMessage(`{"type":"object","properties":{"text":{"type":"string"}},"required":["text"]}`),
		}}
	}
	return req
}

func (d *doctor) checkWindow(window int, can model.Capabilities) {
	most := cmp.Or(can.MaxContextWindow, window)
	size := english.Count(min(window, most), "token")
	raise := fmt.Sprintf("set --context-window, or context_window in %s, to %s or more", settingsFile, english.Number(modestWindow))
	if can.MaxContextWindow > 0 && most < modestWindow {
		raise = otherModel
	}
	switch {
	case min(window, most) < smallestWindow:
		d.found("window", gradeProblem, size+" cannot hold the coder's prompt and tools and leave room to work", raise)
	case min(window, most) < modestWindow:
		d.found("window", gradeWarning, size+" will fill within a few rounds, and then be summarised", raise)
	case window > most:
		d.found("window", gradeWarning, fmt.Sprintf("%s is set, but the model takes only %s", english.Number(window), size),
			"lower --context-window, or context_window in "+settingsFile)
	case can.MaxContextWindow == 0:
		d.found("window", gradeOK, size+", which the server does not confirm; --context-window sets another", "")
	case window < most:
		d.found("window", gradeOK, fmt.Sprintf("%s; --context-window can raise it to %s", size, english.Number(most)), "")
	default:
		d.found("window", gradeOK, size, "")
	}
}

func (d *doctor) checkTools(can model.Capabilities, reply model.Reply) {
	switch {
	case !can.Tools:
		d.found("tools", gradeProblem, "the model cannot call tools", otherModel+`, such as ollama/qwen3 after "ollama pull qwen3"`)
	case slices.ContainsFunc(reply.Message.Calls, func(c model.ToolCall) bool { return c.Name == "echo" && c.Malformed == "" }):
		d.found("tools", gradeOK, "the model called a tool when asked to", "")
	default:
		d.found("tools", gradeWarning, "the model did not call a tool when asked to", "see that its server has tool calling turned on, or "+otherModel)
	}
}
