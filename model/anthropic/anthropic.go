// Package anthropic adapts Anthropic's Messages API, with prompt caching and
// signed thinking.
package anthropic

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/anthropics/anthropic-sdk-go/v2/packages/ssestream"

	"github.com/belay/belay/internal/providers/transport"
	"github.com/belay/belay/internal/text/bigjson"
	"github.com/belay/belay/model"
)

const defaultBaseURL = "https://api.anthropic.com"

// Options configures a [Provider]. Nothing is read from the environment.
type Options struct {
	// BaseURL defaults to https://api.anthropic.com.
	BaseURL string
	// APIKey may be empty for a server other than Anthropic's.
	APIKey string
	// HTTPClient defaults to one with no overall timeout.
	HTTPClient *http.Client
	// IdleTimeout is how long the server may be silent, or send only keep-alives. It
	// defaults to 5 minutes.
	IdleTimeout time.Duration
	// Service names the service at BaseURL, for error messages and the model
	// catalogue.
	Service model.Service
}

// Provider is a [model.Provider] for Anthropic's models.
type Provider struct {
	endpoint transport.Endpoint
	client   anthropic.Client
	known    sync.Map // Each model's name maps to its description.
	refusals transport.Refusals
}

// New returns a provider. It does no I/O, so a bad address or a missing key is
// reported by the first call.
func New(opts Options) *Provider {
	endpoint := transport.Endpoint{
		URL:  cmp.Or(strings.TrimRight(strings.TrimSpace(opts.BaseURL), "/"), defaultBaseURL),
		Key:  strings.TrimSpace(opts.APIKey),
		Idle: cmp.Or(opts.IdleTimeout, 5*time.Minute),
	}
	endpoint.Service = cmp.Or(opts.Service, model.Service{
		Name: "Anthropic", Catalogue: "anthropic",
		URLSetting: "ANTHROPIC_BASE_URL", KeySetting: "ANTHROPIC_API_KEY",
		NeedsKey: endpoint.URL == defaultBaseURL,
	})
	options := []option.RequestOption{
		option.WithoutEnvironmentDefaults(),
		option.WithoutOpenTelemetry(),
		option.WithBaseURL(endpoint.URL),
		option.WithHTTPClient(transport.Client(opts.HTTPClient)),
		// This package reads and writes this version, whichever one the SDK prefers.
		option.WithHeader("Anthropic-Version", "2023-06-01"),
		option.WithMaxRetries(0),
		option.WithStreamIdleTimeout(0), // The endpoint enforces IdleTimeout.
	}
	if endpoint.Key != "" {
		// The SDK sends a bearer token, but some gateways read only the older header.
		options = append(options, option.WithAPIKey(endpoint.Key), option.WithHeader("X-Api-Key", endpoint.Key))
	}
	return &Provider{endpoint: endpoint, client: anthropic.NewClient(options...)}
}

// Generate implements [model.Provider].
func (p *Provider) Generate(ctx context.Context, req model.Request, onText func(string)) (model.Reply, error) {
	if err := p.endpoint.Check(); err != nil {
		return model.Reply{}, err
	}
	var d description
	if req.Effort != "" {
		var err error
		if d, err = p.describe(ctx, req.Model); err != nil {
			return model.Reply{}, err
		}
	}
	s := &stream{tools: req.Tools, onText: onText, onThinking: req.OnThinking, byIndex: map[int]*streamedBlock{}}
	var prefix string
	warnings, err := p.endpoint.Negotiate(ctx, req, &p.refusals, func(ctx context.Context, features *transport.Features) error {
		body, err := newRequest(req, d, features)
		if err != nil {
			return err
		}
		prefix = body.prefix
		return p.exchange(ctx, body, s)
	})
	if err != nil {
		return model.Reply{Usage: s.usage()}, err
	}
	reply, err := s.reply(prefix)
	reply.Warnings = append(reply.Warnings, warnings...)
	return reply, err
}

// exchange sends a request and passes its events to s. It uses the SDK's decoder
// and not its accumulator, so that arguments and thinking stay exactly as they came.
func (p *Provider) exchange(ctx context.Context, r *request, s *stream) error {
	body, err := bigjson.Marshal(r)
	if err != nil {
		return transport.Permanent("the request for model %q cannot be encoded: %v", r.Model, err)
	}
	var res *http.Response
	if err := p.client.Post(ctx, "v1/messages", nil, &res, option.WithRequestBody("application/json", body)); err != nil {
		return err
	}
	defer res.Body.Close()
	if err := transport.EventStream(res); err != nil {
		return err
	}
	s.watchdog = transport.WatchdogOf(ctx)
	events := ssestream.NewDecoder(res)
	for events.Next() {
		if done, err := s.add(events.Event().Data); done || err != nil {
			return err
		}
	}
	return cmp.Or(events.Err(), transport.ErrCut)
}
