// Package apiserver serves the API of package belayhttp for belay-worker. It opens
// its own listener, and authenticates callers against a file of token hashes.
package apiserver

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"go.uber.org/zap"

	"github.com/belay/belay"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/belayhttp"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/config/fields"
	"github.com/belay/belay/internal/config/yamlfile"
	"github.com/belay/belay/internal/httpserver"
)

const (
	defaultListen = "127.0.0.1:8080"
	// shutdownGrace is how long requests have to end when the server stops.
	shutdownGrace = 5 * time.Second
)

// Config is the "api" section of a worker's settings. docs/http-api.md explains each
// key.
type Config struct {
	Listen     string `json:"listen"`
	TokensFile string `json:"tokens_file"`
	TLSCert    string `json:"tls_cert_file"`
	TLSKey     string `json:"tls_key_file"`

	Harnesses  []string          `json:"harnesses"`
	Models     []string          `json:"models"`
	Workspaces map[string]string `json:"workspaces"`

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

// Server serves the API on its own listener.
type Server struct {
	listen  string
	tls     *tls.Config
	tokens  *tokenFile
	options belayhttp.Options
}

// New checks the settings and reads the files that they name.
func New(c Config) (*Server, error) {
	s := &Server{listen: cmp.Or(c.Listen, defaultListen), tokens: &tokenFile{path: c.TokensFile}}
	s.options = belayhttp.Options{
		Authenticate: s.tokens.authenticate, Harnesses: c.Harnesses, Models: c.Models, Workspaces: c.Workspaces,
		RequestsPerMinute: c.RequestsPerMinute, MaxStreams: c.MaxStreams,
	}
	fields.Copy(&s.options.Template, c)
	if _, _, err := net.SplitHostPort(s.listen); err != nil {
		return nil, fmt.Errorf("listen is %q: write it as HOST:PORT or :PORT", s.listen)
	}
	if c.TokensFile == "" {
		return nil, errors.New("tokens_file is missing: the API serves only callers with tokens")
	}
	var err error
	if s.tokens.tokens, err = readTokens(c.TokensFile); err != nil {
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

// Start serves the API in the background. Calling stop ends event streams at once, so
// that their clients can resume on another worker, and gives other requests a few
// seconds to finish.
func (s *Server) Start(client *belay.Client, logger *zap.Logger) (address string, stop func(), err error) {
	s.options.Logger, s.tokens.logger = logger, logger
	handler, err := belayhttp.NewHandler(client, s.options)
	if err != nil {
		return "", nil, err
	}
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
