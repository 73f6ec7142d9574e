// Package ollama adapts Ollama's native chat API, which unlike its OpenAI
// compatible one can set the context size and refuse to truncate a prompt.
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

	"github.com/belay/belay/internal/modelwire"
	"github.com/belay/belay/model"
)

const (
	// Ollama allocates the whole window, and a model's trained length often
	// takes more memory than the machine has.
	defaultContextWindow = 32768
	// A name can be pulled again and then mean another model.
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
	// minutes: Ollama says nothing while it queues, loads and reads a prompt.
	IdleTimeout time.Duration
	// Service names the server at BaseURL, for error messages.
	Service model.Service
}

// Provider is a [model.Provider] for one Ollama server.
type Provider struct {
	endpoint modelwire.Endpoint
	client   *api.Client
	known    sync.Map // model name to description
}

type description struct {
	model.Capabilities
	thinking *ollamamodel.Thinking
	expires  time.Time
}

// New returns a provider. It does no I/O, and leaves it to the first call to
// report a bad address.
func New(opts Options) *Provider {
	endpoint := modelwire.Endpoint{
		Service: cmp.Or(opts.Service, model.Service{Name: "Ollama", URLSetting: "OLLAMA_HOST"}),
		URL:     cmp.Or(strings.TrimSpace(opts.BaseURL), "http://127.0.0.1:11434"),
		Idle:    cmp.Or(opts.IdleTimeout, 15*time.Minute),
	}
	base, _ := url.Parse(endpoint.URL) // every call checks the endpoint first
	return &Provider{endpoint: endpoint, client: api.NewClient(base, modelwire.Client(opts.HTTPClient))}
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
			// Old servers list no capabilities, and refuse tools themselves.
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

// ask makes a call that involves no inference, and so has no reason to be slow.
func (p *Provider) ask(ctx context.Context, name string, exchange func(context.Context) error) error {
	endpoint := p.endpoint
	if err := endpoint.Check(); err != nil {
		return err
	}
	endpoint.Idle = min(endpoint.Idle, describeTimeout)
	return endpoint.Call(ctx, name, exchange)
}

// missingModel tells Ollama's 404 for a model from any server's for a path.
func missingModel(name string, err error) error {
	if f, ok := errors.AsType[*modelwire.Failure](err); ok && f.Status == http.StatusNotFound && strings.Contains(f.Message, "model") {
		return modelwire.Permanent(`model %q is not in Ollama: run "ollama pull %s"`, name, name)
	}
	return err
}
