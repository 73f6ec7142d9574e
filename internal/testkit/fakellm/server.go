package fakellm

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/belay/belay/model"
	"github.com/belay/belay/model/anthropic"
	"github.com/belay/belay/model/ollama"
	"github.com/belay/belay/model/openai"
)

const claimedWindow = 128_000

// Server serves all four APIs on one loopback port.
type Server struct {
	// URL is the base URL for Ollama and Anthropic. OpenAI's is URL + "/v1".
	URL string

	opts    Options
	answer  func(Request) Reply
	closing chan struct{}

	mu         sync.Mutex
	answered   int
	overflows  int
	requests   []Request
	violations []string
}

// A dialect reads one request and writes its reply, in one API.
type dialect interface {
	// decode fills in req from its body, or says why it must be refused.
	decode(req *Request, header http.Header) error
	failure(status int, code, message string) object
	// overflow returns the error for a request that is too long. The message is
	// empty if the request fits. A window of zero means no limit.
	overflow(tokens, window int) (code, message string)
	begin(out *output, reply Reply)
	streamError(out *output, message string)
	end(out *output, reply Reply)
}

// Start starts a server that stops with the test. It calls answer, possibly from
// several goroutines at once, for each valid request.
func Start(t testing.TB, opts Options, answer func(Request) Reply) *Server {
	t.Helper()
	if opts.OllamaCapabilities == nil {
		opts.OllamaCapabilities = []string{"completion", "tools", "vision", "thinking"}
	}
	if _, known := profiles[opts.Service]; !known && opts.Service != "" {
		t.Fatalf("the fake model server has no profile for the service %q", opts.Service)
	}
	opts.RequireReasoning = opts.RequireReasoning || opts.Service == "deepseek"
	opts.RequireSignatures = opts.RequireSignatures || opts.Service == "gemini"
	s := &Server{opts: opts, answer: answer, closing: make(chan struct{})}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /api/tags", s.ollamaTags)
	mux.HandleFunc("POST /api/show", s.ollamaShow)
	mux.HandleFunc("GET /v1/models/{name}", s.anthropicModel)
	mux.HandleFunc("POST /api/chat", func(w http.ResponseWriter, r *http.Request) { s.serve(w, r, Ollama, &ollamaChat{opts: opts}) })
	mux.HandleFunc("POST /v1/chat/completions", func(w http.ResponseWriter, r *http.Request) {
		s.serve(w, r, OpenAI, &chat{opts: opts, profile: profiles[opts.Service]})
	})
	mux.HandleFunc("POST /v1/responses", func(w http.ResponseWriter, r *http.Request) { s.serve(w, r, Responses, &responses{}) })
	mux.HandleFunc("POST /v1/messages", func(w http.ResponseWriter, r *http.Request) { s.serve(w, r, Anthropic, &messages{}) })
	if opts.Service == "azure" {
		mux.Handle("/openai/", http.StripPrefix("/openai", mux))
	}
	server := httptest.NewServer(mux)
	s.URL = server.URL
	t.Cleanup(func() {
		close(s.closing)
		server.Close()
		if violations := s.Violations(); len(violations) > 0 && !opts.AllowViolations {
			t.Errorf("the model server refused malformed requests:\n%s", strings.Join(violations, "\n"))
		}
	})
	return s
}

// Env returns NAME=VALUE settings that point every provider at the server.
func (s *Server) Env() []string {
	return []string{
		"OLLAMA_HOST=" + s.URL,
		"OPENAI_BASE_URL=" + s.URL + "/v1", "OPENAI_API_KEY=" + Key,
		"ANTHROPIC_BASE_URL=" + s.URL, "ANTHROPIC_API_KEY=" + Key,
	}
}

// Providers returns the real adapters, pointed at the server, by provider name.
func (s *Server) Providers() map[string]model.Provider {
	openAI := openai.Options{BaseURL: s.URL + "/v1", APIKey: Key}
	return map[string]model.Provider{
		string(Ollama):    ollama.New(ollama.Options{BaseURL: s.URL}),
		string(OpenAI):    openai.New(openAI),
		string(Responses): openai.NewResponses(openAI),
		string(Anthropic): anthropic.New(anthropic.Options{BaseURL: s.URL, APIKey: Key}),
	}
}

// Requests returns the requests that reached the answering function, in order.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Violations says why each malformed or unauthorised request was refused.
func (s *Server) Violations() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.violations)
}

// Overflows counts the requests refused for their size. These do not count as
// violations.
func (s *Server) Overflows() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.overflows
}

func (s *Server) has(name string) bool {
	return s.opts.Models == nil || slices.Contains(s.opts.Models, name)
}

func authorised(api API, h http.Header) bool {
	if key := h.Get("X-Api-Key"); api == Anthropic && key != "" {
		return key == Key
	}
	return api == Ollama || h.Get("Authorization") == "Bearer "+Key
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request, api API, d dialect) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return // The client has disconnected.
	}
	req := Request{API: api, Header: r.Header, Body: body}
	if refused := s.admit(&req, d); refused != nil {
		writeJSON(w, refused.status, refused.body)
		return
	}
	reply := withDefaults(req, s.answer(req))
	if reply.Status != 0 {
		if reply.RetryAfter > 0 {
			w.Header().Set("Retry-After", strconv.FormatFloat(reply.RetryAfter.Seconds(), 'f', -1, 64))
		}
		writeJSON(w, reply.Status, d.failure(reply.Status, reply.Code, cmp.Or(reply.Error, http.StatusText(reply.Status))))
		return
	}
	out := newOutput(w, api)
	d.begin(out, reply)
	if reply.Stall != nil {
		select {
		case <-reply.Stall:
		case <-r.Context().Done():
			return
		case <-s.closing:
			return
		}
	}
	if reply.StreamError != "" {
		d.streamError(out, reply.StreamError)
	} else if !reply.Cut {
		d.end(out, reply)
	}
}

// validate decodes a request, and returns an error if it breaks any rule.
func (s *Server) validate(req *Request, d dialect) error {
	if err := d.decode(req, req.Header); err != nil {
		return err
	}
	if profile, ok := profiles[s.opts.Service]; ok && (req.API == OpenAI || req.API == Responses) {
		if err := profile.admit(req); err != nil {
			return err
		}
	}
	return check(*req)
}

// admit decodes and records a request. It returns nil, or the request's refusal.
func (s *Server) admit(req *Request, d dialect) *refusal {
	failure := func(status int, code, message string) *refusal {
		return &refusal{status, d.failure(status, code, message)}
	}
	err := s.validate(req, d)
	measure(req)
	code, overflow := d.overflow(req.Tokens, s.opts.Window)

	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case !authorised(req.API, req.Header):
		key := cmp.Or(req.Header.Get("X-Api-Key"), req.Header.Get("Authorization"))
		if key != "" { // A request with no key is well formed, because some servers need none.
			s.violations = append(s.violations, fmt.Sprintf("%s: wrong API key", req.API))
		}
		// The error quotes the key, as OpenAI's does.
		return failure(http.StatusUnauthorized, "invalid_api_key", "Incorrect API key provided: "+key)
	case err != nil:
		s.violations = append(s.violations, fmt.Sprintf("%s: %v", req.API, err))
		if refused, ok := errors.AsType[*refusal](err); ok {
			return refused
		}
		return failure(http.StatusBadRequest, "", err.Error())
	case !s.has(req.Model):
		return failure(http.StatusNotFound, "model_not_found", fmt.Sprintf("model '%s' not found", req.Model))
	case overflow != "":
		s.overflows++
		return failure(http.StatusBadRequest, code, overflow)
	}
	req.N = s.answered
	s.answered++
	if !s.opts.Forget {
		s.requests = append(s.requests, *req)
	}
	return nil
}
