// Package openai adapts OpenAI's two APIs: Chat Completions, which many other
// services also offer, and Responses.
//
// Services differ in the fields that they accept. The adapter starts from what it
// knows of the service (its [Dialect]) and of the model's family. If the server
// refuses an optional field, the adapter sends the request again without it.
package openai

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/packages/ssestream"

	"github.com/belay/belay/internal/providers/transport"
	"github.com/belay/belay/internal/text/bigjson"
	"github.com/belay/belay/model"
)

const defaultBaseURL = "https://api.openai.com/v1"

// Options configures a [Provider]. Nothing is read from the environment.
type Options struct {
	// BaseURL defaults to https://api.openai.com/v1. For Azure, it may be just
	// the resource's endpoint, with no path.
	BaseURL string
	// APIKey may be empty for a server other than OpenAI's.
	APIKey string
	// HTTPClient defaults to one with no overall timeout.
	HTTPClient *http.Client
	// IdleTimeout is how long the server may be silent, or send only keep-alives.
	// It defaults to 10 minutes, because a model that reasons or runs locally can be
	// slow to start.
	IdleTimeout time.Duration
	// Service names the service at BaseURL, for error messages and the model
	// catalogue.
	Service model.Service
	// Dialect names the variant of the API that the server speaks. If it is
	// empty, it is inferred from BaseURL and from each model's name.
	Dialect Dialect
}

// Provider is a [model.Provider] for one server.
type Provider struct {
	endpoint transport.Endpoint
	client   openai.Client
	dialect  Dialect
	// api is nil if the API is chosen for each model.
	api      *api
	refusals transport.Refusals
}

// api holds what differs between the two APIs. This package has its own types for
// requests and events, because the SDK's types have no place for the fields that
// compatible servers add.
type api struct {
	path   string
	body   func(attempt) (any, error)
	stream func(model.Request, *transport.Watchdog, func(string)) stream
}

var (
	chat      = &api{"chat/completions", chatBody, newChatStream}
	responses = &api{"responses", responsesBody, newResponsesStream}
)

// A stream builds a reply from its events.
type stream interface {
	// add takes the next event, and reports whether it ends the reply.
	add(event ssestream.Event) (done bool, err error)
	// finished reports whether the reply is whole even though no event ended it.
	finished() bool
	reply() (model.Reply, error)
	usage() *model.Usage
}

// New returns a provider for Chat Completions. It does no I/O, so a bad address
// or a missing key is reported by the first call.
func New(opts Options) *Provider { return newProvider(opts, chat) }

// NewResponses is like [New], for the Responses API. It asks the server to store
// nothing.
func NewResponses(opts Options) *Provider { return newProvider(opts, responses) }

// NewAuto is like [New], but uses the Responses API for the models that need it.
// It chooses by the model's name, and changes to the other API if the server
// refuses its choice.
func NewAuto(opts Options) *Provider { return newProvider(opts, nil) }

func newProvider(opts Options, api *api) *Provider {
	endpoint := transport.Endpoint{
		URL:  cmp.Or(strings.TrimRight(strings.TrimSpace(opts.BaseURL), "/"), defaultBaseURL),
		Key:  strings.TrimSpace(opts.APIKey),
		Idle: cmp.Or(opts.IdleTimeout, 10*time.Minute),
	}
	vendor := model.Service{Name: "the OpenAI-compatible server", URLSetting: "OPENAI_BASE_URL", KeySetting: "OPENAI_API_KEY"}
	if endpoint.URL == defaultBaseURL {
		vendor.Name, vendor.Catalogue, vendor.NeedsKey = "OpenAI", "openai", true
	}
	endpoint.Service = cmp.Or(opts.Service, vendor)
	dialect := cmp.Or(opts.Dialect, dialectAt(endpoint.URL))
	if u, err := url.Parse(endpoint.URL); err == nil && dialect == Azure && u.Path == "" {
		endpoint.URL = u.JoinPath("openai/v1").String()
	}

	options := []option.RequestOption{
		option.WithBaseURL(endpoint.URL),
		option.WithHTTPClient(transport.Client(opts.HTTPClient)),
		option.WithMaxRetries(0),
	}
	if endpoint.Key != "" {
		options = append(options, option.WithAPIKey(endpoint.Key))
		if dialect == Azure {
			options = append(options, option.WithHeader("Api-Key", endpoint.Key))
		}
	}
	// The client is built directly, because openai.NewClient would add keys and
	// headers from the environment.
	return &Provider{endpoint: endpoint, client: openai.Client{Options: options}, dialect: dialect, api: api}
}

// Capabilities implements [model.Provider] from Belay's catalogue, because the API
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
	a := attempt{req: req, quirks: quirksFor(p.dialect, req.Model), effort: effort(p.endpoint.Catalogue, req)}
	var s stream
	warnings, err := p.endpoint.Negotiate(ctx, req, &p.refusals, func(ctx context.Context, features *transport.Features) error {
		a.features = features
		api := p.chooseAPI(a)
		s = api.stream(req, transport.WatchdogOf(ctx), onText)
		return p.exchange(ctx, api, a, s)
	})
	if ranOutWhileThinking(err) {
		return model.Reply{Message: model.Message{Role: model.Assistant}, Stop: model.Length, Usage: s.usage()}, nil
	}
	if err != nil {
		return model.Reply{Usage: s.usage()}, err
	}
	reply, err := s.reply()
	reply.Warnings = warnings
	return reply, err
}

// ranOutWhileThinking recognises the error that OpenAI sometimes sends, in place
// of an empty reply, when reasoning has used up the limit on output.
func ranOutWhileThinking(err error) bool {
	failure, ok := errors.AsType[*model.Error](err)
	return ok && strings.Contains(failure.Message, "max_tokens or model output limit was reached")
}

func (p *Provider) chooseAPI(a attempt) *api {
	switch {
	case p.api != nil:
		return p.api
	case prefersResponses(p.dialect, a.req.Model):
		if a.features.Use(responsesAPI) {
			return responses
		}
		return chat
	case a.features.Use(chatAPI):
		return chat
	}
	return responses
}

// exchange sends a request and passes its events to s.
func (p *Provider) exchange(ctx context.Context, api *api, a attempt, s stream) error {
	body, err := api.body(a)
	if err != nil {
		return err
	}
	encoded, err := bigjson.Marshal(body)
	if err != nil {
		return transport.Permanent("the request for model %q cannot be encoded: %v", a.req.Model, err)
	}
	options := []option.RequestOption{option.WithRequestBody("application/json", encoded), option.WithHeader("Accept", "text/event-stream")}
	if a.quirks.cacheKeyHeader != "" && a.req.CacheKey != "" {
		options = append(options, option.WithHeader(a.quirks.cacheKeyHeader, a.req.CacheKey))
	}
	var res *http.Response
	if err := p.client.Post(ctx, api.path, nil, &res, options...); err != nil {
		return err
	}
	defer res.Body.Close()
	return readEvents(res, s)
}

// readEvents uses the SDK's decoder and not its typed stream, because the typed
// stream ends in the same way for a complete reply and for a lost connection.
func readEvents(res *http.Response, s stream) error {
	if err := transport.EventStream(res); err != nil {
		return err
	}
	events := ssestream.NewDecoder(res)
	for events.Next() {
		if len(bytes.TrimSpace(events.Event().Data)) == 0 {
			continue
		}
		if done, err := s.add(events.Event()); done || err != nil {
			return err
		}
	}
	if events.Err() == nil && !s.finished() {
		return transport.ErrCut
	}
	return events.Err()
}

// present reports whether a JSON field exists and is not null.
func present(field json.RawMessage) bool { return len(field) > 0 && string(field) != "null" }

type tokenDetails struct {
	Cached     int `json:"cached_tokens"`
	CacheWrite int `json:"cache_write_tokens"`
}
