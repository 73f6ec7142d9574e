// Package ollama adapts Ollama's native chat API. Unlike Ollama's OpenAI-compatible
// API, it can set the context size and forbid the truncation of a prompt.
package ollama

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ollama/ollama/api"
	ollamamodel "github.com/ollama/ollama/types/model"

	"github.com/belay/belay/internal/providers/transport"
	"github.com/belay/belay/model"
)

const (
	// Ollama allocates memory for the whole window. A model's full window often
	// needs more than the machine has, so the default is smaller.
	defaultContextWindow = 32768
	// A description expires, because pulling a name again can change its model.
	descriptionLifetime = 10 * time.Minute
	describeTimeout     = 30 * time.Second
)

// Options configures a [Provider]. The zero value is Ollama on this machine.
type Options struct {
	// BaseURL defaults to http://127.0.0.1:11434.
	BaseURL string
	// HTTPClient defaults to one with no overall timeout.
	HTTPClient *http.Client
	// IdleTimeout is how long the server may be silent. It defaults to 15
	// minutes, because Ollama sends nothing while a request is queued, while the
	// model loads and while it reads the prompt.
	IdleTimeout time.Duration
	// Service names the server at BaseURL, for error messages.
	Service model.Service
}

// Provider is a [model.Provider] for one Ollama server.
type Provider struct {
	endpoint transport.Endpoint
	client   *api.Client
	known    sync.Map // Each model's name maps to its description.
	refusals transport.Refusals
}

type description struct {
	model.Capabilities
	thinking *ollamamodel.Thinking
	expires  time.Time
}

// New returns a provider. It does no I/O, so a bad address is reported by the first
// call.
func New(opts Options) *Provider {
	endpoint := transport.Endpoint{
		Service: cmp.Or(opts.Service, model.Service{Name: "Ollama", URLSetting: "OLLAMA_HOST"}),
		URL:     cmp.Or(strings.TrimSpace(opts.BaseURL), "http://127.0.0.1:11434"),
		Idle:    cmp.Or(opts.IdleTimeout, 15*time.Minute),
	}
	base, _ := url.Parse(endpoint.URL) // Every call checks the address first.
	return &Provider{endpoint: endpoint, client: api.NewClient(base, transport.Client(opts.HTTPClient))}
}

// Models returns the names of the server's models, newest first. It leaves out
// cloud models, which would send a conversation elsewhere.
func (p *Provider) Models(ctx context.Context) ([]string, error) {
	var names []string
	err := p.ask(ctx, "", func(ctx context.Context) error {
		list, err := p.client.List(ctx)
		if err != nil {
			return err
		}
		for _, m := range list.Models {
			if m.RemoteHost == "" {
				names = append(names, cmp.Or(m.Name, m.Model))
			}
		}
		return nil
	})
	return names, err
}

// Capabilities implements [model.Provider] by asking the server.
func (p *Provider) Capabilities(ctx context.Context, name string) (model.Capabilities, error) {
	d, err := p.describe(ctx, name)
	return d.Capabilities, err
}

func (p *Provider) describe(ctx context.Context, name string) (description, error) {
	if d, ok := p.known.Load(name); ok && time.Now().Before(d.(description).expires) {
		return d.(description), nil
	}
	var show *api.ShowResponse
	err := p.ask(ctx, name, func(ctx context.Context) (err error) {
		show, err = p.client.Show(ctx, &api.ShowRequest{Model: name})
		return missingModel(name, err)
	})
	if err != nil {
		return description{}, err
	}
	has := func(c ollamamodel.Capability) bool { return slices.Contains(show.Capabilities, c) }
	trained, _ := show.ModelInfo[fmt.Sprint(show.ModelInfo["general.architecture"], ".context_length")].(float64)
	window := cmp.Or(int(trained), show.Details.ContextLength)
	d := description{
		Capabilities: model.Capabilities{
			ContextWindow:    min(cmp.Or(window, defaultContextWindow), defaultContextWindow),
			MaxContextWindow: window,
			// Old servers list no capabilities. They refuse tools if the model has none.
			Tools:    has(ollamamodel.CapabilityTools) || len(show.Capabilities) == 0,
			Images:   has(ollamamodel.CapabilityVision),
			Thinking: has(ollamamodel.CapabilityThinking),
		},
		thinking: show.Thinking,
		expires:  time.Now().Add(descriptionLifetime),
	}
	p.known.Store(name, d)
	return d, nil
}

// ask makes a call that runs no model, and so has a short timeout.
func (p *Provider) ask(ctx context.Context, name string, exchange func(context.Context) error) error {
	endpoint := p.endpoint
	if err := endpoint.Check(); err != nil {
		return err
	}
	endpoint.Idle = min(endpoint.Idle, describeTimeout)
	return endpoint.Call(ctx, name, exchange)
}

// missingModel explains Ollama's 404 for an unknown model. It leaves other errors
// alone, including the 404 that any server gives for an unknown path.
func missingModel(name string, err error) error {
	if f, ok := errors.AsType[*transport.Failure](err); ok && f.Status == http.StatusNotFound && strings.Contains(f.Message, "model") {
		return transport.Mendable(model.BadModel, `model %q is not in Ollama: run "ollama pull %s"`, name, name)
	}
	return err
}
