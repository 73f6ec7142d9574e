package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"

	"github.com/belay/belay/internal/httpserver"
)

// OAuth says how Belay identifies itself when a user logs in to a server. With
// the zero value, Belay registers itself with the server's authorization server.
type OAuth struct {
	// ClientID is the ID of a client that you registered yourself. It is needed
	// if the authorization server does not offer dynamic registration.
	ClientID string `json:"client_id,omitempty"`
	// ClientSecretFrom names the variable that holds that client's secret, if it
	// has one. The variable is read at the login, and saved with the tokens.
	ClientSecretFrom string `json:"client_secret_from,omitempty"`
	// Scopes are the scopes to ask for, separated by spaces. The default is the
	// scopes that the server names.
	Scopes string `json:"scopes,omitempty"`
	// CallbackPort makes the browser return to http://localhost:PORT/callback.
	// By default it returns to a free port of 127.0.0.1.
	CallbackPort int `json:"callback_port,omitempty"`
}

func (o OAuth) validate() error {
	switch {
	case o.CallbackPort < 0 || o.CallbackPort > 65535:
		return fmt.Errorf("oauth: callback_port %d is not between 1 and 65535", o.CallbackPort)
	case o.ClientSecretFrom == "":
		return nil
	case o.ClientID == "":
		return errors.New("oauth: client_secret_from needs a client_id")
	case !variableName.MatchString(o.ClientSecretFrom):
		return errors.New("oauth: client_secret_from takes the name of an environment variable, not its value")
	}
	return nil
}

// Account is one user of one tenant, whose runs share their logins.
type Account struct {
	// StateDir is the state folder of the worker that will use the logins. For
	// the local host, that is BELAY_HOME. It is required.
	StateDir string
	// Tenant and User both default to "default".
	Tenant, User string
}

var errNoStateDir = errors.New("Account.StateDir is not set: name the worker's state folder")

// Login logs the user in to a server with OAuth, and saves the tokens in a file
// that only the operating system's user can read. From then on, the user's runs
// send those tokens to an ability that has this ID and this server's URL.
//
// Login calls visit with the page at which the user must consent, and waits until
// a browser on this machine returns from that page or ctx is done.
func (a Account) Login(ctx context.Context, id string, server Server, visit func(url string)) error {
	if a.StateDir == "" {
		return errNoStateDir
	}
	login, err := server.authorize(ctx, visit)
	if err != nil {
		return fmt.Errorf("log in to MCP server %q: %w", id, server.redactError(err))
	}
	logins := a.logins(id)
	unlock, err := logins.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	return logins.write(server.URL, login)
}

// Logout deletes the user's tokens for the servers that have an ID, and so stops
// open runs from using them too. It does not contact the servers. If the user is
// not logged in, the error matches [io/fs.ErrNotExist].
func (a Account) Logout(ctx context.Context, id string) error {
	if a.StateDir == "" {
		return errNoStateDir
	}
	logins := a.logins(id)
	if _, err := os.Stat(string(logins)); err != nil {
		return fmt.Errorf("log out of MCP server %q: %w", id, err)
	}
	// Without the lock, a refresh that is under way would save the tokens again.
	unlock, err := logins.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	return os.RemoveAll(string(logins))
}

// authorize runs the authorization code flow. The SDK does the discovery, the
// registration and PKCE, and checks the state and the issuer of the answer.
func (s Server) authorize(ctx context.Context, visit func(url string)) (login savedLogin, err error) {
	if err := s.checkCanLogIn(); err != nil {
		return login, err
	}
	listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", s.OAuth.CallbackPort))
	if err != nil {
		return login, err
	}
	defer listener.Close()
	config, err := s.clientConfig(listener)
	if err != nil {
		return login, err
	}
	config.AuthorizationCodeFetcher = func(ctx context.Context, args *auth.AuthorizationArgs) (*auth.AuthorizationResult, error) {
		page, err := url.Parse(args.URL)
		if err != nil {
			return nil, err
		}
		login.Resource = page.Query().Get("resource")
		return awaitConsent(ctx, listener, page, visit)
	}
	config.NewTokenSource = func(_ context.Context, client *oauth2.Config, token *oauth2.Token) (oauth2.TokenSource, error) {
		login.Token, login.ClientID, login.ClientSecret = token, client.ClientID, client.ClientSecret
		login.TokenURL, login.AuthStyle = client.Endpoint.TokenURL, client.Endpoint.AuthStyle
		return oauth2.StaticTokenSource(token), nil
	}
	handler, err := auth.NewAuthorizationCodeHandler(config)
	if err != nil {
		return login, err
	}

	req, resp, err := s.requestChallenge(ctx)
	if err != nil {
		return login, err
	}
	defer resp.Body.Close()
	// Some servers ask for a login only when a tool is called. The SDK can still
	// find their authorization server at its well-known address.
	status := resp.StatusCode
	resp.StatusCode = http.StatusUnauthorized
	err = handler.Authorize(ctx, req, resp)
	switch reachedConsent := login.Resource != ""; {
	case err == nil || reachedConsent:
		return login, err
	case status != http.StatusUnauthorized:
		return login, fmt.Errorf("the server did not ask for a login (it answered with status %d), and offers none: %w", status, err)
	case s.OAuth.ClientID == "":
		return login, fmt.Errorf("%w; if the server does not let clients register themselves, configure a client ID or a token", err)
	}
	return login, err
}

func (s Server) checkCanLogIn() error {
	if err := s.validate(); err != nil {
		return err
	}
	endpoint, _ := url.Parse(s.URL) // validate has parsed it.
	switch host := endpoint.Hostname(); {
	case s.URL == "":
		return errors.New("it is a program on this machine, and only a server with a URL has a login")
	case !s.usesLogin():
		return errors.New("it is configured with a token, so a login would not be used")
	case endpoint.Scheme != "https" && host != "localhost" && !net.ParseIP(host).IsLoopback():
		return errors.New("its URL is not HTTPS, so the token could be read on the way")
	}
	return s.checkEnvironment()
}

// clientConfig describes Belay as an OAuth client whose callback is on listener.
func (s Server) clientConfig(listener net.Listener) (*auth.AuthorizationCodeHandlerConfig, error) {
	config := &auth.AuthorizationCodeHandlerConfig{
		RedirectURL:           fmt.Sprintf("http://%s/callback", listener.Addr()),
		Client:                &http.Client{Timeout: oauthTimeout},
		RequestRefreshToken:   true,
		AcceptUnadvertisedIss: true, // It must still match the issuer.
	}
	if port := s.OAuth.CallbackPort; port != 0 {
		config.RedirectURL = fmt.Sprintf("http://localhost:%d/callback", port)
	}
	if s.OAuth.Scopes != "" {
		config.ScopeFilter = func([]string) []string { return strings.Fields(s.OAuth.Scopes) }
	}
	if s.OAuth.ClientID == "" {
		config.DynamicClientRegistrationConfig = &auth.DynamicClientRegistrationConfig{Metadata: &oauthex.ClientRegistrationMetadata{
			ClientName: "Belay", RedirectURIs: []string{config.RedirectURL}, TokenEndpointAuthMethod: "none",
			GrantTypes: []string{"authorization_code", "refresh_token"}, ResponseTypes: []string{"code"},
		}}
		return config, nil
	}
	config.PreregisteredClient = &oauthex.ClientCredentials{ClientID: s.OAuth.ClientID}
	secret := cmp.Or(s.expanded.clientSecret, strings.TrimSpace(s.vars().Get(s.OAuth.ClientSecretFrom)))
	if secret != "" {
		config.PreregisteredClient.ClientSecretAuth = &oauthex.ClientSecretAuth{ClientSecret: secret}
	} else if s.OAuth.ClientSecretFrom != "" {
		return nil, fmt.Errorf("set %s to the secret of the OAuth client", s.OAuth.ClientSecretFrom)
	}
	return config, nil
}

// requestChallenge sends a harmless request with no token. The server's 401
// response says where its authorization server is described.
func (s Server) requestChallenge(ctx context.Context) (*http.Request, *http.Response, error) {
	method, body := http.MethodPost, `{"jsonrpc":"2.0","id":1,"method":"ping"}`
	if s.Transport == transportSSE {
		method, body = http.MethodGet, ""
	}
	ctx, cancel := within(ctx, oauthTimeout)
	defer cancel() // Only the response's headers are used.
	req, err := http.NewRequestWithContext(ctx, method, s.URL, strings.NewReader(body))
	if err != nil {
		return nil, nil, err
	}
	req.Header = s.headers()
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Accept", "application/json, text/event-stream")
	client := &http.Client{Transport: connections(s.vars()), CheckRedirect: func(next *http.Request, via []*http.Request) error {
		if len(via) > 3 || !isSameSite(s.URL, next.URL) {
			return http.ErrUseLastResponse
		}
		return nil
	}}
	resp, err := client.Do(req)
	if err != nil {
		return nil, nil, err
	}
	// The SDK takes the URL as the server's name, which does not include a query.
	req.URL.RawQuery = ""
	return req, resp, nil
}

// awaitConsent sends the user to the consent page, and returns the answer that
// the browser brings back to listener.
func awaitConsent(ctx context.Context, listener net.Listener, page *url.URL, visit func(url string)) (*auth.AuthorizationResult, error) {
	state := page.Query().Get("state")
	answer, err := httpserver.AwaitRedirect(ctx, listener, state, func() { visit(page.String()) })
	if err != nil {
		return nil, err
	}
	if answer.Has("error") {
		return nil, fmt.Errorf("access was not granted: %.200q", strings.TrimSpace(answer.Get("error")+" "+answer.Get("error_description")))
	}
	return &auth.AuthorizationResult{Code: answer.Get("code"), State: state, Iss: answer.Get("iss")}, nil
}
