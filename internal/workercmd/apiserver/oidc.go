package apiserver

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"go.uber.org/zap"
	"golang.org/x/oauth2"
)

const (
	providerTimeout = 10 * time.Second
	// rediscoverAfter is the pause after a failed discovery, during which tokens are refused at once.
	rediscoverAfter = 5 * time.Second
)

// OIDCConfig is the "api.oidc" section of a worker's settings.
type OIDCConfig struct {
	Issuer string `json:"issuer"`
	// Audience is what the API's tokens must be meant for. The default is ClientID.
	Audience string `json:"audience"`
	// ClientID, if set, lets users sign in to the console with the provider.
	ClientID         string `json:"client_id"`
	ClientSecretFile string `json:"client_secret_file"`
	// UserClaim defaults to "sub". Tenant is that of every user, unless TenantClaim is set instead.
	UserClaim   string `json:"user_claim"`
	Tenant      string `json:"tenant"`
	TenantClaim string `json:"tenant_claim"`
}

// identityProvider checks the tokens of an OpenID Connect provider, and signs users in with it. It
// asks for the provider's settings at first use, so that a worker starts while the provider is down.
type identityProvider struct {
	OIDCConfig
	secret, redirectURL string
	client              *http.Client
	logger              *zap.Logger

	mu       sync.Mutex
	provider *oidc.Provider
	failure  error
	failedAt time.Time
}

func newIdentityProvider(c OIDCConfig, consoleURL string) (*identityProvider, error) {
	issuer, err := url.Parse(c.Issuer)
	switch {
	case err != nil || issuer.Host == "" || issuer.Scheme != "https" && (issuer.Scheme != "http" || !isLoopback(issuer.Hostname())):
		return nil, fmt.Errorf("oidc.issuer is %q: write the provider's https:// address", c.Issuer)
	case c.Audience == "" && c.ClientID == "":
		return nil, errors.New("oidc needs a client_id or an audience: without one, tokens meant for other services would be accepted")
	case (c.Tenant == "") == (c.TenantClaim == ""):
		return nil, errors.New("oidc needs either a tenant or a tenant_claim")
	case c.ClientID != "" && consoleURL == "":
		return nil, errors.New("oidc.client_id needs console_url, to which the provider sends users back")
	}
	c.UserClaim = cmp.Or(c.UserClaim, "sub")
	p := &identityProvider{OIDCConfig: c, redirectURL: strings.TrimSuffix(consoleURL, "/") + "/oidc", client: &http.Client{Timeout: providerTimeout}}
	if c.ClientSecretFile != "" {
		secret, err := os.ReadFile(c.ClientSecretFile)
		if err != nil {
			return nil, fmt.Errorf("oidc.client_secret_file: %w", err)
		}
		p.secret = strings.TrimSpace(strings.TrimPrefix(string(secret), "\uFEFF"))
	}
	return p, nil
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

func (p *identityProvider) discover() (*oidc.Provider, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.provider == nil && time.Since(p.failedAt) > rediscoverAfter {
		// All requests share the result, so none of them may cancel the call.
		if p.provider, p.failure = oidc.NewProvider(oidc.ClientContext(context.Background(), p.client), p.Issuer); p.failure != nil {
			p.failedAt = time.Now()
			p.logger.Error("cannot read the identity provider's settings", zap.Error(p.failure))
		}
	}
	return p.provider, p.failure
}

func (p *identityProvider) authenticate(ctx context.Context, raw string) (tenant, user string, err error) {
	provider, err := p.discover()
	if err != nil {
		return "", "", err
	}
	// The library can check only one audience, and the console's may differ from the API's.
	token, err := provider.Verifier(&oidc.Config{SkipClientIDCheck: true}).Verify(ctx, raw)
	if err != nil {
		return "", "", err
	}
	if !slices.ContainsFunc(token.Audience, func(name string) bool { return name != "" && (name == p.Audience || name == p.ClientID) }) {
		return "", "", errors.New("the token is meant for another service")
	}
	var claims map[string]json.RawMessage
	if err := token.Claims(&claims); err != nil {
		return "", "", err
	}
	if p.UserClaim == "email" && strings.Trim(string(claims["email_verified"]), `"`) == "false" {
		return "", "", errors.New("the user's address is not verified")
	}
	tenant = p.Tenant
	if err = json.Unmarshal(claims[p.UserClaim], &user); err == nil && p.TenantClaim != "" {
		err = json.Unmarshal(claims[p.TenantClaim], &tenant)
	}
	if err != nil {
		p.logger.Warn("a valid token was refused, because it has no text in user_claim or tenant_claim")
	}
	return tenant, user, err
}

func (p *identityProvider) oauth() (*oauth2.Config, error) {
	provider, err := p.discover()
	if err != nil {
		return nil, err
	}
	return &oauth2.Config{
		ClientID: p.ClientID, ClientSecret: p.secret, Endpoint: provider.Endpoint(), RedirectURL: p.redirectURL,
		Scopes: []string{oidc.ScopeOpenID, "profile", "email"},
	}, nil
}

func (p *identityProvider) LoginURL(_ context.Context, state, verifier string) (string, error) {
	config, err := p.oauth()
	if err != nil {
		return "", err
	}
	return config.AuthCodeURL(state, oauth2.S256ChallengeOption(verifier)), nil
}

func (p *identityProvider) Exchange(ctx context.Context, code, verifier string) (string, error) {
	config, err := p.oauth()
	if err != nil {
		return "", err
	}
	tokens, err := config.Exchange(oidc.ClientContext(ctx, p.client), code, oauth2.VerifierOption(verifier))
	if err != nil {
		return "", err
	}
	token, _ := tokens.Extra("id_token").(string)
	_, _, err = p.authenticate(ctx, token)
	return token, err
}
