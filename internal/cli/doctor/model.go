package doctor

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/cli/launch"
	"github.com/belay/belay/internal/cli/terminal"
	"github.com/belay/belay/internal/localhost"
	"github.com/belay/belay/internal/providers"
	"github.com/belay/belay/internal/providers/registry"
	"github.com/belay/belay/internal/text/elapsed"
	"github.com/belay/belay/model"
)

const (
	// modelTimeout leaves time for a local server to load a model from disk.
	modelTimeout = 3 * time.Minute
	// probeOutputTokens leaves a model room to think before it calls the tool.
	probeOutputTokens = 2048

	// In a window below smallestWindow, the coder's prompt, its tools and one file
	// leave no room for a reply. Below modestWindow, a run compacts every few rounds.
	smallestWindow = 4096
	modestWindow   = 16_384

	otherModel = "choose another model with --model or BELAY_MODEL"
)

// checkProviders reports which providers are set up, and which are set up only in
// part. It contacts none of them.
func (d *doctor) checkProviders(set providers.Set) {
	var ready, faults []string
	for _, p := range set {
		// Ollama counts as in use even if the user has set nothing.
		if !p.InUse() || p.API == registry.Ollama && !p.HasOwnAddress() {
			continue
		}
		if err := p.Check(); err != nil {
			faults = append(faults, err.Error())
		} else {
			ready = append(ready, p.Name)
		}
	}
	if len(faults) > 0 {
		d.found("provider", gradeWarning, strings.Join(slices.Compact(faults), "; "), "correct that, or remove the provider's other settings")
		return
	}
	names := cmp.Or(strings.Join(ready, ", "), "none")
	d.found("provider", gradeOK, "those with a key or an address: "+names+`; "belay models" lists them all`, "")
}

// checkModel makes one short call to the main model that a request would use.
func (d *doctor) checkModel(ctx context.Context, set providers.Set, r belay.Request) {
	ctx, cancel := context.WithTimeout(ctx, modelTimeout)
	defer cancel()
	chosen, why, err := modelOf(ctx, set, r)
	if err != nil {
		what, fix, _ := strings.Cut(err.Error(), ": ")
		d.found("model", gradeProblem, what, fix)
		return
	}
	providerName, name, _ := providers.Split(chosen.Name) // The request or the harness has checked the name.
	provider, err := set.Get(providerName)
	if err != nil {
		what, fix, _ := strings.Cut(err.Error(), ": ")
		d.found("model", gradeProblem, what, fix)
		return
	}

	d.busy("Asking " + chosen.Name)
	_, isScript := providers.ScriptPath(chosen.Name)
	can, err := provider.Capabilities(ctx, name)
	window := cmp.Or(chosen.ContextWindow, can.ContextWindow)
	var reply model.Reply
	start := time.Now()
	if err == nil && !isScript {
		reply, err = provider.Generate(ctx, probeRequest(name, can, window), func(string) {})
	}
	switch failure, _ := errors.AsType[*model.Error](err); {
	case ctx.Err() != nil:
		d.found("model", gradeProblem, fmt.Sprintf("%s did not answer within %s", chosen.Name, modelTimeout),
			"see whether its server is overloaded, or "+otherModel)
		return
	case failure != nil && failure.Kind == model.Mistake:
		d.found("model", gradeOK, chosen.Name+" answers"+why, "")
	case failure != nil && failure.Kind == model.Transient:
		d.found("model", gradeWarning, chosen.Name+": "+err.Error(), "try again later; a run retries by itself")
		return
	case err != nil:
		d.found("model", gradeProblem, chosen.Name+": "+err.Error(), provider.Advice())
		return
	case isScript:
		d.found("model", gradeOK, chosen.Name+" is a valid script", "")
		return
	default:
		d.found("model", gradeOK, fmt.Sprintf("%s answered in %s%s", chosen.Name, elapsed.Format(time.Since(start)), why), "")
	}
	d.checkWindow(window, can, provider)
	d.checkTools(can, reply)
	d.checkPrice(r, chosen, set)
}

// modelOf returns the main model that a run would use. If Belay picked the model,
// why is a remark that gives the reason.
func modelOf(ctx context.Context, set providers.Set, r belay.Request) (m harness.Model, why string, err error) {
	switch {
	case r.Model != "":
		m.Name = r.Model
	case launch.NamesModel(r.Definition):
		m = r.Definition.Models[harness.MainRole]
		m.Name = providers.Anchor(m.Name, r.Definition.Root)
	default:
		choice, err := set.Default(ctx)
		if err != nil {
			return m, "", err
		}
		m.Name, why = choice.Model, "; it is the default because "+choice.Reason
	}
	m.ContextWindow = cmp.Or(r.ContextWindow, m.ContextWindow)
	return m, why, nil
}

func (d *doctor) checkPrice(r belay.Request, m harness.Model, set providers.Set) {
	price := set.Price(m.Name)
	if own, ok := r.Prices[m.Name]; ok {
		price = &own
	}
	price = cmp.Or(m.Price, price)
	switch {
	case price == nil:
		d.found("price", gradeWarning, "it is unknown, so no cost is shown and --max-cost is refused",
			fmt.Sprintf("add %s to prices in %s", m.Name, localhost.SettingsFile))
	case price.Input == 0 && price.Output == 0:
		d.found("price", gradeOK, "the model costs nothing", "")
	default:
		d.found("price", gradeOK, fmt.Sprintf("%s in and %s out for a million tokens", terminal.Dollars(price.Input), terminal.Dollars(price.Output)), "")
	}
}

// probeRequest returns a request that asks for a tool call. It sets the same window
// as a run would, so that Ollama fails now if that window does not fit in memory.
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

func (d *doctor) checkWindow(window int, can model.Capabilities, provider *providers.Provider) {
	most := cmp.Or(can.MaxContextWindow, window)
	size := english.Plural(min(window, most), "token", "")
	raise := fmt.Sprintf("set --context-window, or context_window in %s, to %s or more", localhost.SettingsFile, terminal.Number(modestWindow))
	if can.MaxContextWindow > 0 && most < modestWindow {
		raise = otherModel
		// Belay sets Ollama's window. The other local servers fix theirs when they load a model.
		if provider.Local && provider.API != registry.Ollama {
			raise = fmt.Sprintf("load the model in %s with a context size of %s or more", provider.Title, terminal.Number(modestWindow))
		}
	}
	switch {
	case min(window, most) < smallestWindow:
		d.found("window", gradeProblem, size+" cannot hold the coder's prompt and tools and leave room to work", raise)
	case min(window, most) < modestWindow:
		d.found("window", gradeWarning, size+" will fill within a few rounds, and then be summarised", raise)
	case window > most:
		d.found("window", gradeWarning, fmt.Sprintf("%s is set, but the model takes only %s", terminal.Number(window), size),
			"lower --context-window, or context_window in "+localhost.SettingsFile)
	case can.MaxContextWindow == 0:
		d.found("window", gradeOK, size+", which the server does not confirm; --context-window sets another", "")
	case window < most:
		d.found("window", gradeOK, fmt.Sprintf("%s; --context-window can raise it to %s", size, terminal.Number(most)), "")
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
