package belayhttp

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/httpserver"
	"github.com/belay/belay/internal/runid"
)

const (
	defaultRequestsPerMinute = 600
	defaultMaxStreams        = 16

	// callTimeout limits every request except a stream of events.
	callTimeout = 30 * time.Second
	// keepAlive is the interval between comments on an idle stream. It is well below
	// the default idle timeouts of proxies.
	keepAlive = 15 * time.Second
)

// route is one operation of the API.
type route struct {
	method, path string
	serve        func(*call) error
}

var routes = []route{
	{http.MethodGet, "/v1/openapi.json", bounded(describe)},
	{http.MethodPost, "/v1/runs", bounded(start)},
	{http.MethodGet, "/v1/runs", bounded(list)},
	{http.MethodGet, "/v1/runs/{run}", bounded(onRun(show))},
	{http.MethodGet, "/v1/runs/{run}/events", onRun(follow)},
	{http.MethodGet, "/v1/runs/{run}/artifacts/{artifact}", bounded(onRun(artifact))},
	{http.MethodPost, "/v1/runs/{run}/approve", input(approve)},
	{http.MethodPost, "/v1/runs/{run}/deny", input(deny)},
	{http.MethodPost, "/v1/runs/{run}/steer", input(steer)},
	{http.MethodPost, "/v1/runs/{run}/follow-up", input(followUp)},
	{http.MethodPost, "/v1/runs/{run}/reply", input(reply)},
	{http.MethodPost, "/v1/runs/{run}/resolve", input(resolve)},
	{http.MethodPost, "/v1/runs/{run}/resume", bounded(onRun(resume))},
	{http.MethodPost, "/v1/runs/{run}/cancel", bounded(onRun(cancel))},
	{http.MethodPost, "/v1/runs/{run}/fork", bounded(onRun(fork))},
	{http.MethodPost, "/v1/runs/{run}/continue", bounded(onRun(continueRun))},
	{http.MethodGet, "/v1/runs/{run}/diff", bounded(onRun(diff))},
	{http.MethodPost, "/v1/runs/{run}/push", bounded(onRun(push))},
	{http.MethodPost, "/v1/runs/{run}/undo", bounded(onRun(undo))},
	{http.MethodPost, "/v1/runs/{run}/redo", bounded(onRun(redo))},
	{http.MethodGet, "/v1/runs/{run}/trace", bounded(onRun(showTrace))},
	{http.MethodGet, "/v1/runs/{run}/graph", bounded(onRun(showGraph))},
	{http.MethodGet, "/v1/runs/{run}/decisions", bounded(onRun(decisions))},
	{http.MethodGet, "/v1/inbox", bounded(inbox)},
	{http.MethodGet, "/v1/sessions", bounded(sessions)},
	{http.MethodPost, "/v1/sessions/{session}/uploads", bounded(upload)},
	{http.MethodGet, "/v1/watches", bounded(watches)},
	{http.MethodGet, "/v1/watches/{watch}", onWatch(nil)},
	{http.MethodPost, "/v1/watches/{watch}/pause", onWatch(withoutBody((*belay.Watch).Pause))},
	{http.MethodPost, "/v1/watches/{watch}/resume", onWatch(withoutBody((*belay.Watch).Resume))},
	{http.MethodPost, "/v1/watches/{watch}/delete", onWatch(withoutBody((*belay.Watch).Delete))},
	{http.MethodPost, "/v1/watches/{watch}/poll", onWatch(poll)},
	{http.MethodPost, "/v1/watches/{watch}/resolve", onWatch(resolveSend)},
}

type handler struct {
	client  *belay.Client
	options Options
	mux     *http.ServeMux
	quotas  *httpserver.Quotas
	// shutdowns holds, for each *http.Server, the context that call.shutdown returns.
	shutdowns              sync.Map
	callTimeout, keepAlive time.Duration
}

// NewHandler returns the handler of the API, whose paths all start with /v1/. It uses
// the client's connections and task queue, and acts for the user that each token
// belongs to.
//
// Streams of events set their own write deadlines and end at
// [http.Server.Shutdown], so the server can have the usual timeouts.
func NewHandler(client *belay.Client, options Options) (http.Handler, error) {
	if err := options.Validate(); err != nil {
		return nil, err
	}
	options.Logger = cmp.Or(options.Logger, zap.NewNop())
	h := &handler{
		client: client, options: options, mux: http.NewServeMux(), callTimeout: callTimeout, keepAlive: keepAlive,
		quotas: httpserver.NewQuotas(cmp.Or(options.RequestsPerMinute, defaultRequestsPerMinute), cmp.Or(options.MaxStreams, defaultMaxStreams)),
	}
	methods := map[string][]string{}
	for _, r := range routes {
		h.mux.Handle(r.method+" "+r.path, h.guard(r.serve))
		methods[r.path] = append(methods[r.path], r.method)
	}
	for path, allowed := range methods {
		h.mux.Handle(path, h.guard(func(c *call) error {
			c.w.Header().Set("Allow", strings.Join(allowed, ", "))
			return refuse(http.StatusMethodNotAllowed, "method_not_allowed", "use %s", strings.Join(allowed, " or "))
		}))
	}
	h.mux.Handle("/", h.guard(func(*call) error {
		return refuse(http.StatusNotFound, "not_found", "there is no such route: see /v1/openapi.json")
	}))
	return h, nil
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// Responses contain text from models and tools, so a browser must neither execute
	// nor cache them.
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Content-Security-Policy", "default-src 'none'; sandbox")
	w.Header().Set("Cache-Control", "no-store")
	if isPreflight := h.allowOrigin(w, r); !isPreflight {
		h.mux.ServeHTTP(w, r)
	}
}

// allowOrigin adds the CORS headers for a page of one of the listed origins, and answers its preflight
// request. It never allows credentials, because the API takes no cookies.
func (h *handler) allowOrigin(w http.ResponseWriter, r *http.Request) (isPreflight bool) {
	header, origin := w.Header(), r.Header.Get("Origin")
	header.Add("Vary", "Origin")
	if !slices.Contains(h.options.CORSOrigins, origin) {
		return false
	}
	header.Set("Access-Control-Allow-Origin", origin)
	header.Set("Access-Control-Expose-Headers", "Retry-After")
	if r.Method != http.MethodOptions {
		return false
	}
	header.Set("Access-Control-Allow-Methods", "GET, POST")
	header.Set("Access-Control-Allow-Headers", "Authorization, Content-Type, Last-Event-ID")
	header.Set("Access-Control-Max-Age", "600")
	w.WriteHeader(http.StatusNoContent)
	return true
}

// caller is the user that a token belongs to.
type caller = httpserver.Caller

// call is a request from an authenticated caller.
type call struct {
	*handler
	w      http.ResponseWriter
	r      *http.Request
	ctx    context.Context
	caller caller
	// runs is the client that acts for the caller.
	runs *belay.Client
}

// guard authenticates the caller and applies the rate limit before it calls serve.
// Every route is wrapped in it.
func (h *handler) guard(serve func(*call) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		c := &call{handler: h, w: w, r: r, ctx: r.Context()}
		var err error
		c.caller, err = h.authenticate(r)
		if err == nil {
			err = h.quotas.Request(c.caller, time.Now())
		}
		if err == nil {
			c.runs = h.client.As(c.caller.Tenant, c.caller.User)
			err = serve(c)
		}
		if err != nil {
			c.fail(err)
		}
	}
}

var errUnauthenticated = refuse(http.StatusUnauthorized, "unauthenticated", `send a valid token, as "Authorization: Bearer TOKEN"`)

func (h *handler) authenticate(r *http.Request) (caller, error) {
	words := strings.Fields(r.Header.Get("Authorization"))
	if len(words) != 2 || !strings.EqualFold(words[0], "Bearer") {
		return caller{}, errUnauthenticated
	}
	ctx, cancel := context.WithTimeout(r.Context(), h.callTimeout)
	defer cancel()
	// The error is not logged, since it may quote the token.
	tenant, user, err := h.options.Authenticate(ctx, words[1])
	if err != nil {
		return caller{}, errUnauthenticated
	}
	if !runid.Valid(tenant) || !runid.Valid(user) {
		h.options.Logger.Warn("a token was refused: its tenant and user must each be " + runid.Rule)
		return caller{}, errUnauthenticated
	}
	return caller{Tenant: tenant, User: user}, nil
}

func bounded(serve func(*call) error) func(*call) error {
	return func(c *call) error {
		var cancel context.CancelFunc
		c.ctx, cancel = context.WithTimeout(c.ctx, c.callTimeout)
		defer cancel()
		return serve(c)
	}
}

// onRun passes serve the run that the path names, if the caller may see that run.
func onRun(serve func(*call, *belay.Run) error) func(*call) error {
	return func(c *call) error {
		run, err := c.runs.Run(c.ctx, c.r.PathValue("run"))
		if err != nil {
			return err
		}
		return serve(c, run)
	}
}
