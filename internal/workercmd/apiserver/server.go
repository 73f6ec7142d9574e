// Package apiserver serves the API of package belayhttp, and the console, for belay-worker. It
// opens its own listener, and authenticates callers against a file of token hashes, an OpenID
// Connect provider, or both.
package apiserver

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/belay/belay"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/belayhttp"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/config/fields"
	"github.com/belay/belay/internal/config/yamlfile"
	"github.com/belay/belay/internal/console"
	"github.com/belay/belay/internal/httpserver"
	"github.com/belay/belay/internal/offer"
)

const (
	defaultListen = "127.0.0.1:8080"
	consoleBase   = "/console"
	// shutdownGrace is how long requests have to end when the server stops.
	shutdownGrace = 5 * time.Second
)

// Config is the "api" section of a worker's settings. docs/http-api.md explains each
// key.
type Config struct {
	Listen     string      `json:"listen"`
	TokensFile string      `json:"tokens_file"`
	TLSCert    string      `json:"tls_cert_file"`
	TLSKey     string      `json:"tls_key_file"`
	OIDC       *OIDCConfig `json:"oidc"`

	CORSOrigins []string `json:"cors_origins"`
	// TemporalUIURL is the page of the workers' namespace in the Temporal UI.
	TemporalUIURL string `json:"temporal_ui_url"`

	Harnesses   []string          `json:"harnesses"`
	Models      []string          `json:"models"`
	Workspaces  map[string]string `json:"workspaces"`
	AllowGraphs bool              `json:"allow_graphs"`

	// Each field in this group sets the field of the same name in the request
	// that every run starts from.
	Model           string                   `json:"model"`
	Effort          string                   `json:"effort"`
	Temperature     *float64                 `json:"temperature"`
	MaxOutputTokens int                      `json:"max_output_tokens"`
	Prices          map[string]budgets.Price `json:"prices"`
	Approve         approvals.Mode           `json:"approve"`
	Sandbox         harness.Sandbox          `json:"sandbox"`
	AllowNetwork    bool                     `json:"allow_network"`
	Grants          harness.Grants           `json:"grants"`
	Ceiling         budgets.Limits           `json:"budgets"`
	Timeout         yamlfile.Duration        `json:"timeout"`

	RequestsPerMinute int `json:"requests_per_minute"`
	MaxStreams        int `json:"max_streams"`
}

// Server serves the API and the console on their own listener.
type Server struct {
	listen string
	tls    *tls.Config
	// Either tokens or provider may be nil.
	tokens   *tokenFile
	provider *identityProvider
	options  belayhttp.Options
	console  console.Config
}

// New checks the settings and reads the files that they name. consoleURL is the address at which
// users reach the console, or empty.
func New(c Config, consoleURL string) (_ *Server, err error) {
	s := &Server{listen: cmp.Or(c.Listen, defaultListen)}
	s.options = belayhttp.Options{
		Authenticate: s.authenticate, Harnesses: c.Harnesses, Models: c.Models, Workspaces: c.Workspaces, AllowGraphs: c.AllowGraphs,
		CORSOrigins: c.CORSOrigins, RequestsPerMinute: c.RequestsPerMinute, MaxStreams: c.MaxStreams,
	}
	fields.Copy(&s.options.Template, c)
	if _, _, err := net.SplitHostPort(s.listen); err != nil {
		return nil, fmt.Errorf("listen is %q: write it as HOST:PORT or :PORT", s.listen)
	}
	if c.TokensFile == "" && c.OIDC == nil {
		return nil, errors.New("tokens_file is missing, and so is oidc: the API serves only callers with tokens")
	}
	if c.TokensFile != "" {
		s.tokens = &tokenFile{path: c.TokensFile}
		if s.tokens.tokens, err = readTokens(c.TokensFile); err != nil {
			return nil, err
		}
	}
	if c.OIDC != nil {
		if s.provider, err = newIdentityProvider(*c.OIDC, consoleURL); err != nil {
			return nil, err
		}
	}
	if err := s.configureConsole(c.TemporalUIURL, consoleURL); err != nil {
		return nil, err
	}
	if c.TLSCert != "" || c.TLSKey != "" {
		certificate, err := tls.LoadX509KeyPair(c.TLSCert, c.TLSKey)
		if err != nil {
			return nil, fmt.Errorf("tls_cert_file and tls_key_file must be a pair of PEM files: %w", err)
		}
		s.tls = &tls.Config{Certificates: []tls.Certificate{certificate}}
	}
	return s, s.options.Validate()
}

func (s *Server) configureConsole(temporalUI, consoleURL string) error {
	var offered offer.Offer
	fields.Copy(&offered, s.options)
	s.console = console.Config{
		Base: consoleBase, Offer: func() (offer.Offer, error) { return offered, nil },
		SignIn: console.SignIn{Authenticate: s.authenticate, AcceptsTokens: true, Secure: strings.HasPrefix(consoleURL, "https:")},
	}
	if s.provider != nil && s.provider.ClientID != "" {
		s.console.Provider, s.console.AcceptsTokens = s.provider, s.tokens != nil
	}
	if temporalUI == "" {
		return nil
	}
	if link, err := url.Parse(temporalUI); err != nil || !strings.HasPrefix(link.Scheme, "http") || !strings.Contains(link.Path, "/namespaces/") {
		return fmt.Errorf("temporal_ui_url is %q: write it like https://temporal.example.com/namespaces/default", temporalUI)
	}
	s.console.WorkflowURL = func(id string) string {
		return strings.TrimSuffix(strings.TrimSuffix(temporalUI, "/"), "/workflows") + "/workflows/" + url.PathEscape(id)
	}
	return nil
}

func (s *Server) authenticate(ctx context.Context, token string) (tenant, user string, err error) {
	if s.tokens != nil {
		if tenant, user, err = s.tokens.authenticate(ctx, token); err == nil || s.provider == nil {
			return tenant, user, err
		}
	}
	return s.provider.authenticate(ctx, token)
}

// Start serves in the background. Calling stop ends event streams at once, so
// that their clients can resume on another worker, and gives other requests a few
// seconds to finish.
func (s *Server) Start(client *belay.Client, logger *zap.Logger) (address string, stop func(), err error) {
	s.options.Logger, s.console.Logger, s.console.Client = logger, logger, client
	if s.tokens != nil {
		s.tokens.logger = logger
	}
	if s.provider != nil {
		s.provider.logger = logger
	}
	api, err := belayhttp.NewHandler(client, s.options)
	if err != nil {
		return "", nil, err
	}
	handler := http.NewServeMux()
	handler.Handle("/", api)
	handler.Handle(consoleBase+"/", console.New(s.console))
	listener, err := net.Listen("tcp", s.listen)
	if err != nil {
		return "", nil, fmt.Errorf("%w: choose another address for the API", err)
	}
	if s.tls != nil {
		listener = tls.NewListener(listener, s.tls)
	}
	server := &http.Server{
		Handler: handler, MaxHeaderBytes: 32 << 10,
		ReadTimeout: 30 * time.Second, WriteTimeout: 2 * time.Minute, IdleTimeout: 2 * time.Minute,
	}
	return listener.Addr().String(), httpserver.Start(server, listener, shutdownGrace, logger), nil
}
