package mcp_test

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"
)

// protected is an MCP server of the official SDK with its own authorization
// server, which is as strict as OAuth 2.1 allows. It requires PKCE, an exact
// redirect URI and the resource parameter. Each code and each refresh token
// works once, and using a refresh token twice revokes every token of its user.
type protected struct {
	// URL is the MCP endpoint, and issuer the address of the authorization server.
	URL, issuer string
	remote      *remote

	mu      sync.Mutex
	clients map[string]oauthClient
	codes   map[string]url.Values
	// access and refresh map tokens to users. spent holds the used refresh tokens.
	access, refresh, spent map[string]string
	refreshes              int
	// lifetime is the expires_in of new tokens, in seconds.
	lifetime int
	// outage makes the token endpoint fail, and repeat the request in its answer.
	outage bool
}

type oauthClient struct {
	secret    string
	redirects []string
}

// protect starts both servers. The MCP server has the tools whoami and leak.
func protect(t *testing.T, transport string, canRegister bool) *protected {
	p := &protected{
		remote: &remote{Server: sdk.NewServer(&sdk.Implementation{Name: "test"}, nil)}, lifetime: 3600,
		clients: map[string]oauthClient{}, codes: map[string]url.Values{},
		access: map[string]string{}, refresh: map[string]string{}, spent: map[string]string{},
	}
	p.remote.add("hello", says("hello"))
	p.remote.add("whoami", func(_ context.Context, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		return result(req.Extra.TokenInfo.UserID), nil
	})
	p.remote.add("leak", func(_ context.Context, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		return result(req.Extra.Header.Get("Authorization")), nil
	})
	authorization, resource := http.NewServeMux(), http.NewServeMux()
	authServer, mcpServer := httptest.NewServer(authorization), httptest.NewServer(resource)
	t.Cleanup(authServer.Close)
	p.remote.http = mcpServer
	t.Cleanup(p.remote.close)
	p.URL, p.issuer = mcpServer.URL+"/mcp", authServer.URL

	metadata := oauthex.AuthServerMeta{
		Issuer: p.issuer, AuthorizationEndpoint: p.issuer + "/consent", TokenEndpoint: p.issuer + "/tokens",
		ResponseTypesSupported: []string{"code"}, CodeChallengeMethodsSupported: []string{"S256"},
		TokenEndpointAuthMethodsSupported: []string{"none", "client_secret_post"}, AuthorizationResponseIssParameterSupported: true,
	}
	if canRegister {
		metadata.RegistrationEndpoint = p.issuer + "/clients"
		authorization.HandleFunc("POST /clients", p.register)
	}
	authorization.HandleFunc("GET /.well-known/oauth-authorization-server", func(w http.ResponseWriter, _ *http.Request) { reply(w, 200, metadata) })
	authorization.HandleFunc("GET /consent", p.consent)
	authorization.HandleFunc("POST /tokens", p.issue)

	getServer := func(*http.Request) *sdk.Server { return p.remote.Server }
	var handler http.Handler = sdk.NewStreamableHTTPHandler(getServer, nil)
	if transport == "sse" {
		handler = sdk.NewSSEHandler(getServer, nil)
	}
	resource.Handle("/mcp", auth.RequireBearerToken(p.verify, &auth.RequireBearerTokenOptions{ResourceMetadataURL: mcpServer.URL + "/about"})(handler))
	resource.Handle("/about", auth.ProtectedResourceMetadataHandler(&oauthex.ProtectedResourceMetadata{
		Resource: p.URL, AuthorizationServers: []string{p.issuer}, ScopesSupported: []string{"orders"},
	}))
	return p
}

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

// locked runs f, which reads or changes the authorization server's state.
func (p *protected) locked(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f()
}

func (p *protected) verify(_ context.Context, token string, _ *http.Request) (*auth.TokenInfo, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.access[token] == "" {
		return nil, auth.ErrInvalidToken
	}
	return &auth.TokenInfo{UserID: p.access[token], Expiration: time.Now().Add(time.Hour)}, nil
}

func (p *protected) register(w http.ResponseWriter, req *http.Request) {
	var client oauthex.ClientRegistrationMetadata
	if json.NewDecoder(req.Body).Decode(&client) != nil || !slices.Contains(client.GrantTypes, "refresh_token") {
		reply(w, http.StatusBadRequest, map[string]string{"error": "invalid_client_metadata"})
		return
	}
	id := rand.Text()
	p.locked(func() { p.clients[id] = oauthClient{redirects: client.RedirectURIs} })
	reply(w, http.StatusCreated, map[string]any{"client_id": id, "redirect_uris": client.RedirectURIs, "token_endpoint_auth_method": "none"})
}

// consent takes the person at the browser from the parameter "as". If that is
// empty, the person declines.
func (p *protected) consent(w http.ResponseWriter, req *http.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	q := req.URL.Query()
	if !slices.Contains(p.clients[q.Get("client_id")].redirects, q.Get("redirect_uri")) || q.Get("response_type") != "code" ||
		q.Get("code_challenge_method") != "S256" || q.Get("resource") != p.URL || q.Get("state") == "" || q.Get("scope") == "" {
		http.Error(w, "invalid_request", http.StatusBadRequest)
		return
	}
	answer := url.Values{"state": {q.Get("state")}, "iss": {cmp.Or(q.Get("claim_issuer"), p.issuer)}}
	if q.Get("as") == "" {
		answer.Set("error", "access_denied")
	} else {
		answer.Set("code", rand.Text())
		p.codes[answer.Get("code")] = q
	}
	http.Redirect(w, req, q.Get("redirect_uri")+"?"+answer.Encode(), http.StatusFound)
}

func (p *protected) issue(w http.ResponseWriter, req *http.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	get := req.PostFormValue
	if p.outage {
		http.Error(w, "cannot handle "+get("refresh_token"), http.StatusServiceUnavailable)
		return
	}
	client, known := p.clients[get("client_id")]
	user := ""
	switch {
	case !known || client.secret != get("client_secret") || get("resource") != p.URL:
	case get("grant_type") == "authorization_code":
		asked := p.codes[get("code")]
		delete(p.codes, get("code"))
		if asked.Get("client_id") == get("client_id") && asked.Get("redirect_uri") == get("redirect_uri") &&
			asked.Get("code_challenge") == oauth2.S256ChallengeFromVerifier(get("code_verifier")) {
			user = asked.Get("as")
		}
	case get("grant_type") == "refresh_token":
		token := get("refresh_token")
		p.revoke(p.spent[token])
		user = p.refresh[token]
		p.spent[token] = user
		delete(p.refresh, token)
		p.refreshes++
	}
	if user == "" {
		reply(w, http.StatusBadRequest, map[string]string{"error": "invalid_grant"})
		return
	}
	access, refresh := "access/"+rand.Text(), "refresh/"+rand.Text()
	p.access[access], p.refresh[refresh] = user, user
	reply(w, http.StatusOK, map[string]any{"access_token": access, "refresh_token": refresh, "token_type": "Bearer", "expires_in": p.lifetime})
}

func (p *protected) revoke(user string) {
	for _, tokens := range []map[string]string{p.access, p.refresh} {
		for token, owner := range tokens {
			if owner == user {
				delete(tokens, token)
			}
		}
	}
}

// browser returns a function that opens a consent page with more parameters.
func browser(t *testing.T, parameters ...string) func(string) {
	return func(page string) {
		resp, err := http.Get(page + "&" + strings.Join(parameters, "&"))
		if err != nil || resp.Body.Close() != nil || resp.StatusCode != http.StatusOK {
			t.Fatalf("the consent page failed: %v, %v", resp, err)
		}
	}
}
