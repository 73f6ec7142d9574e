// Package openai adapts OpenAI's two APIs: Chat Completions, which many other
// servers also speak, and Responses.
package openai

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/packages/ssestream"

	"github.com/belay/belay/internal/modelwire"
	"github.com/belay/belay/model"
)

const defaultBaseURL = "https://api.openai.com/v1"

// Options configures a [Provider]. Nothing is read from the environment.
type Options struct {
	// BaseURL defaults to https://api.openai.com/v1.
	BaseURL string
	// APIKey may be empty for a server other than OpenAI's.
	APIKey string
	// HTTPClient defaults to one with no overall timeout.
	HTTPClient *http.Client
	// IdleTimeout is how long the server may be silent. It defaults to 10
	// minutes: a model that reasons, or runs locally, can be that slow to start.
	IdleTimeout time.Duration
	// Service names the service at BaseURL, for error messages and the model
	// catalogue.
	Service model.Service
	// Dialect names the variant of the API that the server speaks. If it is
	// empty, it is inferred from BaseURL and from each model's name.
	Dialect Dialect
}

// Provider is a [model.Provider] for one server and one of the two APIs.
type Provider struct {
	endpoint modelwire.Endpoint
	client   openai.Client
	api      api
}

// api is what differs between the two. Bodies and events have types of their own
// here, as the SDK's have no place for what compatible servers add or vary.
type api struct {
	path   string
	body   func(model.Request) (any, error)
	stream func(model.Request, func(string)) stream
}

// A stream puts a reply together from its events.
type stream interface {
	// add reports whether the event was the terminal marker.
	add(event ssestream.Event) (done bool, err error)
	reply() (model.Reply, error)
	usage() *model.Usage
}

// New returns a provider for Chat Completions. It does no I/O, and leaves it to
// the first call to report a bad address or a missing key.
func New(opts Options) *Provider {
	return newProvider(opts, api{"chat/completions", chatBody, newChatStream})
}

// NewResponses is like [New], for the Responses API. The server is asked to
// store nothing.
func NewResponses(opts Options) *Provider {
	return newProvider(opts, api{"responses", responsesBody, newResponsesStream})
}

// NewAuto is like [New], but uses the Responses API for the models that need it.
func NewAuto(opts Options) *Provider { return New(opts) }

func newProvider(opts Options, api api) *Provider {
	endpoint := modelwire.Endpoint{
		Service: opts.Service,
		URL:     cmp.Or(strings.TrimRight(strings.TrimSpace(opts.BaseURL), "/"), defaultBaseURL),
		Key:     strings.TrimSpace(opts.APIKey),
		Idle:    cmp.Or(opts.IdleTimeout, 10*time.Minute),
	}
	vendor := model.Service{Name: "the OpenAI-compatible server", URLSetting: "OPENAI_BASE_URL", KeySetting: "OPENAI_API_KEY"}
	if endpoint.URL == defaultBaseURL {
		vendor.Name, vendor.Catalogue, vendor.NeedsKey = "OpenAI", "openai", true
	}
	endpoint.Service = cmp.Or(endpoint.Service, vendor)
	options := []option.RequestOption{
		option.WithBaseURL(endpoint.URL),
		option.WithHTTPClient(modelwire.Client(opts.HTTPClient)),
		option.WithMaxRetries(0),
	}
	if endpoint.Key != "" {
		options = append(options, option.WithAPIKey(endpoint.Key))
	}
	// openai.NewClient would add keys and headers from the environment.
	return &Provider{endpoint: endpoint, client: openai.Client{Options: options}, api: api}
}

// Capabilities implements [model.Provider] from the model's name, since the API
// does not describe models.
func (p *Provider) Capabilities(_ context.Context, name string) (model.Capabilities, error) {
	if err := p.endpoint.Check(); err != nil {
		return model.Capabilities{}, err
	}
	return capabilities(p.endpoint.Catalogue, name), nil
}

// Generate implements [model.Provider].
func (p *Provider) Generate(ctx context.Context, req model.Request, onText func(string)) (model.Reply, error) {
	if err := p.endpoint.Check(); err != nil {
		return model.Reply{}, err
	}
	req.Effort = effort(p.endpoint.Catalogue, req)
	body, err := p.api.body(req)
	if err != nil {
		return model.Reply{}, err
	}
	encoded, err := json.Marshal(body)
	if err != nil {
		return model.Reply{}, modelwire.Permanent("the request for model %q cannot be encoded: %v", req.Model, err)
	}
	s := p.api.stream(req, onText)
	err = p.endpoint.Call(ctx, req.Model, func(ctx context.Context) error { return p.exchange(ctx, encoded, s) })
	if err != nil {
		return model.Reply{Usage: s.usage()}, err
	}
	return s.reply()
}

// exchange reads events through the SDK's decoder rather than its typed stream,
// which ends alike at [DONE] and at a lost connection.
func (p *Provider) exchange(ctx context.Context, body []byte, s stream) error {
	var res *http.Response
	err := p.client.Post(ctx, p.api.path, nil, &res,
		option.WithRequestBody("application/json", body), option.WithHeader("Accept", "text/event-stream"))
	if err != nil {
		return err
	}
	defer res.Body.Close()
	if err := modelwire.EventStream(res); err != nil {
		return err
	}
	events := ssestream.NewDecoder(res)
	for events.Next() {
		if modelwire.Blank(string(events.Event().Data)) {
			continue
		}
		if done, err := s.add(events.Event()); done || err != nil {
			return err
		}
	}
	return cmp.Or(events.Err(), modelwire.ErrCut)
}

// present reports a JSON field that is there and not null.
func present(field json.RawMessage) bool { return len(field) > 0 && string(field) != "null" }

type tokenDetails struct {
	Cached     int `json:"cached_tokens"`
	CacheWrite int `json:"cache_write_tokens"`
}
