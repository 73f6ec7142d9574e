package providers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/belay/belay/budgets"
	"github.com/belay/belay/internal/providers/catalogue"
	"github.com/belay/belay/internal/providers/keyring"
	"github.com/belay/belay/internal/providers/registry"
	"github.com/belay/belay/internal/providers/transport"
	"github.com/belay/belay/model"
	"github.com/belay/belay/model/anthropic"
	"github.com/belay/belay/model/ollama"
	"github.com/belay/belay/model/openai"
	"github.com/belay/belay/model/script"
)

// Provider is the [model.Provider] of one row. It wraps the row's adapter, and
// adds the user's credentials and overrides.
type Provider struct {
	registry.Row

	adapter     model.Provider
	server      transport.Endpoint
	credentials *credentials
	access      keyring.Access
}

// Address returns the base URL of the provider's server, which may hold credentials.
func (p *Provider) Address() string { return p.server.URL }

// KeyLost reports whether a restart of the host has lost the key of the run that uses this provider.
func (p *Provider) KeyLost() bool { return p.access.KeyLost }

func newProvider(row registry.Row, access keyring.Access) *Provider {
	p := &Provider{Row: row, access: access}
	p.server = transport.Endpoint{URL: address(row, access.Vars), Key: cmp.Or(access.Login, strings.TrimSpace(access.Vars[row.KeyVariable])), Idle: discoveryTimeout}
	p.server.Service = p.service()
	p.credentials = newCredentials(row, p.server.Key, access.Vars)

	client := &http.Client{Transport: p.credentials}
	openAI := openai.Options{
		BaseURL: p.server.URL, APIKey: p.server.Key, HTTPClient: client, Service: p.server.Service, Dialect: openai.Dialect(row.Dialect),
	}
	switch row.API {
	case registry.Chat:
		p.adapter = openai.New(openAI)
	case registry.Responses:
		p.adapter = openai.NewResponses(openAI)
	case registry.OpenAI:
		p.adapter = openai.NewAuto(openAI)
	case registry.Anthropic:
		p.adapter = anthropic.New(anthropic.Options{BaseURL: p.server.URL, APIKey: p.server.Key, HTTPClient: client, Service: p.server.Service})
	case registry.Ollama:
		p.adapter = ollama.New(ollama.Options{BaseURL: p.server.URL, HTTPClient: client, Service: p.server.Service})
	case registry.Script:
		p.adapter = script.New(script.Options{})
	}
	return p
}

// service tells the adapter what to call the server and its settings in errors.
func (p *Provider) service() model.Service {
	service := model.Service{
		Name: p.Title, Catalogue: p.Catalogue,
		URLSetting: cmp.Or(p.URLVariable, p.setting("base_url")),
		KeySetting: p.KeyVariable,
		// A server at the user's own address may well need no key.
		NeedsKey: !p.Local && !p.HasOwnAddress() || p.Settings.KeyFrom != "",
	}
	switch {
	case p.Settings.KeyCommand != nil:
		service.KeySetting, service.NeedsKey = p.setting("key_command"), false
	case p.access.Login != "":
		service.KeySetting = fmt.Sprintf(`the key from "belay login %s"`, p.Name)
	case p.KeyVariable == "" && p.URLVariable == "":
		service.KeySetting = p.setting("key_from")
	}
	// At another address, OpenAI's API can lead to any maker's models.
	if p.Catalogue == string(catalogue.OpenAI) && p.Dialect == "" && p.HasOwnAddress() {
		service.Catalogue = string(catalogue.AnyMaker)
		if p.URL != "" {
			service.Name = "the OpenAI-compatible server"
		}
	}
	return service
}

// setting returns the path of one of the endpoint's keys in the settings file.
func (p *Provider) setting(key string) string { return "providers." + p.Name + "." + key }

// HasOwnAddress reports whether the user has set an address other than the
// provider's usual one.
func (p *Provider) HasOwnAddress() bool { return p.server.URL != p.URL }

// hasKey reports whether there is a key, or a command that supplies one.
func (p *Provider) hasKey() bool { return p.server.Key != "" || p.Settings.KeyCommand != nil }

// Check reports a setting that is missing or unusable. It contacts no server.
func (p *Provider) Check() error {
	switch {
	case p.API == registry.Script:
		return nil
	case p.access.LoginProblem != "":
		return transport.Mendable(model.BadKey, `the saved key for %s cannot be read (%s): run "belay login %s"`, p.Title, p.access.LoginProblem, p.Name)
	case p.server.URL == "":
		// Given no address, the adapter would send this provider's key to OpenAI.
		return transport.Mendable(model.BadAddress, "%s needs an address: set %s", p.Title, p.server.URLSetting)
	}
	if p.server.NeedsKey && p.server.Key == "" {
		return transport.Mendable(model.BadKey, `%s needs an API key: set %s, or on the local host run "belay login %s"`, p.Title, p.server.KeySetting, p.Name)
	}
	if err := p.server.Check(); err != nil {
		return err
	}
	return p.credentials.check()
}

// Missing names the variable that the provider lacks, or returns "" if it lacks
// none. A hosted provider with no credentials lacks its key even at an address of the
// user's, because a server that needs no key is unlikely to have that provider's models.
func (p *Provider) Missing() string {
	switch {
	case p.server.URL == "" || p.Local && !p.InUse():
		return p.URLVariable
	case !p.hasKey() && (p.server.NeedsKey || !p.Local && len(p.Settings.HeadersFrom) == 0):
		return p.KeyVariable
	}
	return ""
}

// Advice says what to look at when the provider fails.
func (p *Provider) Advice() string {
	switch {
	case p.API == registry.Script:
		return "correct the script or its path"
	case p.Local:
		return fmt.Sprintf(`see that %s runs at %s, and that "belay models %s" shows the model`, p.Title, p.server.URLSetting, p.Name)
	}
	return fmt.Sprintf("check %s, %s and the model's name", p.server.KeySetting, p.server.URLSetting)
}

// Capabilities implements [model.Provider]. The user's overrides come before what
// the server reports, and that comes before the catalogue.
func (p *Provider) Capabilities(ctx context.Context, name string) (model.Capabilities, error) {
	if err := p.Check(); err != nil {
		return model.Capabilities{}, err
	}
	can, err := p.adapter.Capabilities(ctx, name)
	if err == nil {
		can, err = p.askLocalServer(ctx, name, can)
	}
	if err != nil {
		return model.Capabilities{}, p.redact(err)
	}
	return p.override(name, can), nil
}

func (p *Provider) override(name string, can model.Capabilities) model.Capabilities {
	m := p.Settings.Models[name]
	can.ContextWindow = cmp.Or(m.ContextWindow, can.ContextWindow)
	if can.MaxContextWindow > 0 {
		can.MaxContextWindow = max(can.MaxContextWindow, m.ContextWindow)
	}
	can.MaxOutputTokens = cmp.Or(m.MaxOutputTokens, can.MaxOutputTokens)
	can.Tools = *cmp.Or(m.Tools, &can.Tools)
	can.Images = *cmp.Or(m.Images, &can.Images)
	can.Thinking = *cmp.Or(m.Thinking, &can.Thinking)
	return can
}

// Generate implements [model.Provider].
func (p *Provider) Generate(ctx context.Context, req model.Request, onText func(string)) (model.Reply, error) {
	if err := p.Check(); err != nil {
		return model.Reply{}, err
	}
	if thinking := p.Settings.Models[req.Model].Thinking; thinking != nil && !*thinking {
		req.Effort = ""
	}
	reply, err := p.adapter.Generate(ctx, req, onText)
	return reply, p.redact(err)
}

// redact removes the credentials that the adapter does not know from an error.
// It covers the errors that a server sends in the middle of a stream.
func (p *Provider) redact(err error) error {
	failure, ok := errors.AsType[*model.Error](err)
	if !ok {
		return err
	}
	redacted := *failure
	redacted.Message = p.credentials.redact(failure.Message)
	return &redacted
}

// price returns the price of one of the provider's models, or nil if it is unknown.
func (p *Provider) price(name string) *budgets.Price {
	switch override := p.Settings.Models[name].Price; {
	case override != nil:
		return override
	case p.Local:
		return &budgets.Price{}
	case p.API == registry.Script:
		return nil
	}
	m, _ := catalogue.Find(catalogue.Vendor(p.server.Catalogue), name)
	return m.Price
}
