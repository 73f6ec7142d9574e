package anthropic

import (
	"context"
	"errors"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"

	"github.com/belay/belay/model"
)

const (
	// Every current model takes this much, and more costs more with each round.
	defaultContextWindow = 200_000
	describeTimeout      = 15 * time.Second
)

type description struct {
	model.Capabilities
	// The ways in which the model lets its thinking be set.
	adaptive, budget, disabled, effort bool
}

// assumed describes a recent model, for gateways that offer no Models API.
var assumed = description{
	Capabilities: model.Capabilities{ContextWindow: defaultContextWindow, Tools: true, Images: true, Thinking: true},
	adaptive:     true,
	effort:       true,
}

// Capabilities implements [model.Provider] by asking the Models API, once for
// each model. If that refuses, it assumes a recent model, and leaves it to
// [Provider.Generate] to report a bad key or name.
func (p *Provider) Capabilities(ctx context.Context, name string) (model.Capabilities, error) {
	if err := p.check(); err != nil {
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
	d := assumed
	err := endpoint.Call(ctx, name, func(ctx context.Context) error {
		info, err := p.client.Models.Get(ctx, name, anthropic.ModelGetParams{})
		if err == nil && info.MaxInputTokens > 0 {
			d = described(info)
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
	return d, nil
}

func described(info *anthropic.ModelInfo) description {
	can := info.Capabilities
	return description{
		Capabilities: model.Capabilities{
			ContextWindow:    min(int(info.MaxInputTokens), defaultContextWindow),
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
	}
}
