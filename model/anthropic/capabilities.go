package anthropic

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"

	"github.com/belay/belay/internal/providers/catalogue"
	"github.com/belay/belay/model"
)

const describeTimeout = 15 * time.Second

// description is a model's capabilities, and the ways in which a request can set
// how much it thinks.
type description struct {
	model.Capabilities
	// adaptive, budget and disabled say which thinking types the model accepts.
	adaptive, budget, disabled bool
	// effort says that the model accepts an effort level, and levels lists them.
	effort bool
	levels []string
}

// Capabilities implements [model.Provider] by asking the Models API, once for
// each model. If the server refuses, as gateways do, the answer comes from
// Belay's catalogue, and [Provider.Generate] reports any bad key or name.
func (p *Provider) Capabilities(ctx context.Context, name string) (model.Capabilities, error) {
	if err := p.endpoint.Check(); err != nil {
		return model.Capabilities{}, err
	}
	d, err := p.describe(ctx, name)
	return d.Capabilities, err
}

func (p *Provider) describe(ctx context.Context, name string) (description, error) {
	if d, ok := p.known.Load(name); ok {
		return d.(description), nil
	}
	endpoint := p.endpoint
	endpoint.Idle = min(endpoint.Idle, describeTimeout)
	d := fromCatalogue(catalogue.Vendor(endpoint.Catalogue), name)
	err := endpoint.Call(ctx, name, func(ctx context.Context) error {
		info, err := p.client.Models.Get(ctx, name, anthropic.ModelGetParams{})
		if err == nil && info.MaxInputTokens > 0 {
			d = fromModelsAPI(info)
		}
		return err
	})
	failure, failed := errors.AsType[*model.Error](err)
	switch {
	case err == nil || failed && failure.Kind == model.Permanent:
		p.known.Store(name, d)
	case !failed || failure.Kind == model.Unreachable:
		return description{}, err
	}
	// After a passing failure the catalogue answers, and the next call asks again.
	return d, nil
}

func fromCatalogue(vendor catalogue.Vendor, name string) description {
	m, known := catalogue.Find(vendor, name)
	if !known {
		// Assume a recent Claude model under another name.
		m.ContextWindow, m.Efforts = catalogue.WorkingWindow, []string{"low", "medium", "high"}
	}
	// Adaptive thinking replaced thinking budgets in the models that gained the level "max".
	adaptive := !known || slices.Contains(m.Efforts, "max")
	budget := m.Thinking && !adaptive
	return description{
		Capabilities: m.Capabilities(),
		adaptive:     adaptive, budget: budget, disabled: budget,
		effort: len(m.Efforts) > 0, levels: m.Efforts,
	}
}

func fromModelsAPI(info *anthropic.ModelInfo) description {
	can := info.Capabilities
	var levels []string
	for level, support := range map[string]anthropic.CapabilitySupport{
		"low": can.Effort.Low, "medium": can.Effort.Medium, "high": can.Effort.High, "xhigh": can.Effort.Xhigh, "max": can.Effort.Max,
	} {
		if support.Supported {
			levels = append(levels, level)
		}
	}
	return description{
		Capabilities: model.Capabilities{
			ContextWindow:    min(int(info.MaxInputTokens), catalogue.WorkingWindow),
			MaxContextWindow: int(info.MaxInputTokens),
			MaxOutputTokens:  int(info.MaxTokens),
			Tools:            true,
			Images:           can.ImageInput.Supported,
			Thinking:         can.Thinking.Supported,
		},
		adaptive: can.Thinking.Types.Adaptive.Supported,
		budget:   can.Thinking.Types.Enabled.Supported,
		disabled: can.Thinking.Types.Disabled.Supported,
		effort:   can.Effort.Supported,
		levels:   levels,
	}
}
